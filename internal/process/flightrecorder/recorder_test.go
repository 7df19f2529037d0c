package flightrecorder

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/testing/storetest"
)

var jobKey = folder.JobKey("job", "")

// TestMain doubles as a process that records without pause until it is killed.
func TestMain(m *testing.M) {
	dir := os.Getenv("RECORD_UNTIL_KILLED")
	if dir == "" {
		os.Exit(m.Run())
	}
	process := Identify(os.Getpid())
	r := New(folder.Root{Path: dir}, jobKey, process)
	for serial := uint64(1); r.Write(numbered(process, serial)) == nil; serial++ {
		if serial == 1 {
			fmt.Println(r.path)
		}
	}
}

// numbered snapshots vary in size, and show by their job's name that they are whole.
func numbered(process snapshot.Process, serial uint64) *snapshot.Snapshot {
	return &snapshot.Snapshot{Version: 1, Process: process, Serial: serial, State: snapshot.Running, Job: strings.Repeat("x", int(serial*7919%20_000))}
}

func requirePresence(t *testing.T, want membership.Presence, process snapshot.Process) {
	require.Eventually(t, func() bool { return Probe(process) == want }, 30*time.Second, time.Millisecond)
}

func TestARecordIsWholeUnderSIGSTOPAndAfterSIGKILL(t *testing.T) {
	dir := t.TempDir()
	child := exec.Command(os.Args[0])
	child.Env = append(os.Environ(), "RECORD_UNTIL_KILLED="+dir)
	out, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	t.Cleanup(func() { _ = child.Process.Kill() })
	path, err := bufio.NewReader(out).ReadString('\n')
	require.NoError(t, err)
	process := Identify(child.Process.Pid)
	neighbour := New(folder.Root{Path: dir}, jobKey, Identify(os.Getpid()))

	signalAndRead := func(signal syscall.Signal, want membership.Presence) *snapshot.Snapshot {
		require.NoError(t, child.Process.Signal(signal))
		requirePresence(t, want, process)
		snap, err := Read(strings.TrimSpace(path))
		require.NoError(t, err)
		require.Equal(t, numbered(process, snap.Serial), snap)
		return snap
	}
	for range 30 {
		signalAndRead(syscall.SIGSTOP, membership.Stopped)
		require.Empty(t, neighbour.Departed())
		require.NoError(t, child.Process.Signal(syscall.SIGCONT))
		requirePresence(t, membership.Alive, process)
	}
	last := signalAndRead(syscall.SIGKILL, membership.Gone)
	require.Error(t, child.Wait())
	assert.Equal(t, []*snapshot.Snapshot{last}, neighbour.Departed())
	assert.Empty(t, neighbour.Departed())
}

func TestProbeIsNotFooledByAReusedOrForeignPID(t *testing.T) {
	own := Identify(os.Getpid())
	reused, foreign := own, own
	reused.StartTicks--
	foreign.PIDSpace = "another"
	assert.Equal(t, []membership.Presence{membership.Alive, membership.Gone, membership.Elsewhere, membership.Elsewhere}, []membership.Presence{Probe(own), Probe(reused), Probe(foreign), Probe(snapshot.Process{})})
}

func recorded(t *testing.T, root folder.Root, id string) *Recorder {
	process := Identify(os.Getpid())
	process.ID = id
	r := New(root, jobKey, process)
	t.Cleanup(r.Close)
	require.NoError(t, r.Write(numbered(process, 2)))
	return r
}

func TestARecordIsPrivateIgnoresOlderSnapshotsAndComesBackWhenRemoved(t *testing.T) {
	root, err := Root(storetest.Env("TMPDIR", t.TempDir()))
	require.NoError(t, err)
	r := recorded(t, root, "a")
	for path, mode := range map[string]os.FileMode{r.path: 0o600, filepath.Dir(r.path): 0o700, filepath.Dir(root.Path): 0o700} {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, mode, info.Mode().Perm())
	}
	requireSerialAfter := func(written, want uint64) {
		require.NoError(t, r.Write(numbered(snapshot.Process{}, written)))
		records, err := Current(root)
		require.NoError(t, err)
		require.Len(t, records, 1)
		require.Equal(t, want, records[0].Serial)
	}
	requireSerialAfter(1, 2)
	require.NoError(t, os.RemoveAll(filepath.Dir(root.Path)))
	requireSerialAfter(3, 3)
}

func TestAPlantedDefaultFolderIsNeitherWrittenNorRead(t *testing.T) {
	root, err := Root(storetest.Env("TMPDIR", t.TempDir()))
	require.NoError(t, err)
	require.NoError(t, os.Symlink(t.TempDir(), filepath.Dir(root.Path)))
	require.ErrorContains(t, New(root, jobKey, snapshot.Process{}).Write(numbered(snapshot.Process{}, 1)), "is a link")
	_, err = Current(root)
	assert.ErrorContains(t, err, "is a link")
}

func TestSweepRemovesOldAndSurplusRecordsAndNothingElse(t *testing.T) {
	root := folder.Root{Path: t.TempDir()}
	fresh := recorded(t, root, "fresh").path
	aged := func(name string, age time.Duration) string {
		path := filepath.Join(filepath.Dir(fresh), name)
		require.NoError(t, os.WriteFile(path, nil, 0o600))
		require.NoError(t, os.Chtimes(path, time.Time{}, time.Now().Add(-age)))
		return path
	}
	expired, notes, recent := aged("a"+Extension, folder.Retention+time.Hour), aged("notes", 2*folder.Retention), aged("b"+Extension, 2*time.Hour)
	Sweep(t.Context(), root)
	assert.NoFileExists(t, expired)
	assert.FileExists(t, recent)

	for i := range maxLeftovers {
		aged(fmt.Sprint(i, Extension), time.Hour)
	}
	Sweep(t.Context(), root)
	assert.NoFileExists(t, recent)
	assert.FileExists(t, notes)
	assert.Len(t, recordFiles(filepath.Dir(fresh)), maxLeftovers+1)
}
