package capture_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/testing/fakegpu"
)

func TestWholeMarksSurroundEveryRootAndLeaf(t *testing.T) {
	r := newRig(t, false)
	var kernels []capture.Node
	g := r.hooked("decode", func(g *fakegpu.Graph) {
		kernels = []capture.Node{g.Kernel(streamA), g.Kernel(streamB), g.Kernel(streamA), g.Kernel(streamB)}
	})
	require.Len(t, g.Marks(), 2)
	end, start := g.Marks()[0], g.Marks()[1]
	assert.ElementsMatch(t, kernels[2:], g.After(end))
	for _, root := range kernels[:2] {
		assert.Equal(t, []capture.Node{start}, g.After(root))
	}
	for _, stuck := range kernels {
		g.Replay(stuck)
		assert.Contains(t, r.hang(), `graph "decode"`)
		r.assertReplaysCleanly(g, 0)
	}
	assert.Equal(t, core.Stats{Groups: 1, Graphs: 1, Replays: 4}, r.stats())
}

func TestAHangIsPutDownToTheCollectiveOrToTheRestOfTheGraph(t *testing.T) {
	r := newRig(t, false)
	var collective, after capture.Node
	g := r.hooked("decode", func(g *fakegpu.Graph) {
		collective, _ = r.collective(g, streamA)
		after = g.Kernel(streamA)
	})
	g.Replay(collective)
	assert.Contains(t, r.hang(), `all_reduce #1 in group "tp", graph "decode", replay 1`)
	g.Replay(after)
	assert.Contains(t, r.hang(), "outside any watched collective")
	assert.Equal(t, 1, r.stats().Graphs)
}

func TestGraphsWithNoCollectiveGetNoUserObjectAndSoAreLimited(t *testing.T) {
	const limit = 16384
	r := newRig(t, false)
	r.driver.Refuse("FlagOnDeath", fakegpu.ErrInvalidValue)
	for range limit {
		r.hooked("layer", func(g *fakegpu.Graph) { g.Kernel(streamA) })
	}
	r.Open(1, "")
	g := r.driver.Capture(handle, streamA)
	g.Kernel(streamA)
	require.ErrorIs(t, r.Finish(1, r.gpu, handle), capture.ErrTooManyGraphs)
	assert.Empty(t, g.Marks())
	assert.Equal(t, limit, r.stats().Graphs)
}

func TestAnEmptyGraphStaysEmpty(t *testing.T) {
	r := newRig(t, false)
	g := r.hooked("empty", func(*fakegpu.Graph) {})
	assert.Empty(t, g.Marks())
	assert.Zero(t, r.stats().Graphs)
}

func TestACaptureEndsOnce(t *testing.T) {
	r := newRig(t, false)
	r.Open(1, "")
	assert.Equal(t, 1, r.stats().OpenCaptures)
	require.NoError(t, r.Finish(1, nil, 0))
	assert.Zero(t, r.stats().OpenCaptures)
	assert.Equal(t, core.InvalidHandle, core.StatusOf(r.Finish(1, nil, 0)))
}

func TestNestedHooksMarkAGraphOnce(t *testing.T) {
	r := newRig(t, false)
	const outer = 1000
	r.Open(outer, "outer")
	g := r.hooked("inner", func(g *fakegpu.Graph) { g.Kernel(streamA) })
	require.NoError(t, r.Finish(outer, r.gpu, g.Handle))
	assert.Len(t, g.Marks(), 2)
}

func TestAReusedHandleIsANewGraph(t *testing.T) {
	r := newRig(t, false)
	var oldKernel, newKernel capture.Node
	old := r.hooked("old", func(g *fakegpu.Graph) { oldKernel, _ = r.collective(g, streamA) })
	reused := r.hooked("new", func(g *fakegpu.Graph) { newKernel = g.Kernel(streamA) })
	assert.Equal(t, 2, r.stats().Graphs)

	old.Replay(oldKernel)
	assert.Contains(t, r.hang(), `graph "old"`)
	old.Replay()
	old.Destroy()
	reused.Replay(newKernel)
	assert.Contains(t, r.hang(), `graph "new"`)
	assert.Equal(t, core.Stats{Groups: 1, Graphs: 1, Collectives: 1, Replays: 1}, r.stats())
}

func TestIncompleteWholeMarksReadAsNoHang(t *testing.T) {
	for _, method := range []string{"Ends", "AddNode", "Link"} {
		t.Run(method, func(t *testing.T) {
			r := newRig(t, false)
			r.driver.Refuse(method, fakegpu.ErrInvalidValue)
			r.Open(1, "")
			g := r.driver.Capture(handle, streamA)
			g.Kernel(streamA)
			require.ErrorIs(t, r.Finish(1, r.gpu, handle), fakegpu.ErrInvalidValue)
			assert.Zero(t, r.stats().OpenCaptures)
			r.assertReplaysCleanly(g, 0)
		})
	}
}
