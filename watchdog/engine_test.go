package watchdog

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/job/cluster"
)

func TestStartReportsAJobThatCannotBeJoined(t *testing.T) {
	_, err := Start(Parts{Join: func(cluster.Local) (Peers, error) { return nil, errors.New("no such store") }})
	assertStatus(t, core.InvalidSetting, err, "no such store")
}

func TestManyThreadsAtOnceLoseNoWorkAndNoMark(t *testing.T) {
	const threadsEach, rounds, burst = 3, 40, 5
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		shared := r.group("shared")
		var threads sync.WaitGroup
		// Rounds start on the keeper's ticks, so that it runs alongside.
		repeat := func(round func(thread int)) {
			for thread := range threadsEach {
				threads.Go(func() {
					assert.NoError(t, <-onThread(func() error {
						for range rounds {
							round(thread)
							time.Sleep(activeTick - time.Duration(time.Now().UnixNano())%activeTick)
						}
						return nil
					}))
				})
			}
		}
		repeat(func(thread int) {
			for range burst {
				r.submitOn(thread%2, shared, uintptr(thread)).finish()
			}
		})
		repeat(func(int) { assert.NoError(t, r.drain(noLimit)) })
		repeat(func(int) {
			g, _ := r.graph(shared)
			g.Replay()
			g.Destroy()
		})
		repeat(func(thread int) {
			var gone atomic.Bool
			used := func() { assert.False(t, gone.Load(), "used after Unregister") }
			comm := &fakeComm{log: r.log}
			comm.onQuestion.set(used)
			group := r.register(fmt.Sprint("passing", thread), GroupConfig{Comm: comm, Drain: func(time.Duration) bool { used(); return true }})
			r.submit(group) // never finishes
			time.Sleep(activeTick)
			assertStatus(t, core.Success, r.Unregister(group))
			gone.Store(true)
			r.submit(group) // lost the race with Unregister
		})
		repeat(func(int) {
			assert.NotEmpty(t, r.local.Snapshot().Groups)
			assert.NoError(t, r.Check(0))
		})
		threads.Wait()

		require.NoError(t, r.drain(0))
		const replays = threadsEach * rounds
		assert.Equal(t, Stats{Stats: core.Stats{Groups: 1, Collectives: replays*burst + replays, Replays: replays}}, r.stats())
		assert.Equal(t, frontState{idle: true}, r.front.state())
		assert.Empty(t, r.log.with(""))
	})
}

func TestABurstLargerThanOneTakeIsTakenWhole(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		group := r.group("tp")
		for range 2 * len(r.records) {
			r.submit(group).finish()
		}
		require.NoError(t, r.drain(0))
		assert.EqualValues(t, 2*len(r.records), r.stats().Collectives)
	})
}

func TestSteadyWorkAllocatesNothing(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		group := r.register("tp", GroupConfig{Comm: &fakeComm{log: r.log}})
		g, _ := r.graph(group)
		const runs = 100
		last := r.submit(group)
		step := func() {
			g.Replay()
			last.finish()
			last = r.submit(group)
			pass(activeTick)
		}
		for range runs {
			step()
		}
		before, ticks := r.stats().Collectives, r.job.ticks.Load()
		assert.Zero(t, testing.AllocsPerRun(runs, step))
		assert.GreaterOrEqual(t, r.job.ticks.Load()-ticks, int64(runs))
		assert.GreaterOrEqual(t, r.stats().Collectives-before, uint64(2*runs))
	})
}

func TestUnwatchedWorkIsMentionedOnce(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		group := r.group("tp")
		r.Unwatched(group, "no event")
		r.Unwatched(group, "no event")
		pass(0)
		assert.Equal(t, []string{"collwatch [rank 3]: note: some work in group \"tp\" is not watched: no event\n"}, r.log.with(""))
	})
}
