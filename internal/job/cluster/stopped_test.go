package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func TestAStoppedProcessHoldsUpAPeerThatHasSinceBeenEnded(t *testing.T) {
	root := folder.Root{Path: t.TempDir()}
	own, peer := flightrecorder.Identify(1), flightrecorder.Identify(2)
	own.ID, peer.ID = "own", "peer"
	stopped := &membership.Member{
		Snapshot: &snapshot.Snapshot{Job: "train", Process: own, State: snapshot.Running, TakenAt: 2000}, Presence: membership.Stopped,
	}
	record := flightrecorder.New(root, folder.UserJobKey("train", ""), peer)
	defer record.Close()
	for i, takenAt := range []int64{1000, 3000} {
		require.NoError(t, record.Write(&snapshot.Snapshot{
			Version: snapshot.Version, Job: "train", Process: peer, State: snapshot.Ended, Stall: &snapshot.Stall{}, TakenAt: takenAt, Serial: uint64(i + 1),
		}))
		assert.Equal(t, takenAt > stopped.TakenAt, holdsUp(stopped, root))
	}
	stopped.Heard = true // as when a profiler has stopped it for a moment
	assert.False(t, holdsUp(stopped, root))
}
