package cluster

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/testing/clustertest"
	"github.com/collwatch/collwatch/internal/testing/storetest"
)

func requireNotes(t *testing.T, r *rank, parts ...string) {
	t.Helper()
	eventually(t, "a note", func() bool { return len(r.Heard().Notes) >= len(parts) })
	notes := r.Heard().Notes
	require.Len(t, notes, len(parts))
	for i, part := range parts {
		require.Contains(t, notes[i], part)
	}
}

func TestALostStoreIsNotedOnceAndUsedAgain(t *testing.T) {
	limitMemory := func(bytes string) func(*testing.T, *storetest.Redis) {
		return func(t *testing.T, server *storetest.Redis) {
			client := redis.NewClient(&redis.Options{Addr: server.Address})
			defer client.Close()
			require.NoError(t, client.ConfigSet(t.Context(), "maxmemory", bytes).Err())
		}
	}
	for name, steps := range map[string][2]func(*testing.T, *storetest.Redis){
		"killed": {func(_ *testing.T, s *storetest.Redis) { s.Stop() }, func(_ *testing.T, s *storetest.Redis) { s.Restart() }},
		"frozen": {func(_ *testing.T, s *storetest.Redis) { s.Freeze() }, func(_ *testing.T, s *storetest.Redis) { s.Thaw() }},
		"full":   {limitMemory("1"), limitMemory("0")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := storetest.StartRedis(t)
			ranks := newJob(t, server.URL()).launch("tp", here, here)
			steps[0](t, server)
			for _, r := range ranks {
				requireNotes(t, r, "cannot use the store at "+server.URL())
				r.Finish()
				eventually(t, "the record goes on", func() bool { return r.record().Groups[0].Finished == 4 })
			}
			steps[1](t, server)
			for _, r := range ranks {
				requireNotes(t, r, "cannot use", "works again")
			}
			stall(ranks[0])
			requireVerdict(t, "absent: rank 1", ranks...)
		})
	}
}

// watchedStore counts what a rank asks for, and hangs while stuck is open.
type watchedStore struct {
	store.Store
	stuck               chan struct{}
	lists, reads, wrote *atomic.Int64
}

func watch(job *testJob, stuck chan struct{}) *watchedStore {
	w := &watchedStore{nil, stuck, new(atomic.Int64), new(atomic.Int64), new(atomic.Int64)}
	job.wrap = func(s store.Store) store.Store { return watchedStore{s, w.stuck, w.lists, w.reads, w.wrote} }
	return w
}

func (w watchedStore) Names(ctx context.Context, table store.Table) ([]string, error) {
	<-w.stuck
	names, err := w.Store.Names(ctx, table)
	w.lists.Inc()
	w.reads.Add(int64(len(names)))
	return names, err
}

func (w watchedStore) Read(ctx context.Context, table store.Table, names ...string) ([]store.Item, error) {
	w.reads.Add(int64(len(names)))
	return w.Store.Read(ctx, table, names...)
}

func (w watchedStore) Put(ctx context.Context, table store.Table, name string, value []byte) error {
	<-w.stuck
	w.wrote.Inc()
	return w.Store.Put(ctx, table, name, value)
}

func TestAStoreThatHangsForEverDelaysNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job, stuck := newJob(t, t.TempDir()), make(chan struct{})
		watch(job, stuck)
		defer close(stuck)
		r := job.bare(0, 2, here)
		r.Register("tp", 0, 2)
		stall(r)
		requireNotes(t, r, "it has not answered for 2s")

		began := time.Now()
		r.Consult(150 * time.Millisecond)
		r.End(timeout, 400*time.Millisecond)
		assert.LessOrEqual(t, time.Since(began), 550*time.Millisecond)
		assert.Equal(t, snapshot.Ended, r.record().State)
	})
}

func TestAHealthyRankCostsTheSameWhateverItsJobAndItsPhases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job, open := newJob(t, t.TempDir()), make(chan struct{})
		job.patience = time.Minute
		close(open)
		job.launch("dp", slices.Repeat([]place{elsewhere}, 8)...)
		cost := watch(job, open)
		r := job.bare(8, 9, here)
		job.register("dp", 9, r)
		lists, wrote := cost.lists.Load(), cost.wrote.Load()
		time.Sleep(time.Minute)
		assert.InDelta(t, 60, cost.lists.Load()-lists, 1)
		assert.InDelta(t, 6, cost.wrote.Load()-wrote, 1)

		wrote = cost.wrote.Load()
		for i := range int64(10_000) {
			r.setPhase(&snapshot.Phase{Name: "step", BudgetMs: 1000 + i})
			time.Sleep(time.Millisecond)
		}
		assert.LessOrEqual(t, cost.wrote.Load()-wrote, int64(12))
		assert.Zero(t, cost.reads.Load())
	})
}

func TestTheRecordKeepsUpWithTheStoreOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newJob(t, "off").bare(0, 2, here)
		r.Register("tp", 0, 2)
		r.Poke()
		for finished := uint64(4); finished < 20; finished++ {
			r.Finish()
			time.Sleep(recordEvery + pokeGap)
			synctest.Wait()
			require.Equal(t, finished, r.record().Groups[0].Finished)
			time.Sleep(time.Duration(finished) * time.Second)
		}
		r.End(timeout, time.Second)
		assert.Equal(t, snapshot.Ended, r.record().State)
	})
}

func TestADozingRecorderWakesAtTheWatchdogsTick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(t, "off")
		job.patience = time.Minute
		r := job.bare(0, 2, here)
		r.Register("tp", 0, 2)
		r.Poke()
		r.Tick(r.Revision())
		time.Sleep(3 * time.Second)
		require.True(t, r.recorder.dozing.Load())
		r.Finish()
		r.Tick(r.Revision())
		time.Sleep(pokeGap)
		synctest.Wait()
		assert.Equal(t, uint64(4), r.record().Groups[0].Finished)
	})
}

func TestARecordThatCannotBeWrittenIsNotedOnce(t *testing.T) {
	t.Parallel()
	job := newJob(t, t.TempDir())
	job.records = filepath.Join(job.records, "file")
	require.NoError(t, os.WriteFile(job.records, nil, 0o600))
	r := job.bare(0, 1, here)
	r.Register("tp", 0, 1)
	r.Poke()
	eventually(t, "the store works regardless", func() bool { return job.entry(r) != nil })
	job.awaitPolls(r)
	requireNotes(t, r, "cannot write the flight record")
}

func TestRubbishInTheStoreIsPassedOver(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		stored := job.stored()
		for kind, names := range map[store.Kind][]string{
			store.Ranks:    {"x.collwatch", "notes"},
			store.Messages: {"lease-7", "result-7", "order-x", "extend-1", "departure-x", "call-3", "lease-99999999999999999999999"},
		} {
			for _, name := range names {
				require.NoError(t, stored.Store.Put(t.Context(), stored.table(kind), name, []byte(`{"to": 3`)))
			}
		}
		ranks := job.launch("tp", here, here)
		stall(ranks[0])
		requireVerdict(t, "absent: rank 1", ranks...)
		requireSpared(t, ranks...)
	})
}

func TestJoinNamesTheSettingThatItCannotRead(t *testing.T) {
	_, err := Join(Config{Store: "redis://:hunter2@[host", Getenv: storetest.Env()}, clustertest.New(quick))
	require.ErrorContains(t, err, "COLLWATCH_STORE")
	assert.NotContains(t, err.Error(), "hunter2")
	_, err = Join(Config{Store: "off", Getenv: storetest.Env("COLLWATCH_RANK", "first")}, clustertest.New(quick))
	require.ErrorContains(t, err, "COLLWATCH_RANK")
}
