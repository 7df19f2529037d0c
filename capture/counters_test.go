package capture_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/testing/fakegpu"
)

// graphsPerPin is how many graphs of one group fill a stretch of pinned memory.
const graphsPerPin = 2048

func (r *rig) graphs(n int) (graphs []*fakegpu.Graph) {
	for range n {
		g := r.driver.Capture(handle, streamA)
		r.collective(g, streamA)
		graphs = append(graphs, g)
	}
	return graphs
}

func TestADeadGraphsCountersAreUsedAgainFromZero(t *testing.T) {
	r := newRig(t, false)
	const generations = 2
	for range generations {
		for _, g := range r.graphs(graphsPerPin) {
			g.Replay()
			g.Destroy()
		}
		assert.Zero(t, r.stats().Graphs)
	}
	r.assertReplaysCleanly(r.graphs(graphsPerPin)[0], generations*graphsPerPin+1)
	assert.Equal(t, 1, r.driver.Pins())

	r.assertReplaysCleanly(r.graphs(1)[0], generations*graphsPerPin+2)
	assert.Equal(t, 2, r.driver.Pins())
}

func TestAGraphKeepsItsCountersAfterCloseUntilItDies(t *testing.T) {
	r := newRig(t, false)
	old := r.graphs(graphsPerPin)
	r.Close(r.Lock())
	r.Unlock()
	assert.Zero(t, r.stats().Graphs)

	r.Graphs = capture.NewGraphs(r, false)
	old[0].Destroy()
	fresh := r.graphs(1)[0]
	assert.Equal(t, 1, r.driver.Pins())
	r.graphs(1)
	assert.Equal(t, 2, r.driver.Pins())

	for _, g := range old[1:] {
		g.Replay()
	}
	r.assertReplaysCleanly(fresh, 1)
}

// Loading a kernel waits for every other, and a receive may be waiting for this thread's next send.
func TestTheKernelIsNotLoadedWhileEagerWorkIsUnfinished(t *testing.T) {
	r := newRig(t, false)
	launch, begin, end := core.Launch{Device: r.gpu.Device}, r.driver.Record(1), r.driver.Record(2)
	r.registry.Begin(1, r.tp.ID, launch, begin)
	r.registry.End(1, launch, end)
	r.driver.Pass(begin)
	require.ErrorContains(t, r.gpu.Prepare(r), "while eager work is unfinished")
	assert.Zero(t, r.driver.Pins())

	r.driver.Pass(end)
	require.NoError(t, r.gpu.Prepare(r))
	assert.Equal(t, 1, r.driver.Pins())
}

func TestAPollTakesUpOnlyTheGraphsThatHaveMoved(t *testing.T) {
	r := newRig(t, false)
	graphs := r.graphs(1000)
	assert.Zero(t, r.Observe(r.registry))
	graphs[7].Replay()
	graphs[500].Destroy()
	assert.Equal(t, 2, r.Observe(r.registry))
	assert.Zero(t, r.Observe(r.registry))
	assert.Equal(t, core.Stats{Groups: 1, Graphs: 999, Collectives: 1, Replays: 1}, r.stats())
}
