package capture

import (
	"fmt"
	"slices"
	"sync"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/core"
)

// Graphs is every watched graph, and the captures that are open.
type Graphs struct {
	ledger Ledger
	exact  atomic.Bool
	// keptForGood counts the graphs that have no user object.
	keptForGood atomic.Uint64

	// The ledger's lock guards the rest.
	alive map[*graph]struct{}
	// cells are those of all the live graphs, side by side so that a poll of thousands is quick.
	cells []watchedCell
	// moved is a buffer.
	moved     []*graph
	byCapture map[uint64]*graph
	// byHandle is only a hint: CUDA reuses a handle while executables keep its graph alive here.
	byHandle map[GraphHandle]*graph
	brackets map[core.WorkID]bracket
	open     map[ID]openCapture
	streams  map[Stream]streamCapture
	objects  map[Object]*source
	serial   uint64
}

// watchedCell is one of a graph's cells, with what it held at the last poll.
type watchedCell struct {
	*cell
	last  cell
	graph *graph
}

type graph struct {
	*core.Graph
	serial    uint64
	captureID uint64
	handle    GraphHandle
	// own counts whole replays, and has the flag that tells of the graph's death.
	own   slot
	whole *core.Track
	// tracks changes under both locks, and may be read under either.
	tracks []*track
	// moved says that it is in the buffer of that name.
	moved, forgotten bool

	// editing serialises changes to the CUDA graph. Take it before the ledger's lock.
	editing sync.Mutex
}

// NewGraphs returns an empty set. With exact, every launch gets a mark.
func NewGraphs(ledger Ledger, exact bool) *Graphs {
	return &Graphs{
		ledger: ledger, exact: *atomic.NewBool(exact),
		alive: map[*graph]struct{}{}, byCapture: map[uint64]*graph{}, byHandle: map[GraphHandle]*graph{},
		brackets: map[core.WorkID]bracket{}, open: map[ID]openCapture{},
		streams: map[Stream]streamCapture{}, objects: map[Object]*source{},
	}
}

// watch gives a new graph counters. One that a launch is being captured in keeps them for its lifetime, and
// any other for good: the user object that tells of a graph's death makes each replay hold up other
// streams, which only NCCL's graphs do anyway. The caller has entered the context.
func (gs *Graphs) watch(gpu *GPU, handle GraphHandle, captureID uint64) (*graph, error) {
	if err := gpu.load(gs.ledger); err != nil {
		return nil, err
	}
	own, err := gpu.Counters.take(gpu.Driver)
	if err != nil {
		return nil, err
	}
	if captureID != 0 {
		if err := gpu.Driver.FlagOnDeath(handle, &own.dead); err != nil {
			gpu.Counters.adopt([]slot{own}) // the flag may still be written
			return nil, err
		}
	}
	g := &graph{captureID: captureID, handle: handle, own: own}
	update(gs.ledger, func(registry *core.Registry) {
		if other := gs.byCapture[captureID]; other != nil {
			gpu.Counters.adopt([]slot{own})
			g = other // another thread of the same capture came first
			return
		}
		gs.serial++
		g.serial, g.Graph = gs.serial, registry.AddGraph(fmt.Sprintf("#%d", gs.serial), gpu.Device)
		gs.alive[g], gs.byHandle[handle] = struct{}{}, g
		gs.cells = append(gs.cells, watchedCell{cell: own.cell, graph: g})
		if captureID != 0 {
			gs.byCapture[captureID] = g
		}
	})
	return g, nil
}

// Observe passes the counters that have moved to the registry, and forgets dead graphs. It returns
// how many graphs that took. The lock is held.
func (gs *Graphs) Observe(registry *core.Registry) int {
	gs.moved = gs.moved[:0]
	for i := range gs.cells {
		c := &gs.cells[i]
		if now := c.load(); now != c.last {
			if c.last = now; !c.graph.moved {
				c.graph.moved, gs.moved = true, append(gs.moved, c.graph)
			}
		}
	}
	before := len(gs.alive)
	for _, g := range gs.moved {
		gs.observe(registry, g)
	}
	if len(gs.alive) < before {
		gs.cells = slices.DeleteFunc(gs.cells, func(c watchedCell) bool { return c.graph.forgotten })
	}
	clear(gs.moved)
	return len(gs.moved)
}

func (gs *Graphs) observe(registry *core.Registry, g *graph) {
	dead := g.own.isDead() // first, so that the counts below are final
	if g.moved = false; g.whole != nil {
		g.own.observe(registry, g.whole)
	}
	for _, t := range g.tracks {
		t.slot.observe(registry, t.Track)
	}
	if dead {
		gs.forget(registry, g)
		for _, s := range g.slots() {
			s.release()
		}
	}
}

// Close stops watching. Live graphs keep their counters until they die. The lock is held.
func (gs *Graphs) Close(registry *core.Registry) {
	for g := range gs.alive {
		gs.forget(registry, g)
		g.own.owner.adopt(g.slots())
	}
	gs.cells = nil
}

func (gs *Graphs) forget(registry *core.Registry, g *graph) {
	registry.DropGraph(g.Graph)
	g.forgotten = true
	delete(gs.alive, g)
	delete(gs.byCapture, g.captureID)
	if gs.byHandle[g.handle] == g {
		delete(gs.byHandle, g.handle)
	}
}

func (g *graph) slots() []slot {
	slots := []slot{g.own}
	for _, t := range g.tracks {
		slots = append(slots, t.slot)
	}
	return slots
}

// SetExact applies to the launches that are captured from now on.
func (gs *Graphs) SetExact(exact bool) { gs.exact.Store(exact) }
