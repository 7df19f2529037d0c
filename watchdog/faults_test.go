package watchdog

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/testing/fakegpu"
)

// inFirstContext makes each driver call there run fault first.
func (r *rig) inFirstContext(fault func() error) {
	r.gpu.Intercept(func(_ string, context capture.Context) error {
		if context == contextAt(0) {
			return fault()
		}
		return nil
	})
}

func TestABlockedDriverHoldsUpNeitherDeadlinesNorOtherContexts(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		tp, dp := r.group("tp"), r.register("dp", GroupConfig{Context: 1})
		r.inFirstContext(func() error { r.block(); return nil })
		r.submit(tp)
		r.submitOn(1, dp, 1).finish()
		r.assertExitsIn(timeoutAfter + core.SilentDriverGrace)
		assert.Len(t, r.log.with("the CUDA driver is not answering"), 2)
		assert.EqualValues(t, 1, r.stats().Collectives)
	})
}

func TestBlockedOutputOrNCCLDoesNotHoldUpTheExit(t *testing.T) {
	watch(t, core.Exit, func(_ *testing.T, r *rig) {
		comm := &fakeComm{log: r.log}
		comm.onQuestion.set(r.block)
		r.front.onPrint.set(r.block)
		for range 2 * linesBuffered {
			r.Note("the store is unreachable")
		}
		r.submit(r.register("tp", GroupConfig{Comm: comm}))
		r.assertExitsIn(timeoutAfter)
	})
}

func TestStopLeavesABlockedDriverBehind(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		r.submit(r.group("tp"))
		r.inFirstContext(func() error { r.block(); return nil })
		began := time.Now()
		r.Stop(nil)
		assert.Less(t, time.Since(began), 2*stopLimit)
		r.assertSaidOnce("peers.Leave")
		r.assertLivesOn()
	})
}

func TestADeviceFaultFailsItsGroupsAndThenEndsTheProcess(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		tp, elsewhere := r.group("tp"), r.register("dp", GroupConfig{Context: 1})
		r.submit(tp)
		r.inFirstContext(func() error { return fakegpu.ErrIllegalAddress })
		assertStatus(t, core.GroupFailed, r.drain(noLimit), "CUDA_ERROR_ILLEGAL_ADDRESS")
		require.NoError(t, r.Check(elsewhere))
		assert.Equal(t, []core.GroupID{tp}, r.front.state().refused)
		r.assertExitsIn(faultGrace)
		r.assertSaidOnce("device fault: a kernel failed on GPU 0")
	})
}

func TestADeviceFaultThatStrandsNoWorkIsOnlyReported(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		group := r.group("tp")
		r.gpu.Refuse("Passed", fakegpu.ErrIllegalAddress)
		r.assertLivesOn()
		r.assertSaidOnce("device fault: ")
		assertStatus(t, core.GroupFailed, r.Check(group))
	})
}

func TestADestroyedContextTakesItsWorkWithIt(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		group := r.group("tp")
		g, kernel := r.graph(group)
		g.Replay(kernel)
		r.submit(group)
		r.inFirstContext(func() error { return fakegpu.ErrContextDestroyed })
		r.assertLivesOn()
		require.NoError(t, r.drain(0))
		assert.Empty(t, r.log.with(""))
		assert.Equal(t, frontState{idle: true}, r.front.state())
	})
}

func TestAnUnknownDriverErrorIsSaidOnceAndEndsNothing(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		group := r.group("tp")
		r.submit(group)
		r.gpu.Refuse("Passed", fakegpu.ErrInvalidValue)
		require.NoError(t, r.drain(noLimit))
		r.submit(group)
		r.assertLivesOn()
		r.assertSaidOnce("its groups are no longer watched")
		assert.Contains(t, local{e: r.Engine}.Snapshot().Groups[0].Unwatched, "cannot be polled")
	})
}

func TestAnNCCLErrorFailsItsGroupAndThenEndsTheProcess(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		comm := &fakeComm{log: r.log}
		comm.err.Store(errors.New("remote process exited"))
		tp, idle := r.register("tp", GroupConfig{Comm: comm}), r.register("idle", GroupConfig{Comm: comm})
		nonBlocking := r.register("non-blocking", GroupConfig{Comm: comm, NonBlocking: true})
		r.submit(tp)
		r.submit(nonBlocking)
		assertStatus(t, core.GroupFailed, r.drain(noLimit), "remote process exited")
		require.NoError(t, r.Check(idle))
		assert.Equal(t, []core.GroupID{tp}, r.front.state().refused)
		r.assertExitsIn(faultGrace - time.Millisecond)
		r.assertSaidOnce(`NCCL error: the communicator of group "tp" reports: remote process exited`)
	})
}

func TestAnOwnerThatRecoversFromAnNCCLErrorLivesOn(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		comm := &fakeComm{log: r.log}
		comm.err.Store(errors.New("remote process exited"))
		tp := r.register("tp", GroupConfig{Comm: comm})
		r.submit(tp)
		assertStatus(t, core.GroupFailed, r.drain(noLimit), "remote process exited")
		require.NoError(t, r.Unregister(tp))
		r.assertLivesOn()
	})
}

func TestAPanicTurnsWatchingOffOnce(t *testing.T) {
	broken := func() { panic("broken") }
	for name, provoke := range map[string]func(*rig){
		"in a poller":    func(r *rig) { r.inFirstContext(func() error { panic("broken") }) },
		"in the keeper":  func(r *rig) { r.job.onConsult.set(broken) },
		"under the lock": func(r *rig) { r.front.onTake.set(func() { r.front.onTake.Store(nil); broken() }) },
		"in two tasks":   func(r *rig) { r.local.Go(broken); r.local.Go(broken) },
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, core.Exit, func(t *testing.T, r *rig) {
				r.submit(r.group("tp"))
				provoke(r)
				pass(2 * timeoutAfter)
				assert.Equal(t, []string{"host.TurnOff", "peers.TurnOff"}, r.log.with("host.TurnOff", "peers.TurnOff", "host.Exit"))
				r.assertSaidOnce("watching is off after an internal error: broken")
				_, err := r.WaitForNotice(noticeSerial.Load(), noLimit)
				assertStatus(t, core.NotInitialized, err)
			})
		})
	}
}

func TestAPanicFreesADrain(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		r.submit(r.group("tp"))
		time.AfterFunc(time.Second, func() { r.Panicked("broken") })
		assert.NoError(t, r.drain(noLimit))
	})
}
