package core

import "slices"

// Graph is a captured CUDA graph with its clones and executables.
type Graph struct {
	Name   string
	Origin GraphOrigin
	// device is nil for a graph without marks.
	device *Device
	tracks []*Track
	// groups are those whose communicators it holds, also once they have left the registry.
	groups []*Group
	// streams are those that its launches were captured on.
	streams []uintptr
	// whole counts entire replays. It is nil unless a hook saw the capture.
	whole *Track
	// launched and finished count the launches that were bracketed. running is one that has begun.
	launched, finished uint64
	running            *work
}

// SetOpenCaptures says how many captures the hooks have seen begin and not end.
func (r *Registry) SetOpenCaptures(n int) {
	r.openCaptures = n
	r.revision++
}

// AddGraph starts to watch a graph.
func (r *Registry) AddGraph(name string, device *Device) *Graph {
	graph := &Graph{Name: name, device: device}
	r.graphs[graph] = struct{}{}
	return graph
}

// AddTrack gives a group a track in the graph.
func (r *Registry) AddTrack(graph *Graph, group *Group) *Track {
	track := &Track{graph: graph, group: group}
	graph.groups = append(graph.groups, group)
	if group.left {
		track.dropped = true
		return track
	}
	graph.tracks = append(graph.tracks, track)
	group.tracks = append(group.tracks, track)
	if group.Device == nil {
		group.Device = graph.device
	}
	return track
}

// CapturedOn notes a stream on which the graph is likely to be replayed too.
func (g *Graph) CapturedOn(stream uintptr) {
	if !slices.Contains(g.streams, stream) {
		g.streams = append(g.streams, stream)
	}
}

// AddWholeTrack counts a graph's replays by a step before all its nodes and an end after them.
func (r *Registry) AddWholeTrack(graph *Graph) *Track {
	graph.whole = &Track{graph: graph, steps: []int{0}, hasEnd: true}
	return graph.whole
}

// DropGraph stops watching a graph. What it ran stays counted.
func (r *Registry) DropGraph(graph *Graph) {
	if _, alive := r.graphs[graph]; !alive {
		return
	}
	r.totals.replays += graph.replays()
	for _, track := range slices.Clone(graph.tracks) {
		r.dropTrack(track)
	}
	delete(r.graphs, graph)
	delete(r.replaying, graph)
	r.revision++
}

func (r *Registry) dropTrack(track *Track) {
	same := func(other *Track) bool { return other == track }
	group := track.group
	group.sequence.broken = group.sequence.broken || track.strays() || track.finishedReplays() < track.graph.launched
	track.addFinished(&group.issued)
	track.addFinished(&group.finished)
	group.tracks = slices.DeleteFunc(group.tracks, same)
	track.graph.tracks = slices.DeleteFunc(track.graph.tracks, same)
	if group.lastCaptured == track {
		group.lastCaptured = nil
	}
	track.dropped = true
	r.noteReplaying(track.graph)
}

// noteReplaying keeps the graphs at rest out of every poll's way.
func (r *Registry) noteReplaying(g *Graph) {
	if _, alive := r.graphs[g]; alive && (g.whole != nil && g.whole.inFlight() || slices.ContainsFunc(g.tracks, (*Track).inFlight)) {
		r.replaying[g] = struct{}{}
	} else {
		delete(r.replaying, g)
	}
}

// counter is the one track whose replays stand for the graph's.
func (g *Graph) counter() *Track {
	if g.whole != nil {
		return g.whole
	}
	return g.tracks[0]
}

// replays counts the finished ones.
func (g *Graph) replays() (finished uint64) {
	if g.whole != nil {
		return g.whole.finishedReplays()
	}
	finished = g.finished
	for i, track := range g.tracks {
		if n := track.finishedReplays(); i == 0 || n < finished {
			finished = n
		}
	}
	return finished
}
