package capture

import (
	"fmt"
	"sync"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/core"
)

// Graphs is every watched graph, and the captures that are open.
type Graphs struct {
	ledger Ledger
	exact  atomic.Bool

	// The ledger's lock guards the rest.
	alive     map[*graph]struct{}
	byCapture map[uint64]*graph
	// byHandle is only a hint: CUDA reuses a handle while executables keep its graph alive here.
	byHandle map[GraphHandle]*graph
	brackets map[core.WorkID]bracket
	open     map[ID]openCapture
	streams  map[Stream]streamCapture
	objects  map[Object]*source
	serial   uint64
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

// watch ties a new graph's counters to its lifetime. The caller has entered the context.
func (gs *Graphs) watch(gpu *GPU, handle GraphHandle, captureID uint64) (*graph, error) {
	if err := gpu.load(gs.ledger); err != nil {
		return nil, err
	}
	own, err := gpu.Counters.take(gpu.Driver)
	if err != nil {
		return nil, err
	}
	if err := gpu.Driver.FlagOnDeath(handle, &own.dead); err != nil {
		gpu.Counters.adopt([]slot{own}) // the flag may still be written
		return nil, err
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
		if captureID != 0 {
			gs.byCapture[captureID] = g
		}
	})
	return g, nil
}

// Observe passes all counters to the registry, and forgets dead graphs. The lock is held.
func (gs *Graphs) Observe(registry *core.Registry) {
	for g := range gs.alive {
		dead := g.own.isDead() // first, so that the counts below are final
		if g.whole != nil {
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
}

// Close stops watching. Live graphs keep their counters until they die. The lock is held.
func (gs *Graphs) Close(registry *core.Registry) {
	for g := range gs.alive {
		gs.forget(registry, g)
		g.own.owner.adopt(g.slots())
	}
}

func (gs *Graphs) forget(registry *core.Registry, g *graph) {
	registry.DropGraph(g.Graph)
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
