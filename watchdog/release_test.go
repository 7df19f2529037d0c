package watchdog

import (
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/job/protocol"
)

func TestAbortFailsEveryGroupBeforeItRunsAHook(t *testing.T) {
	watch(t, core.Abort, func(t *testing.T, r *rig) {
		idle := r.group("idle")
		stuck := make(chan work, 1)
		tp := r.register("tp", GroupConfig{Context: 1, Comm: &fakeComm{log: r.log}, Release: func() {
			r.log.add("hook")
			assertStatus(t, core.GroupFailed, r.Check(idle), "aborted: ")
			assert.Equal(t, contextAt(1), r.gpu.Current())
			(<-stuck).finish()
		}})
		stuck <- r.submitOn(1, tp, 1)
		assertStatus(t, core.GroupFailed, r.drainUntilFailed(tp))
		r.assertLivesOn()
		assert.Equal(t, []string{"peers.Consult", "peers.Failed", "hook"}, r.log.with("peers.", "hook", "comm."))
		assert.Equal(t, frontState{refused: []core.GroupID{idle, tp}, idle: true}, r.front.state())
		assert.Equal(t, []NoticeKind{NoticeWarning, NoticeFailure}, r.noticeKinds())
	})
}

// drainUntilFailed does as a program must under abort: it waits, and then checks.
func (r *rig) drainUntilFailed(group core.GroupID) error {
	if err := r.drain(noLimit); err != nil {
		return err
	}
	return r.Check(group)
}

func TestAbortReleasesACommunicator(t *testing.T) {
	for name, c := range map[string]struct {
		cannotRevoke, blocks bool
		call                 string
		unregister           core.Status
	}{
		"by revoking it":       {call: "comm.Revoke", unregister: core.Success},
		"by freeing it":        {cannotRevoke: true, call: "comm.Abort", unregister: core.CommTaken},
		"and NCCL never stops": {blocks: true, call: "comm.Revoke", unregister: core.CommTaken},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, core.Abort, func(t *testing.T, r *rig) {
				comm := &fakeComm{log: r.log, cannotRevoke: c.cannotRevoke}
				group := r.register("tp", GroupConfig{Comm: comm})
				w := r.submit(group)
				comm.onRelease.set(func() {
					comm.onQuestion.set(func() { t.Error("a released communicator was asked for errors") })
					time.Sleep(time.Second)
					if w.finish(); c.blocks {
						r.block()
					}
				})
				r.assertLivesOn()
				assert.Equal(t, []string{c.call}, r.log.with("comm."))
				assertStatus(t, c.unregister, r.Unregister(group))
			})
		})
	}
}

func TestAbortAsksAnOwnerToRelease(t *testing.T) {
	watch(t, core.Abort, func(t *testing.T, r *rig) {
		group := r.register("tp", GroupConfig{ReleaseOnNotice: true, Comm: &fakeComm{log: r.log}})
		w := r.submit(group)
		var notice Notice
		for notice.Kind != NoticeRelease {
			var err error
			notice, err = r.WaitForNotice(notice.Serial, timeoutAfter)
			require.NoError(t, err)
		}
		assert.Equal(t, group, notice.Group)
		w.finish()
		r.assertLivesOn()
		assert.Empty(t, r.log.with("comm."))
	})
}

func TestAbortReleasesAllGroupsAtOnce(t *testing.T) {
	watch(t, core.Abort, func(_ *testing.T, r *rig) {
		var all sync.WaitGroup
		for _, name := range []string{"tp", "dp", "pp"} {
			all.Add(1)
			comm := &fakeComm{log: r.log}
			w := r.submit(r.register(name, GroupConfig{Comm: comm}))
			comm.onRelease.set(func() { all.Done(); all.Wait(); w.finish() })
		}
		r.assertLivesOn()
		r.assertSaidOnce("failing and releasing every group")
	})
}

func TestAbortExitsWhenNothingCanReleaseTheWork(t *testing.T) {
	for name, hang := range map[string]func(*rig){
		"a group with no hook": func(r *rig) {
			r.register("other", GroupConfig{Comm: &fakeComm{log: r.log}})
			r.submit(r.group("tp"))
		},
		"a host call of no group": func(r *rig) {
			r.register("other", GroupConfig{Comm: &fakeComm{log: r.log}})
			assert.NoError(r.t, r.BeginHostCall(1, 0, "ncclCommInitRank"))
		},
		"an unowned group": func(r *rig) {
			r.register("other", GroupConfig{ReleaseOnNotice: true})
			r.submit(r.register("tp", GroupConfig{Unowned: true}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, core.Abort, func(t *testing.T, r *rig) {
				hang(r)
				r.assertExitsIn(timeoutAfter)
				r.assertSaidOnce("no hook or communicator can release this work")
				assert.Empty(t, r.log.with("comm."))
			})
		})
	}
}

func TestAbortExitsWhenTheGraceRunsOut(t *testing.T) {
	for name, hang := range map[string]func(*rig){
		"a hook that blocks": func(r *rig) { r.submit(r.register("tp", GroupConfig{Release: r.block})) },
		"an owner that does not listen": func(r *rig) {
			r.register("torch", GroupConfig{ReleaseOnNotice: true, ReleasesUnowned: true})
			r.submit(r.register("tp", GroupConfig{Unowned: true}))
		},
		"a replay": func(r *rig) {
			g, kernel := r.graph(r.register("tp", GroupConfig{Release: func() {}}))
			g.Replay(kernel)
		},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, core.Abort, func(_ *testing.T, r *rig) {
				hang(r)
				r.assertExitsIn(timeoutAfter + abortGrace)
				r.assertSaidOnce("COLLWATCH_ABORT_GRACE is 20s")
			})
		})
	}
}

func TestAbortExitsWhenAReleasedReplaySticksAgain(t *testing.T) {
	watch(t, core.Abort, func(t *testing.T, r *rig) {
		g, kernel := r.graph(r.register("tp", GroupConfig{Release: func() {}}))
		g.Replay(kernel)
		pass(timeoutAfter + slack)
		g.Replay()
		g.Replay(kernel) // the next launch was in the queue already
		pass(timeoutAfter + abortGrace + slack)
		assert.EqualValues(t, ExitCode, r.front.exitCode.Load())
	})
}

func TestAPeersFailureAbortsEachGroupOnce(t *testing.T) {
	watch(t, core.Abort, func(t *testing.T, r *rig) {
		for _, name := range []string{"first", "rebuilt"} {
			group := r.register(name, GroupConfig{Release: func() { r.log.add("released " + name) }})
			require.NoError(t, r.Check(group))
			for range 2 {
				r.local.Apply(protocol.Fail{Reason: "rank 1 has died"})
				pass(time.Second)
			}
			assertStatus(t, core.GroupFailed, r.Check(group), "rank 1 has died")
		}
		r.assertLivesOn()
		assert.Equal(t, []string{"released first", "released rebuilt"}, r.log.with("released "))
		assert.EqualValues(t, 2, r.stats().Failures)
	})
}

func TestACommunicatorIsNotGivenUpInMidQuestionNorAskedAfterwards(t *testing.T) {
	for name, giveUp := range map[string]func(*rig, core.GroupID){
		"by Unregister": func(r *rig, group core.GroupID) {
			assertStatus(r.t, core.Success, r.Unregister(group))
			r.log.add("unregistered")
		},
		"by abort": func(r *rig, _ core.GroupID) { r.local.Apply(protocol.Fail{Reason: "rank 1 has died"}) },
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, core.Abort, func(t *testing.T, r *rig) {
				asked, answer := make(chan core.GroupID, 2), make(chan struct{})
				var groups []core.GroupID
				for _, name := range []string{"tp", "dp"} {
					comm := &fakeComm{log: &journal{}}
					group := r.register(name, GroupConfig{Comm: comm})
					var inQuestion atomic.Bool
					comm.onQuestion.set(func() { inQuestion.Store(true); asked <- group; <-answer; inQuestion.Store(false) })
					comm.onRelease.set(func() { assert.False(t, inQuestion.Load(), "released in mid-question") })
					r.submit(group)
					groups = append(groups, group)
				}
				<-asked
				for _, group := range groups {
					go giveUp(r, group)
				}
				// The wait is on a mutex, which stops the bubble's clock, so this can only yield.
				for _, group := range groups {
					for r.Check(group) == nil {
						runtime.Gosched()
					}
				}
				for range 10000 {
					runtime.Gosched()
				}
				assert.Less(t, len(r.log.with("unregistered")), len(groups))
				close(answer)
				pass(time.Second)
				assert.Empty(t, asked)
			})
		})
	}
}
