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
	byTicket := func(a, b stall) int { return cmp.Compare(a.ticket, b.ticket) }
	slices.SortFunc(eager, byTicket)
	slices.SortFunc(replays, byTicket)
	eager = eager[:min(limit, len(eager))]
	if len(replays) == 0 {
		return eager
	}
	// Launching a replay cannot be seen, so only what started before it is known to be ahead.
	ahead, first := 0, replays[0].track
	for ahead < len(eager) && !eager[ahead].queued() && (first.awaited() || eager[ahead].work.startedAt < first.ticket) {
		ahead++
	}
	return slices.Insert(eager, ahead, replays...)
}

// views numbers the operations of s onwards from position, which it moves past them.
func (r *Registry) views(s stall, position *tally) []snapshot.Work {
	if s.work != nil {
		view := numbered(s.work.ops, position)
		view.State = s.work.state()
		if s.work.lane == nil || s.work.lane.works()[0] == s.work {
			view.AgeMs = (r.now - s.since).Milliseconds()
		}
		return []snapshot.Work{view}
	}
	from, to, state := s.track.window()
	views := []snapshot.Work{numbered(s.track.ops[from:to], position)}
	since := s.since
	if s.track.awaited() {
		since = s.track.graph.whole.since
	}
	views[0].State, views[0].AgeMs = state, (r.now - since).Milliseconds()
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

func (w *work) state() snapshot.WorkState {
	if w.lane == nil {
		return snapshot.Launching
	}
	// Works that were launched together share an end mark, and only the first is asked about.
	if head := w.lane.works()[0]; head.startedAt != 0 && head.end == w.end {
		return snapshot.Started
	}
	return snapshot.Queued
}

// viewOf shows one stall's work with its sequence numbers.
func (r *Registry) viewOf(s stall) snapshot.Work {
	position := s.group.position()
	for _, ahead := range r.queueOf(s.group, r.pendingWork(s.group)) {
		if ahead.wait == s.wait {
			break
		}
		if ahead.work != nil {
			position.addAll(ahead.work.ops, 1)
		} else {
			r.views(ahead, &position)
		}
	}
	return r.views(s, &position)[0]
}

// Waiting reports whether the device has eager work from before ticket.
func (d *Device) Waiting(ticket Ticket) bool {
	return slices.ContainsFunc(d.lanes, func(l *lane) bool { return l.works()[0].ticket < ticket })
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
		if s.work == nil || s.work.lane == nil || s.ticket >= ticket || (group != nil && s.group != group) {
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
		if head := l.works()[0]; head.ticket < ticket && (l.group.failure != "" || head.level == TimedOut) {
			return true
		}
	}
	if r.worst.level == TimedOut && device.Waiting(ticket) {
		r.eachWait(func(s stall) {
			hopeless = hopeless || (s.level == TimedOut && s.track != nil && s.device() == device)
		})
	}
	return hopeless
}
