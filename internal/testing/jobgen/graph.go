package jobgen

import (
	"slices"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// graph is one that a rank has captured, and its launches so far.
type graph struct {
	*core.Graph
	tracks  []track
	replays []*replay
}

// track is what one group has in a graph: the places of its steps in a replay.
type track struct {
	*core.Track
	membership membership
	places     []int
}

// record captures the steps, with the marks that the preload would add.
func (w *watcher) record(name string, steps []*step) *graph {
	g := &graph{Graph: w.registry.AddGraph(name, w.device)}
	g.Origin = core.Captured
	for place, s := range steps {
		if s.own {
			continue
		}
		at := slices.IndexFunc(g.tracks, func(t track) bool { return t.membership == s.membership })
		if at < 0 {
			group := w.registered[slices.Index(w.groups, s.membership)]
			at, g.tracks = len(g.tracks), append(g.tracks, track{Track: w.registry.AddTrack(g.Graph, group), membership: s.membership})
			g.tracks[at].AddEnd()
		}
		t := &g.tracks[at]
		if t.places = append(t.places, place); w.layout.Exact || !t.HasSteps() {
			t.AddStep()
		}
		for _, op := range s.ops {
			w.registry.Record(t.Track, core.WorkID(place+1), told(op))
		}
	}
	return g
}

// launch notes a replay, and captures its graph first if that is new.
func (w *watcher) launch(r *replay) *core.Graph {
	if w.graphs[r.graph] == nil {
		w.graphs[r.graph] = w.record(r.graph, r.steps)
	}
	g := w.graphs[r.graph]
	g.replays = append(g.replays, r)
	return g.Graph
}

// capture records a graph of collectives once before an iteration, if the layout says so.
func (w *watcher) capture(iteration int) {
	if !w.layout.Captures || iteration < w.captured {
		return
	}
	var steps []*step
	for _, s := range w.groups {
		if s.group.Name != "pipeline" {
			steps = append(steps, &step{membership: s, ops: []snapshot.Op{collective(snapshot.AllReduce, 32)}})
		}
	}
	w.captured = iteration + 1
	w.record("spare", steps)
}

// observeGraphs reads the counters that the marks in graphs would have come to.
func (w *watcher) observeGraphs() {
	for _, g := range w.graphs {
		for _, t := range g.tracks {
			var passed, ends uint64
			for _, r := range g.replays {
				for i, place := range t.places {
					if r.steps[place].reached && (i == 0 || w.layout.Exact) {
						passed++
					}
				}
				if r.steps[t.places[len(t.places)-1]].finished {
					ends++
				}
			}
			w.registry.Observe(t.Track, passed, ends)
		}
	}
}
