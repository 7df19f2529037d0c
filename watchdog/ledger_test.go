package watchdog

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func TestTheFrontsRecordsBecomeWork(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		group := r.group("pp")
		begin, end := r.front.lend(0), r.front.lend(0)
		r.gpu.Pass(begin)
		r.front.put(Record{Kind: RecordBegin, Work: 1, Group: group, Mark: begin, OpKind: core.Recv, Peer: snapshot.Unknown})
		r.front.put(Record{Kind: RecordOp, Work: 1, OpKind: core.Send})
		r.front.put(Record{Kind: RecordPeer, Work: 1, Peer: 1})
		r.front.put(Record{Kind: RecordEnd, Work: 1, Mark: end})
		r.front.put(Record{Kind: RecordBegin, Work: 2, Group: group, Mark: r.front.lend(0)})
		r.front.put(Record{Kind: RecordCancel, Work: 2})
		assertStatus(t, core.OutOfTime, r.drain(0), "recv #1 from peer 1 and 1 more")
		r.gpu.Pass(end)
		require.NoError(t, r.drain(0))
		assert.Equal(t, core.Stats{Groups: 1, Transfers: 2}, r.stats().Stats)
		assert.Zero(t, r.front.state().marksLent)
	})
}

func TestTheFrontsCapturedRecordsReachTheGraph(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		first := Captured{Work: 1, Group: r.group("tp"), Stream: 1}
		g := r.gpu.Capture(1, first.Stream)
		require.NoError(t, r.BeginCaptured(first, []core.Op{{}}, false))
		g.Kernel(first.Stream)
		leaf, err := r.EndCaptured(first.Work, capture.Launched)
		require.NoError(t, err)

		moved := g.Kernel(first.Stream)
		g.Move(leaf.Node, moved)
		r.front.put(Record{Kind: RecordCapturedOp, Work: 2, Group: first.Group, Stream: first.Stream, Mark: core.Mark(leaf.Capture)})
		r.front.put(Record{Kind: RecordCapturedEnd, Work: 2, Mark: core.Mark(moved)})
		third := Captured{Work: 3, Group: first.Group, Stream: first.Stream}
		require.NoError(t, r.BeginCaptured(third, []core.Op{{}}, false))
		last := g.Kernel(first.Stream)
		_, err = r.EndCaptured(third.Work, capture.Launched)
		require.NoError(t, err)

		assert.Equal(t, []capture.Node{last}, g.After(leaf.Node))
		g.Replay()
		assert.EqualValues(t, 3, r.stats().Collectives)
	})
}
