package evidence

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func TestARankThatEndsJustAfterItsRecordIsReadIsNotDead(t *testing.T) {
	gone := flightrecorder.Identify(os.Getpid())
	gone.ID, gone.StartTicks = "gone", gone.StartTicks-1
	path := filepath.Join(t.TempDir(), "rank"+flightrecorder.Extension)
	write := func(state snapshot.State) {
		payload, err := json.Marshal(snapshot.Snapshot{Version: snapshot.Version, Process: gone, State: state})
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, flightrecorder.Frame(1, payload), 0o600))
	}
	after := func(change func()) diagnose.Input {
		write(snapshot.Running)
		f, e := &file{path: path, onDisk: true}, new(Evidence)
		require.NoError(t, f.readRecordOnDisk())
		change()
		require.NoError(t, e.takeRecords([]*file{f}, 0))
		return e.Inputs[0]
	}
	assert.Equal(t, diagnose.Dead, after(func() {}).Liveness)
	assert.Equal(t, snapshot.Ended, after(func() { write(snapshot.Ended) }).Snapshot.State)
	assert.NotEqual(t, diagnose.Dead, after(func() { require.NoError(t, os.Remove(path)) }).Liveness, "a clean run removes its records")
}
