package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	int8Type, int32Type, float32Type uint8 = 1, 3, 8

	allGather, allToAll OpKind = 2, 6
)

func TestOnlyWhatNCCLNeedsEqualChangesAFingerprint(t *testing.T) {
	for name, c := range map[string]struct {
		a, b  Op
		equal bool
	}{
		"count":               {Op{4, 0, AllReduce, float32Type}, Op{3, 0, AllReduce, float32Type}, false},
		"type of a reduction": {Op{4, 0, AllReduce, float32Type}, Op{4, 0, AllReduce, int32Type}, false},
		"operation":           {Op{4, 0, allGather, int8Type}, Op{4, 0, Broadcast, int8Type}, false},
		"root":                {Op{4, 0, Broadcast, int8Type}, Op{4, 1, Broadcast, int8Type}, false},
		"equal bytes":         {Op{4, 0, Broadcast, float32Type}, Op{16, 0, Broadcast, int8Type}, true},
		"unused root":         {Op{4, 0, AllReduce, float32Type}, Op{4, 3, AllReduce, float32Type}, true},
		"uneven all-to-all":   {Op{4, 0, allToAll, float32Type}, Op{0, 0, allToAll, float32Type}, true},
	} {
		a, _ := c.a.fingerprint()
		b, stated := c.b.fingerprint()
		assert.True(t, stated, name)
		assert.Equal(t, c.equal, a == b, name)
	}
}

func TestEachCheckpointSumsTheCallsUpToIt(t *testing.T) {
	r := newRig()
	group := r.group("dp", Inherit)
	sums := []uint32{0}
	for n := uint64(1); n <= 300; n++ {
		op := Op{Kind: AllReduce, Count: n, Type: float32Type}
		r.submit(group, 1, op, Op{Kind: Send, Peer: 1})
		hash, _ := op.fingerprint()
		sums = append(sums, sums[n-1]+hash)

		digest := r.view(group).Digest
		require.Equal(t, sums[n], digest.Issued)
		found := map[uint64]uint32{}
		for at := range n + 2 {
			if sum, isCheckpoint := digest.At(at); isCheckpoint {
				found[at] = sum
			}
		}
		require.Contains(t, found, n)
		require.LessOrEqual(t, len(found), 20)
		for at, sum := range found {
			require.Equal(t, sums[at], sum)
		}
	}
}

func TestACallWithUnstatedArgumentsLeavesNoDigest(t *testing.T) {
	r := newRig()
	group := r.group("dp", Inherit)
	r.submit(group, 1, Op{Kind: AllReduce, Count: 4, Type: float32Type})
	require.NotNil(t, r.view(group).Digest)
	r.submit(group, 1, Op{Kind: AllReduce})
	assert.Nil(t, r.view(group).Digest)
}

func TestAReplayWhoseLaunchWasNotSeenLeavesNoCheckpoints(t *testing.T) {
	r := newRig()
	group := r.group("dp", Inherit)
	op := Op{Kind: AllReduce, Count: 4, Type: float32Type}
	graph := r.AddGraph("decode", r.device)
	track := r.AddTrack(graph, group)
	track.AddStep()
	r.Record(track, 100, op)
	track.AddEnd()
	r.submit(group, 1, op)
	require.NotEmpty(t, r.view(group).Digest.Sums)

	r.Observe(track, 2, 2)
	hash, _ := op.fingerprint()
	for range 2 {
		assert.Empty(t, r.view(group).Digest.Sums)
		assert.Equal(t, 3*hash, r.view(group).Digest.Issued)
		r.DropGraph(graph)
	}
}

func TestFinishedWorkAmongReplaysIsNumberedOnlyIfTheirLaunchesWereSeen(t *testing.T) {
	for seen, want := range map[bool]uint64{true: 3, false: 0} {
		r := newRig()
		group := r.group("tp", Inherit)
		graph, track := r.recordLaunches(group, 2, false)
		if seen {
			r.BeginReplay(1000, graph, r.on(2), 0)
			r.End(1000, r.on(2), 0)
		}
		r.Observe(track, 1, 1)
		r.complete(r.submit(group, 1, allReduce))
		r.pass(0)
		require.Equal(t, want, r.Snapshot(time.Now()).Recent[0].Op.Seq, seen)
	}
}
