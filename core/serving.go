package core

import (
	"slices"
	"time"
)

// A server's workers wait in a broadcast or a receive for the next request. One process cannot
// tell that from a hang, so it takes the wait for idleness until its peers say otherwise.

// Serve makes waits for a request idleness, in the groups whose timeout is longer than above.
func (r *Registry) Serve(above time.Duration) { r.serveAbove = above }

// ExpectRequests starts the clock on the idle waits that have lasted for at least age, because
// their sender is not idle. With a negative age, all waits for a request are idleness again.
func (r *Registry) ExpectRequests(age time.Duration) {
	r.eachWait(func(s stall) {
		if age < 0 {
			s.expected = false
		} else if r.isIdle(s) && r.now-s.since >= age {
			s.expected = true
			s.restart(r.now)
			r.revision++
		}
	})
}

func (r *Registry) isIdle(s stall) bool {
	return !s.expected && r.awaitsRequest(s)
}

func (r *Registry) awaitsRequest(s stall) bool {
	if !r.serves(s.group) {
		return false
	}
	var ops []Op
	switch {
	case s.is(hostOp):
		return s.call.op.awaits(s.group)
	case s.work != nil && (s.work.lane == nil || !s.queued()):
		ops = s.work.ops
	case s.track != nil && s.track.inFlight():
		from, to, _ := s.track.window()
		ops = s.track.ops[from:min(from+1, to)]
	}
	return r.isRequest(s.group, ops)
}

func (r *Registry) serves(group *Group) bool {
	switch {
	case group == nil:
		return false
	case r.server != nil: // its steps say when it is idle
		return group.OnHost && r.step() == nil
	case r.serveAbove == Off:
		return false
	}
	if group.Timeout == NoDeadline {
		return r.policy.Timeout > r.serveAbove // nobody asked for so long a timeout
	}
	return r.TimeoutOf(group) > r.serveAbove
}

func (r *Registry) isRequest(group *Group, ops []Op) bool {
	return r.serves(group) && len(ops) > 0 && !slices.ContainsFunc(ops, func(op Op) bool { return !op.awaits(group) })
}

// awaits reports whether the group's member only takes data from another.
func (op Op) awaits(group *Group) bool {
	return opKinds[op.Kind].Receives() && (op.Kind == Recv || int(op.Peer) != group.Rank)
}

// excuseWhatFollows keeps the clocks of the work behind an idle wait at zero.
func (s stall) excuseWhatFollows() {
	if s.call != nil {
		return
	}
	for _, p := range [...]*progress{&s.device().progress, &s.group.progress} {
		if s.track != nil {
			p.replayed = true
		} else {
			p.noteWork(s.ticket)
		}
	}
}
