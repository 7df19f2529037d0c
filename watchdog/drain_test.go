package watchdog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/core"
)

func TestADrainWithNoTimeOnlyLooks(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		w, began := r.submit(r.group("tp")), time.Now()
		assertStatus(t, core.OutOfTime, r.drain(0), `all_reduce #1 in group "tp"`)
		assert.Equal(t, frontState{marksLent: 2}, r.front.state())
		w.finish()
		require.NoError(t, r.drain(0))
		assert.Equal(t, frontState{idle: true}, r.front.state())
		assert.Zero(t, time.Since(began))
	})
}

func TestADrainWaitsForEveryGroupAndContext(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		time.AfterFunc(time.Second, r.submitOn(0, r.group("tp"), 1).finish)
		time.AfterFunc(2*time.Second, r.submitOn(1, r.group("dp"), 1).finish)
		began := time.Now()
		require.NoError(t, r.drain(noLimit))
		assert.WithinDuration(t, began.Add(2*time.Second), time.Now(), time.Millisecond)
	})
}

func TestADrainEndsAtItsOwnLimitOrAtTheWorksDeadline(t *testing.T) {
	watch(t, core.Report, func(t *testing.T, r *rig) {
		r.submit(r.group("tp"))
		began := time.Now()
		assertStatus(t, core.OutOfTime, r.drain(time.Second), "after 1s", `group "tp"`)
		assert.Equal(t, time.Second, time.Since(began))
		assertStatus(t, core.Stalled, r.drain(noLimit), `group "tp"`)
		assert.WithinRange(t, time.Now(), began.Add(timeoutAfter), began.Add(timeoutAfter+slack))
	})
}

func TestADrainDoesNotReturnWhileTheProcessIsBeingEnded(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		r.job.onConsult.set(func() { time.Sleep(consultLimit) })
		group := r.group("tp")
		r.submit(group)
		drained := onThread(func() error { return r.drain(noLimit) })
		r.assertExitsIn(timeoutAfter)
		assert.Empty(t, drained)
		assert.NoError(t, r.Check(group))
	})
}

func TestABusySubmitterDoesNotStarveADrainInSlices(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		group := r.group("tp")
		first := r.submit(group)
		var ticket core.Ticket
		for range 3 {
			assertStatus(t, core.OutOfTime, r.Drain(&ticket, 10*time.Millisecond))
			r.submit(group)
		}
		first.finish()
		require.NoError(t, r.Drain(&ticket, 0))
		assert.Equal(t, 3, r.stats().PendingWork)
	})
}

func TestHooksRunAfterTheWorkWithTheTimeThatIsLeft(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		var limits []time.Duration
		slow := func(empty bool) GroupConfig {
			return GroupConfig{Drain: func(limit time.Duration) bool {
				limits = append(limits, limit.Round(time.Second/10))
				time.Sleep(time.Second)
				return empty
			}}
		}
		busy := r.register("busy", slow(false))
		time.AfterFunc(time.Second, r.submit(r.register("tp", slow(true))).finish)
		assertStatus(t, core.OutOfTime, r.drain(1500*time.Millisecond), `hook of group "busy"`)
		assert.Equal(t, []time.Duration{500 * time.Millisecond, 0}, limits)

		require.NoError(t, r.Unregister(busy))
		require.NoError(t, r.drain(-time.Second))
		assert.Equal(t, []time.Duration{-time.Second}, limits[2:])
	})
}

func TestAHookMayUnregisterGroups(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		var own, next core.GroupID
		own = r.register("own", GroupConfig{Drain: func(time.Duration) bool {
			return assert.NoError(t, r.Unregister(own)) && assert.NoError(t, r.Unregister(next))
		}})
		next = r.register("next", GroupConfig{Drain: func(time.Duration) bool { return assert.Fail(t, "ran after Unregister") }})
		require.NoError(t, <-onThread(func() error { return r.drain(noLimit) }))
		assert.Zero(t, r.stats())
	})
}

func TestUnregisterWaitsForAHookOnAnotherThread(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		group := r.register("tp", GroupConfig{Drain: func(time.Duration) bool { time.Sleep(2 * time.Second); return true }})
		drained := onThread(func() error { return r.drain(noLimit) })
		pass(time.Second)
		began := time.Now()
		require.NoError(t, r.Unregister(group))
		assert.Equal(t, time.Second, time.Since(began))
		require.NoError(t, <-drained)
		assertStatus(t, core.InvalidHandle, r.Unregister(group))
	})
}

func TestABlockedHookTimesOut(t *testing.T) {
	watch(t, core.Exit, func(_ *testing.T, r *rig) {
		r.register("tp", GroupConfig{Drain: func(time.Duration) bool { r.block(); return true }})
		onThread(func() error { return r.drain(noLimit) })
		r.assertExitsIn(timeoutAfter)
		r.assertSaidOnce(`timeout: host call "drain hook" in group "tp"`)
	})
}

func TestCapturingOverPendingWorkIsOnlyAdvisedAgainst(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		tp, dp := r.group("tp"), r.group("dp")
		w := r.submit(tp)
		assertStatus(t, core.OutOfTime, r.BeginCapture(1, "", 0, 0))
		assert.Equal(t, 1, r.stats().OpenCaptures)

		r.gpu.Capture(1, 1)
		begin := func(group core.GroupID) error {
			return r.BeginCaptured(Captured{Work: core.WorkID(r.serial.Inc()), Group: group, Stream: 1}, []core.Op{{}}, true)
		}
		assertStatus(t, core.PendingWork, begin(tp), `all_reduce #1 in group "tp"`)
		require.NoError(t, begin(dp))
		w.finish()
		require.NoError(t, begin(tp))

		assertStatus(t, core.Unavailable, r.EndCapture(1, NoContext, 1), "no CUDA context")
		assert.Zero(t, r.stats().OpenCaptures)
	})
}
