package capture

import (
	"fmt"

	"github.com/collwatch/collwatch/core"
)

// This file follows graphs through the driver's calls, where those are seen, so that a launch
// can be told from which graph it came. It adds no node to any.

// Object is a CUgraph or a CUgraphExec.
type Object struct {
	Handle     uintptr
	Executable bool
}

// source is a graph, and the number of objects that stand for it.
type source struct {
	*core.Graph
	objects int
	// marked says that it has counters, which tell of its death.
	marked bool
}

// streamCapture is a capture that the driver has begun.
type streamCapture struct {
	name   string
	hooked bool
	origin core.GraphOrigin
}

// IsOpen reports whether a hook's capture is. The lock is held.
func (gs *Graphs) IsOpen(id ID) bool {
	_, open := gs.open[id]
	return open
}

// StreamBegan notes a capture, which may be inside a hook's. The PyTorch adapter hooks every capture unasked,
// so a hook gives a lone process a deadline only if the timeout was chosen. The lock is held.
func (gs *Graphs) StreamBegan(registry *core.Registry, stream Stream, hook ID, timeoutChosen bool) {
	capture := streamCapture{hooked: gs.IsOpen(hook), origin: core.Captured}
	if capture.hooked {
		capture.name = gs.open[hook].name
	}
	if capture.hooked && timeoutChosen {
		capture.origin = core.Hooked
	}
	gs.streams[stream] = capture
	gs.countOpen(registry)
}

// StreamEnded takes the graph of that capture, or 0.
func (gs *Graphs) StreamEnded(stream Stream, handle GraphHandle) {
	var ended []bracket
	update(gs.ledger, func(registry *core.Registry) {
		gs.closeStream(registry, stream, handle)
		ended = gs.lastBrackets(handle)
	})
	for _, b := range ended {
		_ = b.gpu.inside(b.spliceEnd) // a mark that stays a leaf counts as well
	}
}

func (gs *Graphs) closeStream(registry *core.Registry, stream Stream, handle GraphHandle) {
	capture, seen := gs.streams[stream]
	delete(gs.streams, stream)
	if gs.countOpen(registry); !seen || handle == 0 {
		return
	}
	graph := gs.sourceOf(registry, Object{Handle: handle})
	if graph.Origin = capture.origin; capture.name != "" {
		graph.Name = capture.name
	}
}

func (gs *Graphs) countOpen(registry *core.Registry) {
	open := len(gs.open)
	for _, capture := range gs.streams {
		if !capture.hooked {
			open++
		}
	}
	registry.SetOpenCaptures(open)
}

// Copied says that to has been cloned, instantiated or updated from a graph. The lock is held.
func (gs *Graphs) Copied(registry *core.Registry, from GraphHandle, to Object) {
	gs.bind(registry, to, gs.sourceOf(registry, Object{Handle: from}))
}

// Destroyed forgets an object. The lock is held.
func (gs *Graphs) Destroyed(registry *core.Registry, object Object) {
	if gs.bind(registry, object, nil); !object.Executable {
		delete(gs.byHandle, object.Handle)
	}
}

// GraphOf gives the graph that an executable runs. The lock is held.
func (gs *Graphs) GraphOf(registry *core.Registry, executable uintptr) *core.Graph {
	return gs.sourceOf(registry, Object{executable, true}).Graph
}

func (gs *Graphs) sourceOf(registry *core.Registry, object Object) *source {
	found := gs.objects[object]
	marked := gs.byHandle[object.Handle]
	switch {
	case !object.Executable && marked != nil && !marked.own.isDead() && (found == nil || found.Graph != marked.Graph):
		found = &source{Graph: marked.Graph, marked: true}
	case found == nil:
		gs.serial++
		found = &source{Graph: registry.AddGraph(fmt.Sprintf("#%d", gs.serial), nil)}
	default:
		return found
	}
	gs.bind(registry, object, found)
	return found
}

func (gs *Graphs) bind(registry *core.Registry, object Object, to *source) {
	old := gs.objects[object]
	if delete(gs.objects, object); to != nil {
		gs.objects[object] = to
		to.objects++
	}
	if old != nil {
		if old.objects--; old.objects == 0 && !old.marked {
			registry.DropGraph(old.Graph)
		}
	}
}
