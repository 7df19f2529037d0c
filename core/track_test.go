package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/snapshot"
)

func TestPositionCountsEagerAndReplayedWork(t *testing.T) {
	r := newRig()
	group := r.group("tp", Inherit)
	r.complete(r.submit(group, 1, allReduce))
	r.poll()
	graph, track := r.recordLaunches(group, 3, false)
	assert.True(t, r.view(group).Captured)
	assert.EqualValues(t, 1, r.view(group).Finished, "recording is not running")

	r.Observe(track, 10, 9)
	r.submit(group, 1, allReduce)
	view := r.view(group)
	assert.False(t, view.Captured)
	assert.Equal(t, []uint64{28, 32}, []uint64{view.Finished, view.Issued})
	require.Len(t, view.Pending, 2)
	assert.Equal(t, snapshot.Replaying, view.Pending[0].State)
	assert.EqualValues(t, 10, view.Pending[0].Replay)
	assert.EqualValues(t, 32, view.Pending[1].Ops[0].Seq)

	r.Observe(track, 10, 10)
	r.DropGraph(graph)
	assert.EqualValues(t, 31, r.view(group).Finished)
	assert.EqualValues(t, 10, r.Stats(nil).Replays)
}

func TestExactMarksTellTheLaunch(t *testing.T) {
	r := newRig()
	group := r.group("tp", Inherit)
	_, track := r.recordLaunches(group, 3, true)
	for steps, want := range map[uint64]snapshot.WorkState{4: snapshot.Reached, 5: snapshot.Reached, 6: snapshot.Started} {
		r.Observe(track, steps, 1)
		head := r.view(group).Pending[0]
		assert.Equal(t, want, head.State)
		require.Len(t, head.Ops, 1)
		assert.Equal(t, steps, head.Ops[0].Seq)
	}
}

func TestReplaysBackToBackAreHealthyUntilOneHangs(t *testing.T) {
	r := newRig()
	group := r.group("tp", 2*time.Second)
	_, track := r.recordLaunches(group, 2, false)
	r.submit(group, 1, allReduce) // queued behind them all
	for n := range uint64(40) {
		r.Observe(track, n+1, n)
		require.Empty(t, r.pass(time.Second/2))
	}
	assert.Equal(t, []FindingKind{Timeout}, r.pass(2*time.Second))
	assert.Contains(t, r.Overdue(group), `all_reduce #79 and 1 more in group "tp", graph "decode", replay 40,`)
}

func TestAGraphStuckBeforeItsCollectivesHasTheirTimeout(t *testing.T) {
	r := newRig()
	group := r.group("tp", 2*time.Second)
	graph, _ := r.recordLaunches(group, 2, false)
	r.Observe(r.AddWholeTrack(graph), 1, 0)
	assert.Equal(t, []FindingKind{Timeout}, r.pass(2*time.Second))
	assert.Contains(t, r.Overdue(nil), `graph "decode", replay 1 has made no progress`)
	assert.Equal(t, snapshot.Queued, r.view(group).Pending[0].State)
}

func TestAGraphWithNoEndMarkIsUnwatchedAndNotHung(t *testing.T) {
	r := newRig()
	group := r.group("tp", Inherit)
	track := r.AddTrack(r.AddGraph("", r.device), group)
	track.AddStep()
	r.Record(track, 9, allReduce)
	r.Observe(track, 1, 0)
	assert.Empty(t, r.pass(time.Hour))
	assert.NotEmpty(t, r.view(group).Unwatched)
}

func TestAPeerMayBeNamedWhileItsLaunchIsRecorded(t *testing.T) {
	r := newRig()
	group := r.group("tp", Inherit)
	track := r.AddTrack(r.AddGraph("", r.device), group)
	track.AddStep()
	r.Record(track, 9, Op{Kind: Send, Peer: snapshot.Unknown})
	track.SetPeer(9, 0, 1)
	track.AddEnd()
	r.Observe(track, 2, 1)
	assert.Equal(t, []snapshot.Link{{Peer: 1, SendsFinished: 1, SendsIssued: 2}}, r.view(group).Links)
}
