package cluster

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/evidence"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// These are what each release left of a job of three ranks, which it ended because rank 1 hung.
const released, released11 = "testdata/store-1.0", "testdata/store-1.1"

func TestEveryReleasesStoreIsStillDiagnosed(t *testing.T) {
	for _, folder := range []string{released, released11} {
		read, err := evidence.Read([]string{folder}, evidence.Options{})
		require.NoError(t, err)
		verdict, _ := read.Judge()
		assert.Equal(t, diagnose.Absent, verdict.Kind)
		assert.Equal(t, new(1), verdict.Culprits[0].Rank)
		if folder == released11 {
			assert.Equal(t, snapshot.Frame{Function: "load_batch", File: "/job/hang.py", Line: 12}, verdict.Culprits[0].Stack[0])
		}
	}
}

func TestNoFieldOfRelease11IsLost(t *testing.T) {
	paths, err := filepath.Glob(released11 + "/ranks/*")
	require.NoError(t, err)
	require.Len(t, paths, 3)
	for _, path := range append(paths, "testdata/slow-rank-1.1.collwatch") {
		record, err := os.ReadFile(path)
		require.NoError(t, err)
		payload, err := flightrecorder.Payload(record)
		require.NoError(t, err)
		decoder := json.NewDecoder(bytes.NewReader(payload))
		decoder.DisallowUnknownFields()
		assert.NoError(t, decoder.Decode(&struct {
			snapshot.Snapshot
			protocol.Header
		}{}), path)
	}
}

func TestANewRunReadsWhatRelease1LeftUnderItsKeyAndObeysNoneOfIt(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		stored := job.stored()
		paths, err := filepath.Glob(released + "/*/*")
		require.NoError(t, err)
		for _, path := range paths {
			value, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, stored.Store.Put(t.Context(), stored.table(store.Kind(filepath.Base(filepath.Dir(path)))), filepath.Base(path), value))
		}
		ids, err := stored.processes(t.Context())
		require.NoError(t, err)
		entries, err := stored.entries(t.Context(), flightrecorder.Probe, ids...)
		require.NoError(t, err)
		require.Len(t, entries, 3)

		time.Sleep(50 * time.Millisecond)
		ranks := job.launch(entries[0].Groups[0].ID, here, here, here)
		stall(ranks[0], ranks[1])
		requireVerdict(t, "absent: rank 2", ranks...)
		job.awaitRounds(3)
		requireSpared(t, ranks...)
		assert.Empty(t, ranks[0].Heard().Holds)
	})
}
