package capture_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/internal/testing/fakegpu"
)

func (r *rig) finish(g *fakegpu.Graph) {
	g.End()
	r.StreamEnded(streamA, g.Handle)
}

func TestAFinishedGraphHasItsEndMarkInLine(t *testing.T) {
	r := newRig(t, false)
	g := r.driver.Capture(handle, streamA, streamB)
	collective, leaf := r.collective(g, streamA)
	beside := g.Kernel(streamB)
	g.Join(streamB, streamA)
	later, joined := g.Kernel(streamA), g.Kernel(streamB)
	r.finish(g)

	assert.Equal(t, []capture.Node{collective}, g.After(leaf.Node))
	assert.Equal(t, []capture.Node{leaf.Node}, g.After(later))
	assert.ElementsMatch(t, []capture.Node{beside, leaf.Node}, g.After(joined))
	g.Replay(later)
	assert.Empty(t, r.hang(), "the collective has finished")
	r.assertReplaysCleanly(g, 1)
	g.Replay(collective)
	assert.Contains(t, r.hang(), `group "tp"`)
}

func TestAnEndMarkBehindTwoStreamsMakesNeitherWaitForTheOther(t *testing.T) {
	r := newRig(t, false)
	g := r.driver.Capture(handle, streamA, streamB)
	onA, _ := r.collective(g, streamA)
	onB, _ := r.collective(g, streamB)
	afterA, afterB := g.Kernel(streamA), g.Kernel(streamB)
	r.finish(g)

	assert.Equal(t, []capture.Node{onA}, g.After(afterA))
	assert.Equal(t, []capture.Node{onB}, g.After(afterB))
}

func TestTheEndMarksOfOneLaunchFormAChain(t *testing.T) {
	r := newRig(t, false)
	g := r.driver.Capture(handle, streamA)
	tp, dp := r.begin(r.tp, streamA), r.begin(r.group("dp"), streamA)
	kernel := g.Kernel(streamA)
	first, second := r.end(tp, capture.Launched), r.end(dp, capture.Launched)
	later := g.Kernel(streamA)
	r.finish(g)

	assert.Equal(t, []capture.Node{kernel}, g.After(first.Node))
	assert.Equal(t, []capture.Node{first.Node}, g.After(second.Node))
	assert.Equal(t, []capture.Node{second.Node}, g.After(later))
	r.assertReplaysCleanly(g, 2)
}
