package capture_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/testing/fakegpu"
)

func TestTheEndMarkMovesAlongAStreamAndDelaysNothing(t *testing.T) {
	r := newRig(t, false)
	g := r.driver.Capture(handle, streamA)
	first, _ := r.collective(g, streamA)
	last, leaf := r.collective(g, streamA)
	later := g.Kernel(streamA)

	assert.Len(t, g.Marks(), 2)
	assert.Equal(t, last, leaf.After)
	assert.Equal(t, []capture.Node{last}, g.After(leaf.Node))
	assert.Equal(t, []capture.Node{first}, g.After(last))
	assert.Equal(t, []capture.Node{last}, g.After(later))

	assert.Empty(t, r.hang(), "a graph that never ran")
	r.assertReplaysCleanly(g, 2)
	g.Replay(last)
	assert.Contains(t, r.hang(), `all_reduce #3 and 1 more in group "tp", graph "#1", replay 2`)
	r.assertReplaysCleanly(g, 4)
}

func TestTheEndMarkWaitsForEveryStream(t *testing.T) {
	r := newRig(t, false)
	g := r.driver.Capture(handle, streamA, streamB)
	onA, _ := r.collective(g, streamA)
	onB, leaf := r.collective(g, streamB)
	assert.ElementsMatch(t, []capture.Node{onA, onB}, g.After(leaf.Node))
	for i, stuck := range []capture.Node{onA, onB} {
		g.Replay(stuck)
		assert.Contains(t, r.hang(), `group "tp"`)
		r.assertReplaysCleanly(g, uint64(2*i+2))
	}
}

func TestAnEmptyBracketMayGoBackToAnEarlierStream(t *testing.T) {
	r := newRig(t, false)
	g := r.driver.Capture(handle, streamA, streamB)
	r.collective(g, streamA)
	r.collective(g, streamB)
	r.end(r.begin(r.tp, streamA), capture.Cancelled)
	r.assertReplaysCleanly(g, 2)
}

func TestATailOfSeveralNodesGivesTheFrontNoLeaf(t *testing.T) {
	r := newRig(t, false)
	g := r.driver.Capture(handle, streamA, streamB)
	id := r.begin(r.tp, streamA)
	g.Kernel(streamA)
	forked := g.Kernel(streamB)
	g.Join(streamA, streamB)
	assert.Zero(t, r.end(id, capture.Launched))
	g.Replay(forked)
	assert.Contains(t, r.hang(), "all_reduce #1")
}

func TestAGraphThatKeepsItsEdgesIsWatchedAllTheSame(t *testing.T) {
	r := newRig(t, false)
	r.driver.Refuse("Unlink", fakegpu.ErrInvalidValue)
	g := r.driver.Capture(handle, streamA)
	first, _ := r.collective(g, streamA)
	last, leaf := r.collective(g, streamA)
	assert.ElementsMatch(t, []capture.Node{first, last}, g.After(leaf.Node))
	g.Replay(last)
	assert.Contains(t, r.hang(), "replay 1")
	r.assertReplaysCleanly(g, 2)
}

func TestExactMarksNameTheCollective(t *testing.T) {
	r := newRig(t, true)
	g := r.driver.Capture(handle, streamA)
	r.collective(g, streamA)
	second, leaf := r.collective(g, streamA)
	r.collective(g, streamA)
	assert.Zero(t, leaf, "the front would leave out the steps")
	assert.Len(t, g.Marks(), 4)
	g.Replay(second)
	assert.Contains(t, r.hang(), `all_reduce #2 in group "tp"`)
	r.assertReplaysCleanly(g, 3)
}

func TestCancelledWorkIsNotCountedAndNoHang(t *testing.T) {
	for name, exact := range map[string]bool{"default": false, "exact": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, exact)
			g := r.driver.Capture(handle, streamA)
			r.end(r.begin(r.tp, streamA), capture.Cancelled)
			r.assertReplaysCleanly(g, 0)

			g = r.driver.Capture(handle+1, streamA)
			r.collective(g, streamA)
			r.end(r.begin(r.tp, streamA), capture.Cancelled)
			r.assertReplaysCleanly(g, 1)
		})
	}
}

func TestAnInvalidatedCaptureIsLeftAlone(t *testing.T) {
	r := newRig(t, false)
	g := r.driver.Capture(handle, streamA)
	open := r.begin(r.tp, streamA)
	g.End()
	assert.Zero(t, r.end(open, capture.Launched))
	assert.Zero(t, r.end(r.begin(r.tp, streamA), capture.Launched))
	assert.Len(t, g.Marks(), 1)
	r.assertReplaysCleanly(g, 0)
}

func TestABracketCannotEndInAnotherCapture(t *testing.T) {
	r := newRig(t, false)
	first := r.driver.Capture(handle, streamA)
	id := r.begin(r.tp, streamA)
	second := r.driver.Capture(handle+1, streamA)
	_, err := r.EndWork(id, capture.Launched)
	assert.Equal(t, core.InvalidUsage, core.StatusOf(err))
	assert.Empty(t, second.Marks())
	r.assertReplaysCleanly(first, 0)
}

func TestTheFrontMayMoveTheLeafItself(t *testing.T) {
	r := newRig(t, false)
	g := r.driver.Capture(handle, streamA)
	_, leaf := r.collective(g, streamA)

	const id = 1000
	moved := g.Kernel(streamA)
	g.Move(leaf.Node, moved)
	registry := r.Lock()
	r.AddOp(registry, leaf.Capture, r.tp.ID, id, streamA, allReduce)
	r.AddOp(registry, leaf.Capture, r.tp.ID, id, streamA, allReduce)
	r.LeafMoved(registry, id, moved)
	r.AddOp(registry, leaf.Capture+1, r.tp.ID, id+1, streamA, allReduce) // a capture that is gone
	r.LeafMoved(registry, id+1, moved)
	r.Unlock()

	last, _ := r.collective(g, streamA)
	assert.Equal(t, []capture.Node{last}, g.After(leaf.Node))
	r.assertReplaysCleanly(g, 4)
}

func TestAnAbandonedBracketLeavesTheGraphAloneAndReadsAsNoHang(t *testing.T) {
	r := newRig(t, false)
	g := r.driver.Capture(handle, streamA)
	id := r.begin(r.tp, streamA)
	r.driver.Refuse("CaptureOf", fakegpu.ErrInvalidValue)
	r.end(id, capture.Abandoned)
	g.Kernel(streamA)
	assert.Len(t, g.Marks(), 1)
	r.assertReplaysCleanly(g, 0)
}

func TestADriverErrorIsReportedAndReadsAsNoHang(t *testing.T) {
	for _, method := range []string{"Enter", "CaptureOf", "LoadCounter", "Pin", "FlagOnDeath", "Launch", "AddNode", "Link"} {
		// Each failure in turn, be it at a first or a later bracket, at its begin or its end.
		for nth, reached := 1, true; reached; nth++ {
			r, calls := newRig(t, true), 0
			r.driver.Intercept(func(call string, _ capture.Context) error {
				if call == method {
					if calls++; calls == nth {
						return fakegpu.ErrInvalidValue
					}
				}
				return nil
			})
			g := r.driver.Capture(handle, streamA)
			var errs []error
			for id := range core.WorkID(2) {
				errs = append(errs, r.BeginWork(r.gpu, r.tp, id, streamA, []core.Op{allReduce}))
				g.Kernel(streamA)
				_, err := r.EndWork(id, capture.Launched)
				errs = append(errs, err)
			}
			if reached = calls >= nth; reached || nth == 1 {
				assert.Contains(t, errs, fakegpu.ErrInvalidValue, "%s, call %d", method, nth)
			}
			for range 3 {
				g.Replay()
				assert.Empty(t, r.hang(), "%s, call %d", method, nth)
			}
		}
	}
}

func TestOnlyTheTrackWithAMissingMarkIsAbandoned(t *testing.T) {
	r := newRig(t, false)
	g := r.driver.Capture(handle, streamA)
	r.collective(g, streamA)
	r.driver.Refuse("Link", fakegpu.ErrInvalidValue)
	id := r.begin(r.tp, streamA)
	g.Kernel(streamA)
	_, err := r.EndWork(id, capture.Launched)
	require.ErrorIs(t, err, fakegpu.ErrInvalidValue)

	id = r.begin(r.group("dp"), streamA)
	other := g.Kernel(streamA)
	r.end(id, capture.Launched)
	g.Replay(other)
	assert.Contains(t, r.hang(), `group "dp"`)
	r.assertReplaysCleanly(g, 1)
}

func TestThreadsOfOneCaptureShareOneGraph(t *testing.T) {
	r := newRig(t, false)
	streams := []capture.Stream{1, 2, 3, 4, 5, 6}
	g := r.driver.Capture(handle, streams...)
	const each = 20
	var threads sync.WaitGroup
	for _, stream := range streams {
		threads.Go(func() {
			for range each {
				r.collective(g, stream)
				r.stats()
			}
		})
	}
	threads.Wait()
	assert.Equal(t, 1, r.stats().Graphs)
	assert.Len(t, g.Marks(), 2)
	r.assertReplaysCleanly(g, uint64(each*len(streams)))
}
