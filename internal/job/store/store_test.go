package store_test

import (
	"bytes"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"
	"go.uber.org/goleak"

	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/testing/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var table = store.Table{Job: folder.JobKey("a job/../*", "1"), Kind: store.Ranks}

func open(t *testing.T, setting string, env ...string) store.Store {
	opener, err := store.Parse(setting, storetest.Env(env...))
	require.NoError(t, err)
	s := opener()
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

func TestConformance(t *testing.T) {
	for name, start := range map[string]func(*testing.T) store.Store{
		"directory": func(t *testing.T) store.Store { return open(t, t.TempDir()+"/not/there/yet") },
		"redis":     func(t *testing.T) store.Store { return open(t, storetest.StartRedis(t).URL()+"/2") },
		"TCPStore":  func(t *testing.T) store.Store { return open(t, storetest.StartTCPStore(t).URL()) },
		"redis with TLS and a password": func(t *testing.T) store.Store {
			server, ca := storetest.StartRedisTLS(t, "--requirepass", "p@ss/word")
			return open(t, "rediss://:p%40ss%2Fword@"+server.Address, "COLLWATCH_STORE_CA", ca)
		},
	} {
		for behaviour, check := range map[string]func(*testing.T, store.Store){
			"is empty at first":        checkEmpty,
			"gives back what was put":  checkRoundTrip,
			"keeps tables apart":       checkIsolation,
			"lets one rival create":    checkOneCreates,
			"never shows half a value": checkWholeValues,
			"stamps items":             checkClock,
		} {
			t.Run(name+" "+behaviour, func(t *testing.T) { check(t, start(t)) })
		}
	}
}

func checkEmpty(t *testing.T, s store.Store) {
	names, err := s.Names(t.Context(), table)
	require.NoError(t, err)
	assert.Empty(t, names)
	items, err := s.Read(t.Context(), table, "a")
	require.NoError(t, err)
	assert.Empty(t, items)
	many, err := s.Exceeds(t.Context(), table, 0)
	require.NoError(t, err)
	assert.False(t, many)
	require.NoError(t, s.Delete(t.Context(), table, "a"))
	require.NoError(t, s.Delete(t.Context(), table))
	jobs, err := s.Jobs(t.Context())
	require.NoError(t, err)
	assert.Empty(t, jobs)
}

func checkRoundTrip(t *testing.T, s store.Store) {
	binary := []byte("1 \x00\xff\r\n")
	require.NoError(t, s.Put(t.Context(), table, "a", []byte("replaced")))
	require.NoError(t, s.Put(t.Context(), table, "a", binary))
	require.NoError(t, s.Put(t.Context(), table, "b", nil))
	items, err := s.Read(t.Context(), table, "b", "missing", "a")
	require.NoError(t, err)
	require.Len(t, items, 2)
	assert.Empty(t, items[0].Value)
	assert.Equal(t, store.Item{Name: "a", Value: binary, Written: items[1].Written}, items[1])
	for n, want := range []bool{true, true, false} {
		many, err := s.Exceeds(t.Context(), table, n)
		require.NoError(t, err)
		assert.Equal(t, want, many, n)
	}
	require.NoError(t, s.Delete(t.Context(), table, "a", "b"))
	checkEmpty(t, s)
}

func checkIsolation(t *testing.T, s store.Store) {
	other := store.Table{Job: folder.JobKey("a job/../*", "2"), Kind: store.Ranks}
	for name, where := range map[string]store.Table{"a": table, "b": other, "c": {Job: table.Job, Kind: store.Messages}} {
		require.NoError(t, s.Put(t.Context(), where, name, nil))
	}
	require.NoError(t, s.Sweep(t.Context()))
	names, err := s.Names(t.Context(), table)
	require.NoError(t, err)
	assert.Equal(t, []string{"a"}, names)
	jobs, err := s.Jobs(t.Context())
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{table.Job, other.Job}, jobs)
}

func checkOneCreates(t *testing.T, s store.Store) {
	for round := range 20 {
		var winners atomic.Int32
		var winner atomic.String
		var rivals sync.WaitGroup
		for rival := range 8 {
			rivals.Go(func() {
				won, err := s.Create(t.Context(), table, fmt.Sprint(round), fmt.Append(nil, rival))
				if assert.NoError(t, err) && won {
					winners.Inc()
					winner.Store(fmt.Sprint(rival))
				}
			})
		}
		rivals.Wait()
		require.Equal(t, int32(1), winners.Load())
		items, err := s.Read(t.Context(), table, fmt.Sprint(round))
		require.NoError(t, err)
		require.Equal(t, winner.Load(), string(items[0].Value))
	}
}

func checkWholeValues(t *testing.T, s store.Store) {
	const size = 64 << 10
	put := func(fill byte) { assert.NoError(t, s.Put(t.Context(), table, "a", bytes.Repeat([]byte{fill}, size))) }
	put(0)
	var writer sync.WaitGroup
	defer writer.Wait()
	writer.Go(func() {
		for fill := range byte(100) {
			put(fill)
		}
	})
	for range 100 {
		items, err := s.Read(t.Context(), table, "a")
		require.NoError(t, err)
		require.Equal(t, size, bytes.Count(items[0].Value, items[0].Value[:1]))
		names, err := s.Names(t.Context(), table)
		require.NoError(t, err)
		require.Subset(t, []string{"a"}, names)
	}
}

func checkClock(t *testing.T, s store.Store) {
	require.NoError(t, s.Put(t.Context(), table, "a", nil))
	items, err := s.Read(t.Context(), table, "a")
	require.NoError(t, err)
	now, err := s.Now(t.Context(), table.Job)
	require.NoError(t, err)
	assert.WithinRange(t, items[0].Written, now.Add(-time.Minute), now)
}
