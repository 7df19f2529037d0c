package store_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/testing/storetest"
)

const grace = 4 * time.Second

// fickle is a directory whose writes first call before.
type fickle struct {
	store.Store
	before atomic.Pointer[func() error]
}

func (s *fickle) Put(ctx context.Context, table store.Table, name string, value []byte) error {
	if before := s.before.Load(); before != nil {
		if err := (*before)(); err != nil {
			return err
		}
	}
	return s.Store.Put(ctx, table, name, value)
}

type pair struct {
	*store.Fallback
	first, second *fickle
	notes         []string
	// hosts is how many must show in the first.
	hosts int
}

func newPair(t *testing.T, hosts int) *pair {
	open := func() *fickle {
		opener, err := store.Parse(t.TempDir(), storetest.Env())
		require.NoError(t, err)
		return &fickle{Store: opener()}
	}
	p := &pair{first: open(), second: open(), hosts: hosts}
	p.Fallback = store.NewFallback(store.FallbackConfig{
		Job: "job", Host: "here", Limit: func() time.Duration { return time.Second }, Go: func(task func()) { go task() },
		Note: func(message string) { p.notes = append(p.notes, message) },
	}, store.Candidate{Store: p.first, Hosts: func() int { return p.hosts }}, store.Candidate{Store: p.second})
	return p
}

func (p *pair) write(t *testing.T) error {
	return p.Put(t.Context(), store.Table{Kind: store.Ranks}, "me", nil)
}

func TestTheNextStoreIsUsedOnlyWhileTheFirstFails(t *testing.T) {
	p := newPair(t, 0)
	for range 2 {
		p.first.before.Store(new(func() error { return errors.New("refused") }))
		require.Error(t, p.write(t))
		require.NoError(t, p.write(t))
		assert.Nil(t, p.Reconsider(t.Context(), time.Second, grace))
		assert.Equal(t, p.second.String(), p.String())

		p.first.before.Store(nil)
		assert.Equal(t, p.second.String(), p.Reconsider(t.Context(), time.Minute, grace).String())
		assert.Equal(t, p.first.String(), p.String())
		assert.Empty(t, p.Abandoned())
	}
	require.Len(t, p.notes, 2, "a store that comes and goes is spoken of once")
	assert.Contains(t, p.notes[0], "cannot use the store at "+p.first.String()+": refused")
	assert.Contains(t, p.notes[1], "works again")
}

func TestAStoreThatHangsIsAskedNothingMoreUntilItAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, stuck, asked := newPair(t, 0), make(chan struct{}), atomic.Int32{}
		p.first.before.Store(new(func() error { asked.Inc(); <-stuck; return nil }))
		require.ErrorContains(t, p.write(t), "it has not answered for 1s")
		assert.Nil(t, p.Reconsider(t.Context(), time.Minute, grace))
		assert.EqualValues(t, 1, asked.Load())

		close(stuck)
		synctest.Wait()
		p.Reconsider(t.Context(), time.Minute, grace)
		assert.Equal(t, p.first.String(), p.String())
	})
}

func TestAnUnprovenStoreIsLeftWhileNoOtherHostShowsInIt(t *testing.T) {
	p := newPair(t, 2)
	require.NoError(t, p.write(t))
	assert.Nil(t, p.Reconsider(t.Context(), grace/2, grace))
	home := p.Reconsider(t.Context(), grace, grace)
	assert.Equal(t, p.first.String(), home.String())
	assert.Equal(t, p.second.String(), p.String())

	require.NoError(t, home.Put(t.Context(), store.Table{Job: home.Key, Kind: store.Hosts}, "there", nil))
	p.Reconsider(t.Context(), 2*grace, grace)
	assert.Equal(t, p.first.String(), p.String())
	assert.False(t, p.Current().Unproven)
	assert.Empty(t, p.notes)
}

func TestAStoreInUseIsLeftOnceMoreHostsMustShow(t *testing.T) {
	p := newPair(t, 1)
	require.NoError(t, p.write(t))
	assert.Nil(t, p.Reconsider(t.Context(), grace, grace))
	assert.False(t, p.Current().Unproven)

	p.hosts = 2
	assert.Equal(t, p.first.String(), p.Reconsider(t.Context(), 2*grace, grace).String())
	assert.Equal(t, p.second.String(), p.String())
}
