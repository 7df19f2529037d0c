package core

// severity is how many thresholds a wait has passed.
type severity uint8

// The levels.
const (
	healthy severity = iota
	warned
	timedOut
)

// wait is the clock on one unfinished thing.
type wait struct {
	// since is when it last had reason to be unfinished.
	since  Time
	ticket Ticket
	level  severity
	// expected says that a wait for a request is no idleness: see ExpectRequests.
	expected bool
	// spared is for a host call: see SpareTeardown.
	spared bool
}

func (r *Registry) newWait() wait { return wait{since: r.now, ticket: r.takeTicket()} }

func (w *wait) restart(now Time) { w.since, w.level = now, healthy }

// progress is what has moved in a group or on a device since the last Judge.
type progress struct {
	// oldestWork is the earliest ticket to have finished, or 0.
	oldestWork Ticket
	replayed   bool
	// replaying says that a replay with a deadline of its own is in flight.
	replaying bool
	// replays counts those that have finished.
	replays uint64
	// inTrack and inEagerWork say that the GPU is at a group's work, which has a clock of its own.
	inTrack, inEagerWork bool
}

func (p *progress) noteWork(ticket Ticket) {
	if p.oldestWork == 0 || ticket < p.oldestWork {
		p.oldestWork = ticket
	}
}

// finishedAhead reports whether work submitted before ticket has finished. Later work is
// no excuse: it could hide a hang for ever.
func (p *progress) finishedAhead(ticket Ticket) bool {
	return p.oldestWork != 0 && p.oldestWork < ticket
}

// stall is a wait with what it is about: a work, a host call or a track.
type stall struct {
	*wait
	group *Group
	work  *work
	call  *hostCall
	track *Track
}

func (c *hostCall) stall() stall { return stall{wait: &c.wait, group: c.group, call: c} }

func (w *work) stall() stall {
	if w.graph != nil {
		return stall{wait: &w.wait, work: w}
	}
	return stall{wait: &w.wait, group: w.group, work: w}
}

func (s stall) is(kind callKind) bool { return s.call != nil && s.call.kind == kind }

// eachWait visits everything whose clock runs.
func (r *Registry) eachWait(visit func(stall)) {
	for _, device := range r.devices {
		for _, l := range device.lanes {
			visit(l.works()[0].stall())
		}
	}
	for w := range r.open.all {
		visit(w.stall())
	}
	for _, call := range r.hostCalls {
		visit(call.stall())
	}
	for i := range r.gpuWaits {
		if slot := &r.gpuWaits[i]; slot.waiting() {
			visit(slot.stall())
		}
	}
	if r.progressIsDue() {
		visit(r.idle.stall())
	}
	for graph := range r.replaying {
		inGroup := false
		for _, track := range graph.tracks {
			if track.inFlight() {
				inGroup = true
				visit(stall{wait: &track.wait, group: track.group, track: track})
			}
		}
		if whole := graph.whole; whole != nil && !inGroup && whole.inFlight() {
			visit(stall{wait: &whole.wait, track: whole})
		}
	}
}

func (s stall) device() *Device {
	switch {
	case s.work != nil:
		return s.work.device
	case s.track != nil:
		return s.track.graph.device
	}
	return nil
}

// ofFailedGroup reports whether s is GPU work of a group that has failed. Its host calls,
// such as its teardown, keep their deadlines.
func (s stall) ofFailedGroup() bool { return s.call == nil && s.group != nil && s.group.failure != "" }

// onlyWarns reports whether s has no deadline, since it is not known to be a wait for NCCL.
func (r *Registry) onlyWarns(s stall) bool {
	if onlyWarns, decided := r.serverOnlyWarns(s); decided {
		return onlyWarns
	}
	return s.is(hostOp) || s.is(gpuWait) || s.isReplay() && !r.replayHasDeadline(s.work) || r.isSparedTeardown(s)
}

// queued reports whether s is eager work that the GPU has not been seen to reach.
func (s stall) queued() bool { return s.work != nil && s.work.startedAt == 0 }

func (r *Registry) limitsOfStall(s stall) limits { return r.inServer(s, r.usualLimits(s)) }

func (r *Registry) usualLimits(s stall) limits {
	switch {
	case s.is(idleness):
		return limits{warn: Off, timeout: r.progressTimeout}
	case s.isReplay():
		return r.limitsOfGraph(s.work.graph)
	case s.track != nil && s.group == nil:
		return r.limitsOfGraph(s.track.graph)
	case s.isTimedByProgram():
		return r.limitsOf(s.group).after(s.group.own)
	}
	return r.limitsOf(s.group)
}

// HasWaited reports whether any work or call has made no progress for d.
func (r *Registry) HasWaited(d Time) (waited bool) {
	r.eachWait(func(s stall) { waited = waited || !s.is(idleness) && r.now-s.since >= d })
	return waited
}

// Unfinished reports whether anything from before ticket is still waited for.
func (r *Registry) Unfinished(ticket Ticket) (unfinished bool) {
	r.eachWait(func(s stall) {
		device := s.device()
		unfinished = unfinished || (s.ticket < ticket && (device == nil || device.Usable()))
	})
	return unfinished
}

// StuckAfterFailure returns a failed group whose work on the GPU has made no progress for d, or nil.
func (r *Registry) StuckAfterFailure(d Time) (stuck *Group) {
	r.eachWait(func(s stall) {
		if device := s.device(); s.ofFailedGroup() && device.Usable() && r.now-s.since >= d {
			stuck = s.group
		}
	})
	return stuck
}
