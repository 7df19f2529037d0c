package core

import (
	"cmp"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// A graph's launch may be bracketed as eager work is. Such work belongs to a group
// that is not registered, and so it is never drained or counted as a collective.

// GraphOrigin says how a graph came about, which decides whether its launches have a deadline.
type GraphOrigin uint8

// The origins.
const (
	// Built node by node, as compilers do for whole programs that may rightly run for hours.
	Built GraphOrigin = iota
	// Captured from a stream.
	Captured
	// Hooked is captured inside the hooks, under a timeout that was chosen.
	Hooked
)

// BeginReplay opens a bracket around a launch of graph. End or Cancel closes it.
func (r *Registry) BeginReplay(id WorkID, graph *Graph, launch Launch, begin Mark) {
	if w := r.begin(id, &r.replays, launch, begin); w != nil {
		w.graph, w.replay = graph, graph.launched+1
	}
}

// isReplay reports whether s is such a bracket.
func (s stall) isReplay() bool { return s.work != nil && s.work.graph != nil }

// replayHasDeadline is true where a graph's own kernels may be waiting for other ranks.
func (r *Registry) replayHasDeadline(w *work) bool {
	if origin := w.graph.Origin; w.startedAt == 0 || origin != Captured {
		return w.startedAt != 0 && origin == Hooked
	}
	for _, group := range r.groups {
		if group.Size > 1 {
			return true
		}
	}
	return false
}

// replayInFlight gives the number of the replay that the GPU is known to be in, or 0.
func (g *Graph) replayInFlight() (number uint64, since Time) {
	switch {
	case g.whole != nil && g.whole.inFlight():
		return g.whole.finishedReplays() + 1, g.whole.since
	case g.whole == nil && g.running != nil:
		return g.running.replay, g.running.since
	}
	return 0, 0
}

func (r *Registry) replayViews() (views []snapshot.Replay) {
	for graph := range r.replaying {
		if whole := graph.whole; whole != nil && whole.inFlight() {
			views = append(views, snapshot.Replay{
				Graph: graph.Name, Number: whole.finishedReplays() + 1,
				Device: graph.device.Ordinal, AgeMs: (r.now - whole.since).Milliseconds(),
			})
		}
	}
	for _, l := range r.replays.lanes {
		if w := l.works()[0]; w.graph.whole == nil || w.startedAt == 0 {
			views = append(views, snapshot.Replay{
				Graph: w.graph.Name, Number: w.replay, Queued: w.startedAt == 0,
				Device: w.device.Ordinal, AgeMs: (r.now - w.since).Milliseconds(),
			})
		}
	}
	slices.SortFunc(views, func(a, b snapshot.Replay) int { return cmp.Compare(b.AgeMs, a.AgeMs) })
	return views
}
