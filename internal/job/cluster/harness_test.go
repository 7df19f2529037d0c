package cluster

import (
	"crypto/rand"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/collwatch/collwatch/internal/job/launcher"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/testing/clustertest"
	"github.com/collwatch/collwatch/internal/testing/storetest"
)

const (
	quick = 500 * time.Millisecond
	// ample is a limit that even a loaded machine meets.
	ample = 30 * time.Second
)

var timeout = protocol.Fail{Reason: "timeout", TimedOut: true}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// testJob makes ranks that share a store and a job's name.
type testJob struct {
	t       *testing.T
	setting string
	records string
	// temp holds each host's own store.
	temp     string
	patience time.Duration
	env      []string
	// wrap, if set, stands between each new rank and the store.
	wrap func(store.Store) store.Store
	// configure, if set, changes each new rank's settings.
	configure func(*Config)
}

func newJob(t *testing.T, setting string) *testJob {
	return &testJob{t: t, setting: setting, records: t.TempDir(), temp: t.TempDir(), patience: quick}
}

func onBoth(t *testing.T, test func(t *testing.T, job *testJob)) {
	t.Parallel()
	storetest.OnBoth(t, func(t *testing.T, setting string) { test(t, newJob(t, setting)) })
}

func (j *testJob) open() store.Store {
	open, err := store.Parse(j.setting, storetest.Env())
	require.NoError(j.t, err)
	return open()
}

func (j *testJob) store() store.Store {
	s := j.open()
	j.t.Cleanup(func() { _ = s.Close() })
	return s
}

func (j *testJob) stored() Job {
	s := j.store()
	return Job{s, s.JobKey("job", "")}
}

type rank struct {
	*Member
	*clustertest.Local
	// body is the process that a rank from withBody claims to be.
	body *exec.Cmd
}

// place says where a rank runs.
type place func(*testJob, *rank) snapshot.Process

func here(*testJob, *rank) snapshot.Process { return flightrecorder.Identify(os.Getpid()) }

func elsewhere(*testJob, *rank) snapshot.Process {
	p := here(nil, nil)
	p.Host, p.PIDSpace = "far-"+rand.Text(), "far"
	return p
}

// withBody gives a rank a pid of its own, which can be stopped and killed.
func withBody(j *testJob, r *rank) snapshot.Process {
	r.body = exec.Command("sleep", "600")
	require.NoError(j.t, r.body.Start())
	j.t.Cleanup(func() {
		_ = r.body.Process.Kill()
		_ = r.body.Wait()
	})
	return flightrecorder.Identify(r.body.Process.Pid)
}

// bare starts a rank that has no group.
func (j *testJob) bare(number, size int, where place) *rank {
	r := &rank{Local: clustertest.New(j.patience)}
	process, wrap := where(j, r), j.wrap
	env := append([]string{
		"COLLWATCH_RECORD_DIR", j.records, "COLLWATCH_RANK", strconv.Itoa(number), "COLLWATCH_WORLD_SIZE", strconv.Itoa(size),
		"TMPDIR", filepath.Join(j.temp, process.Host),
	}, j.env...)
	choose := func(cfg Config, place launcher.Place) ([]candidate, error) {
		stores, err := chooseStores(cfg, place)
		if wrap != nil {
			stores[0].open = func() store.Store { return wrap(j.open()) }
		}
		return stores, err
	}
	config := Config{Store: j.setting, Job: "job", Getenv: storetest.Env(env...)}
	if j.configure != nil {
		j.configure(&config)
	}
	var err error
	r.Member, err = join(config, r.Local, process, time.Now(), choose)
	require.NoError(j.t, err)
	j.t.Cleanup(func() { r.Leave(nil, ample) })
	return r
}

// launch starts a rank in each place, in one group, and waits until the store has them.
func (j *testJob) launch(group string, places ...place) []*rank {
	ranks := make([]*rank, len(places))
	for i, where := range places {
		ranks[i] = j.bare(i, len(places), where)
	}
	j.register(group, len(places), ranks...)
	return ranks
}

func (j *testJob) register(group string, size int, ranks ...*rank) {
	// File times are coarse, and the ranks must be seen to have run together.
	time.Sleep(50 * time.Millisecond)
	for _, r := range ranks {
		r.Register(group, r.Rank(), size)
		r.Poke()
	}
	for _, r := range ranks {
		eventually(j.t, "the rank is in the store and on record", func() bool { return j.entry(r) != nil && r.record() != nil })
	}
}

func (j *testJob) entry(r *rank) *protocol.Entry {
	s := j.open()
	defer s.Close()
	entries, _ := Job{s, s.JobKey("job", "")}.entries(j.t.Context(), flightrecorder.Probe, r.process.ID)
	if len(entries) == 0 {
		return nil
	}
	return &entries[0]
}

func (j *testJob) count(kind store.Kind) int {
	job := j.stored()
	names, err := job.Store.Names(j.t.Context(), job.table(kind))
	require.NoError(j.t, err)
	return len(names)
}

func (j *testJob) listing() protocol.Listing {
	s := j.open()
	defer s.Close()
	l, err := Job{s, s.JobKey("job", "")}.listing(j.t.Context())
	require.NoError(j.t, err)
	return l
}

// awaitRounds waits for n more, after which whatever would have happened has.
func (j *testJob) awaitRounds(n uint64) {
	first := j.listing()
	eventually(j.t, "more rounds", func() bool { return j.listing().Result >= first.Lease+n })
}

// awaitPolls waits until each rank has read the messages again.
func (j *testJob) awaitPolls(ranks ...*rank) {
	for _, r := range ranks {
		for range 2 {
			serial := j.entry(r).Serial
			eventually(j.t, "another heartbeat", func() bool { return j.entry(r).Serial > serial })
		}
	}
}

func (r *rank) record() *snapshot.Snapshot { return r.recorder.file.Sibling(r.process) }

func stall(ranks ...*rank) {
	for _, r := range ranks {
		r.Stall(snapshot.AllReduce)
		r.Poke()
	}
}

func (r *rank) setPhase(phase *snapshot.Phase) {
	r.Change(func(s *snapshot.Snapshot) { s.Phase = phase })
	r.Poke()
}

// vanish stops a rank without a word, as a signal does.
func (r *rank) vanish() {
	r.left.Store(true)
	r.stop()
	r.tasks.Wait()
}

func (r *rank) kill(t *testing.T) {
	r.vanish()
	require.NoError(t, r.body.Process.Kill())
	require.Error(t, r.body.Wait())
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(ample); !holds(); time.Sleep(10 * time.Millisecond) {
		require.False(t, time.Now().After(deadline), "waited in vain for: %s", what)
	}
}

// requireVerdict waits until each rank's first verdict has come, and checks how it starts.
func requireVerdict(t *testing.T, start string, ranks ...*rank) {
	t.Helper()
	for _, r := range ranks {
		eventually(t, "a verdict", func() bool { return len(r.Heard().Verdicts) > 0 })
		verdict := r.Heard().Verdicts[0]
		require.True(t, strings.HasPrefix(verdict, start), verdict)
	}
}

func requireFailure(t *testing.T, reason string, ranks ...*rank) {
	t.Helper()
	for _, r := range ranks {
		eventually(t, "a failure", func() bool { return len(r.Heard().Failures) > 0 })
		require.Contains(t, r.Heard().Failures[0], reason)
	}
}

func requireSpared(t *testing.T, ranks ...*rank) {
	t.Helper()
	for _, r := range ranks {
		require.Empty(t, r.Heard().Failures)
	}
}

func requireUndisturbed(t *testing.T, ranks ...*rank) {
	t.Helper()
	requireSpared(t, ranks...)
	for _, r := range ranks {
		require.Empty(t, r.Heard().Verdicts)
	}
}

func contents(t *testing.T, dir string) (paths []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if path != dir {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}
