package watchdog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/job/protocol"
)

func TestAStallWarnsOnceAndThenClears(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		w := r.submit(r.group("tp"))
		pass(warnAfter - time.Millisecond)
		assert.Empty(t, r.log.with(""))
		pass(slack)
		r.assertSaidOnce(`collwatch [rank 3]: warning: all_reduce #1 in group "tp"`)
		w.finish()
		r.assertLivesOn()
		r.assertSaidOnce("all clear: ")
		assert.Equal(t, []NoticeKind{NoticeWarning, NoticeAllClear}, r.noticeKinds())
		assert.Equal(t, Stats{Stats: core.Stats{Groups: 1, Collectives: 1}, Warnings: 1}, r.stats())
	})
}

func TestExitTellsThePeersAndReleasesNothing(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		r.submit(r.register("tp", GroupConfig{Comm: &fakeComm{log: r.log}}))
		r.assertExitsIn(timeoutAfter)
		assert.Equal(t, []string{"peers.Consult", "peers.End", "host.Exit"}, r.log.with("peers.", "host.", "comm."))
		said := r.log.with("timeout: all_reduce #1", "ending the process with code 75", "host.Exit")
		require.Len(t, said, 3)
		assert.Equal(t, "host.Exit", said[2])
	})
}

func TestAHangInAReplayEndsTheProcess(t *testing.T) {
	watch(t, core.Exit, func(_ *testing.T, r *rig) {
		g, kernel := r.graph(r.group("tp"))
		g.Replay()
		r.assertLivesOn()
		g.Replay(kernel)
		r.assertExitsIn(timeoutAfter)
		r.assertSaidOnce(`timeout: all_reduce #2 in group "tp", graph "decode", replay 2`)
	})
}

func TestReportKeepsWatching(t *testing.T) {
	watch(t, core.Report, func(t *testing.T, r *rig) {
		tp, dp := r.group("tp"), r.group("dp")
		for range 2 {
			w := r.submit(tp)
			r.assertLivesOn()
			assertStatus(t, core.Stalled, r.Check(tp), `group "tp"`)
			require.NoError(t, r.Check(dp))
			w.finish()
			pass(slack)
			require.NoError(t, r.Check(0))
		}
		once := []NoticeKind{NoticeWarning, NoticeFailure, NoticeAllClear}
		assert.Equal(t, append(once, once...), r.noticeKinds())
	})
}

func TestACheckAgreesWithTheNoticeOfAFailure(t *testing.T) {
	for name, c := range map[string]struct {
		action core.Action
		byPeer bool
		want   core.Status
	}{
		"report":         {core.Report, false, core.Stalled},
		"abort":          {core.Abort, false, core.GroupFailed},
		"abort, by peer": {core.Abort, true, core.GroupFailed},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, c.action, func(t *testing.T, r *rig) {
				r.job.onNews.set(func() { time.Sleep(time.Millisecond) })
				tp := r.register("tp", GroupConfig{Comm: &fakeComm{log: r.log}})
				if r.submit(tp); c.byPeer {
					r.local.Apply(protocol.Fail{Reason: "rank 1 has died"})
				}
				for notice := (Notice{}); notice.Kind != NoticeFailure; {
					var err error
					notice, err = r.WaitForNotice(notice.Serial, timeoutAfter)
					require.NoError(t, err)
				}
				assertStatus(t, c.want, r.Check(tp))
				pass(slack)
			})
		})
	}
}

func TestWorkThatFinishesWhileThePeersAreAskedIsSpared(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		w := r.submit(r.group("tp"))
		r.job.onConsult.set(func() { w.finish(); assert.NoError(t, r.drain(0)) })
		r.assertLivesOn()
		r.assertSaidOnce("peers.Consult")
		assert.Zero(t, r.stats().Failures)
	})
}

func TestADeadlineCanBePutOff(t *testing.T) {
	const extra = 30 * time.Second
	for name, putOff := range map[string]func(*rig, core.GroupID){
		"a hold": func(r *rig, _ core.GroupID) {
			r.local.Apply(protocol.Hold{Source: "operator", For: timeoutAfter + extra})
		},
		"a phase": func(r *rig, _ core.GroupID) { r.BeginPhase(1, "compiling", timeoutAfter+extra) },
		"a restart": func(r *rig, _ core.GroupID) {
			r.local.Apply(protocol.Hold{Source: "rank 1", For: extra + time.Second})
			time.AfterFunc(extra, func() { r.local.Apply(protocol.Restart{}) })
		},
		"the process": func(r *rig, _ core.GroupID) { assert.NoError(r.t, r.SetTimeout(0, timeoutAfter+extra)) },
		"the group":   func(r *rig, id core.GroupID) { assert.NoError(r.t, r.SetTimeout(id, timeoutAfter+extra)) },
		"a hold learnt at the last moment": func(r *rig, _ core.GroupID) {
			r.job.onConsult.set(func() { r.local.Apply(protocol.Hold{Source: "rank 1", For: extra}); r.job.onConsult.Store(nil) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			watch(t, core.Exit, func(_ *testing.T, r *rig) {
				group := r.group("tp")
				r.submit(group)
				putOff(r, group)
				r.assertExitsIn(timeoutAfter + extra)
				r.assertSaidOnce(": timeout: ")
			})
		})
	}
}

func TestAPhaseThatOverrunsIsMentionedAndEndsOnce(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		r.BeginPhase(1, "compiling", time.Second)
		r.assertLivesOn()
		r.assertSaidOnce(`note: phase "compiling" has overrun`)
		require.NoError(t, r.EndPhase(1))
		assertStatus(t, core.InvalidHandle, r.EndPhase(1))
	})
}

func TestStoppedTimeDoesNotCount(t *testing.T) {
	watch(t, core.Exit, func(_ *testing.T, r *rig) {
		r.submit(r.group("tp"))
		pass(time.Second)
		r.update(func(*core.Registry) { r.clock.Began = r.clock.Began.Add(-time.Hour) })
		r.assertExitsIn(timeoutAfter - time.Second - activeTick - 150*time.Millisecond)
	})
}

func TestAPeersFailureTakesTheActionAtOnce(t *testing.T) {
	watch(t, core.Exit, func(t *testing.T, r *rig) {
		r.local.Apply(protocol.Fail{Reason: "rank 1 has died"})
		pass(0)
		r.local.Apply(protocol.Fail{Reason: "rank 1 has died"})
		pass(time.Second)
		assert.Equal(t, []string{"peers.End", "host.Exit"}, r.log.with("peers.", "host."))
		r.assertSaidOnce("rank 1 has died")
	})
}
