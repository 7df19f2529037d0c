package core

import (
	"cmp"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// How much of a group's unfinished work a snapshot shows.
const (
	maxWorksShown = 8
	maxOpsShown   = 512
	// While nothing is stalled, the groups share this many works, so that records stay cheap.
	healthyWorksShown = 128
)

// queueOf returns up to limit of a group's eager works, and its replays in flight, in the
// order that they will run.
func (r *Registry) queueOf(group *Group, limit int) []stall {
	var replays []stall
	eager := make([]stall, 0, min(limit, maxWorksShown))
	for _, l := range group.lanes {
		for _, w := range l.works()[:min(limit, len(l.works()))] {
			eager = append(eager, stall{wait: &w.wait, group: group, work: w})
		}
	}
	for w := range r.open.all {
		if w.group == group {
			eager = append(eager, stall{wait: &w.wait, group: group, work: w})
		}
	}
	for _, track := range group.tracks {
		if track.inFlight() || track.awaited() {
			replays = append(replays, stall{wait: &track.wait, group: group, track: track})
		}
	}
	slices.SortFunc(eager, func(a, b stall) int {
		return cmp.Or(cmp.Compare(a.work.issuedAt, b.work.issuedAt), cmp.Compare(a.ticket, b.ticket))
	})
	slices.SortFunc(replays, func(a, b stall) int { return cmp.Compare(a.ticket, b.ticket) })
	eager = eager[:min(limit, len(eager))]
	if len(replays) == 0 {
		return eager
	}
	// A replay's launch may go unseen, so only what started before it is known to be ahead.
	ahead, first := 0, replays[0].track
	for ahead < len(eager) && !eager[ahead].queued() && (first.awaited() || eager[ahead].work.startedAt < first.ticket) {
		ahead++
	}
	return slices.Insert(eager, ahead, replays...)
}

// overlapsAReplay reports whether eager work has started beside a replay, on another stream.
func overlapsAReplay(queue []stall) bool {
	return slices.ContainsFunc(queue, func(s stall) bool { return s.track != nil && s.track.inFlight() }) &&
		slices.ContainsFunc(queue, func(s stall) bool { return s.work != nil && !s.queued() })
}

// views shows s, which is in the queue that begins with first. Operations without a number of
// their own count onwards from position, which it moves past them.
func (r *Registry) views(s, first stall, position *tally) []snapshot.Work {
	if s.work != nil {
		view := numbered(s.work.ops, position)
		for i, op := range s.work.ops[:len(view.Ops)] {
			view.Ops[i] = op.view(cmp.Or(s.work.seq(i), view.Ops[i].Seq))
		}
		view.State, view.Request = s.work.state(first.work), r.awaitsRequest(s)
		if s.work.lane != nil {
			view.Order = uint64(s.work.issuedAt)
		}
		if s.work.lane == nil || s.work.lane.works()[0] == s.work {
			view.AgeMs = (r.now - s.since).Milliseconds()
		}
		return []snapshot.Work{view}
	}
	from, to, state := s.track.window()
	views := []snapshot.Work{numbered(s.track.ops[from:to], position)}
	since := s.since
	if s.track.awaited() {
		_, since = s.track.graph.replayInFlight()
	}
	views[0].State, views[0].AgeMs, views[0].Request = state, (r.now - since).Milliseconds(), r.awaitsRequest(s)
	if to < len(s.track.ops) {
		views = append(views, numbered(s.track.ops[to:], position))
	}
	for i := range views {
		views[i].Graph, views[i].Replay = s.track.graph.Name, s.track.finishedReplays()+1
	}
	return views
}

func numbered(ops []Op, position *tally) snapshot.Work {
	shown := min(len(ops), maxOpsShown)
	view := snapshot.Work{State: snapshot.Queued, Ops: make([]snapshot.Op, shown), OpsOmitted: len(ops) - shown}
	for i, op := range ops[:shown] {
		view.Ops[i] = op.view(position.add(op, 1))
	}
	position.addAll(ops[shown:], 1)
	return view
}

// state goes by the group's first unfinished work, which is nil for a replay. NCCL runs a
// communicator's launches in order, so a later one waits although its own stream has reached it.
func (w *work) state(first *work) snapshot.WorkState {
	switch {
	case w.lane == nil:
		return snapshot.Launching
	case w == first && w.startedAt != 0:
		return snapshot.Started
	}
	return snapshot.Queued
}

// viewOf shows one stall's work with its sequence numbers.
func (r *Registry) viewOf(s stall) snapshot.Work {
	position, queue := s.group.position(), r.queueOf(s.group, r.pendingWork(s.group))
	for _, ahead := range queue {
		if ahead.wait == s.wait {
			break
		}
		if ahead.work != nil {
			position.addAll(ahead.work.ops, 1)
		} else {
			r.views(ahead, queue[0], &position)
		}
	}
	return r.views(s, queue[0], &position)[0]
}

// Waiting reports whether the device has eager work from before ticket.
func (d *Device) Waiting(ticket Ticket) bool {
	for _, l := range d.lanes { // a closure would be allocated at every poll
		if l.holdsEagerWork(ticket) {
			return true
		}
	}
	return false
}

// Obstacle is eager work that a drain waits for.
type Obstacle struct {
	// Work names it, and is empty if there is none.
	Work string
	// Failure says why its group has failed, if it has.
	Failure string
}

// Obstacle returns the most telling eager work from before ticket: a group's, or with nil any.
func (r *Registry) Obstacle(group *Group, ticket Ticket) Obstacle {
	var first stall
	r.eachWait(func(s stall) {
		if s.work == nil || s.isReplay() || s.work.lane == nil || s.ticket >= ticket || (group != nil && s.group != group) {
			return
		}
		if first.wait == nil || (first.group.failure == "" && (s.group.failure != "" || s.moreTellingThan(first))) {
			first = s
		}
	})
	if first.wait == nil {
		return Obstacle{}
	}
	what, how := r.describe(first)
	return Obstacle{Work: what + " (" + how + ")", Failure: first.group.failure}
}

// Hopeless reports whether waiting for a device's work from before ticket has no more point:
// it has failed, or it or something that may be ahead of it has timed out.
func (r *Registry) Hopeless(device *Device, ticket Ticket) (hopeless bool) {
	for _, l := range device.lanes {
		if l.holdsEagerWork(ticket) && (l.group.failure != "" || l.works()[0].level == timedOut) {
			return true
		}
	}
	if r.worst.level == timedOut && device.Waiting(ticket) {
		r.eachWait(func(s stall) {
			hopeless = hopeless || (s.level == timedOut && (s.track != nil || s.isReplay()) && s.device() == device)
		})
	}
	return hopeless
}
