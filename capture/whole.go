package capture

import (
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/core"
)

// mostKeptForGood bounds the graphs with no launch in them, of whose death nothing tells.
const mostKeptForGood = 16384

// ErrTooManyGraphs says that such a graph has been left as it was.
var ErrTooManyGraphs = fmt.Errorf("the capture hooks have seen more than %d graphs with no collective", mostKeptForGood)

// ID is an open capture's handle.
type ID uint64

type openCapture struct {
	name string
	// after is the serial of the last graph from before it.
	after uint64
}

// Open counts a capture as open.
func (gs *Graphs) Open(id ID, name string) {
	update(gs.ledger, func(registry *core.Registry) {
		gs.open[id] = openCapture{name: name, after: gs.serial}
		gs.countOpen(registry)
	})
}

// Finish ends an open capture. Given its graph, it marks the start and end of whole replays.
func (gs *Graphs) Finish(id ID, gpu *GPU, handle GraphHandle) error {
	var capture openCapture
	var wasOpen bool
	var g *graph
	update(gs.ledger, func(registry *core.Registry) {
		capture, wasOpen = gs.open[id]
		delete(gs.open, id)
		gs.countOpen(registry)
		if known := gs.byHandle[handle]; known != nil && known.serial > capture.after && !known.own.isDead() {
			g = known
		}
	})
	if !wasOpen {
		return core.Errorf(core.InvalidHandle, "capture %#x is not open: it has ended already, or collwatch was shut down", id)
	}
	if handle == 0 {
		return nil
	}
	return gpu.inside(func() error { return gs.markWhole(gpu, g, handle, capture.name) })
}

func (gs *Graphs) markWhole(gpu *GPU, g *graph, handle GraphHandle, name string) error {
	roots, leaves, err := gpu.Driver.Ends(handle)
	if err != nil || len(roots) == 0 {
		return err
	}
	if g == nil || g.own.owner != gpu.Counters {
		if gs.keptForGood.Inc() > mostKeptForGood {
			return ErrTooManyGraphs
		}
		if g, err = gs.watch(gpu, handle, 0); err != nil {
			return err
		}
	}
	g.editing.Lock()
	defer g.editing.Unlock()
	if g.whole != nil {
		return nil // nested hooks saw the same capture
	}
	kernel := gpu.Counters.kernel
	if _, err := gpu.Driver.AddNode(handle, leaves, kernel, g.own.endsAddress()); err != nil {
		return err
	}
	start, err := gpu.Driver.AddNode(handle, nil, kernel, g.own.beginsAddress())
	if err != nil {
		return err
	}
	if err := gpu.Driver.Link(handle, slices.Repeat([]Node{start}, len(roots)), roots); err != nil {
		return err
	}
	update(gs.ledger, func(registry *core.Registry) {
		g.whole = registry.AddWholeTrack(g.Graph)
		if name != "" {
			g.Name = name
		}
	})
	return nil
}
