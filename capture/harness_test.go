package capture_test

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"
	"go.uber.org/goleak"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/testing/fakegpu"
)

const (
	streamA, streamB capture.Stream      = 1, 2
	handle           capture.GraphHandle = 0x100
)

var allReduce = core.Op{Kind: core.AllReduce, Count: 8}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a set of graphs on one fake GPU, with the registry that they report to.
type rig struct {
	*capture.Graphs
	t      *testing.T
	driver *fakegpu.Driver
	gpu    *capture.GPU
	tp     *core.Group
	serial atomic.Uint64

	mu       sync.Mutex
	registry *core.Registry
}

func newRig(t *testing.T, exact bool) *rig {
	r := &rig{t: t, driver: fakegpu.New(t), registry: core.NewRegistry(core.Policy{Warn: core.Off, Timeout: time.Minute})}
	r.Graphs, r.tp = capture.NewGraphs(r, exact), r.group("tp")
	r.gpu = &capture.GPU{Driver: r.driver, Device: r.registry.AddDevice(0), Counters: &capture.Counters{}}
	return r
}

func (r *rig) Lock() *core.Registry { r.mu.Lock(); return r.registry }
func (r *rig) Unlock()              { r.mu.Unlock() }

func (r *rig) group(name string) *core.Group {
	defer r.Unlock()
	return r.Lock().Register(core.GroupID(r.serial.Inc()), core.GroupSpec{Key: name, Name: name, Size: 2})
}

func (r *rig) begin(group *core.Group, stream capture.Stream) core.WorkID {
	id := core.WorkID(r.serial.Inc())
	assert.NoError(r.t, r.BeginWork(r.gpu, group, id, stream, []core.Op{allReduce}))
	return id
}

func (r *rig) end(id core.WorkID, ending capture.Ending) capture.Leaf {
	leaf, err := r.EndWork(id, ending)
	assert.NoError(r.t, err)
	return leaf
}

// collective captures one bracketed kernel of tp.
func (r *rig) collective(g *fakegpu.Graph, stream capture.Stream) (capture.Node, capture.Leaf) {
	id := r.begin(r.tp, stream)
	kernel := g.Kernel(stream)
	return kernel, r.end(id, capture.Launched)
}

// hooked makes a graph between the capture hooks.
func (r *rig) hooked(name string, record func(*fakegpu.Graph)) *fakegpu.Graph {
	id := capture.ID(r.serial.Inc())
	r.Open(id, name)
	g := r.driver.Capture(handle, streamA, streamB)
	record(g)
	g.End()
	require.NoError(r.t, r.Finish(id, r.gpu, g.Handle))
	return g
}

func (r *rig) stats() core.Stats {
	registry := r.Lock()
	defer r.Unlock()
	r.Observe(registry)
	return registry.Stats(nil)
}

// hang lets the timeout go by, and returns what is then overdue.
func (r *rig) hang() string {
	registry := r.Lock()
	defer r.Unlock()
	r.Observe(registry)
	registry.Judge()
	registry.Advance(registry.Now() + time.Hour)
	registry.Judge()
	return registry.Overdue(nil)
}

// assertReplaysCleanly finishes a replay, after which so many collectives must have run in all.
func (r *rig) assertReplaysCleanly(g *fakegpu.Graph, collectives uint64) {
	r.t.Helper()
	g.Replay()
	assert.Empty(r.t, r.hang())
	assert.Equal(r.t, collectives, r.stats().Collectives)
}
