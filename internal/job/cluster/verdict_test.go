package cluster

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/process/impatient"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func TestEveryRankPrintsTheVerdictOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("tp", here, elsewhere, here)
		stall(ranks[0], ranks[1])
		requireVerdict(t, `absent: rank 2 never issued all_reduce #4 in group "tp"`, ranks...)
		job.awaitRounds(4)
		for _, r := range ranks {
			assert.Len(t, r.Heard().Verdicts, 1)
		}
		requireSpared(t, ranks...)
		assert.LessOrEqual(t, job.count(store.Messages), 7, "old leases and results are removed")
	})
}

func TestASecondStallGetsAVerdictOfItsOwn(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("tp", here, here)
		stall(ranks[0])
		requireVerdict(t, "absent: rank 1", ranks...)
		eventually(t, "the finding is known", func() bool { return job.entry(ranks[1]).Header.Key != "" })
		for _, r := range ranks {
			r.Finish()
			r.Poke()
		}
		eventually(t, "the finding is withdrawn", func() bool { return job.entry(ranks[1]).Header.Key == "" })
		stall(ranks[0])
		eventually(t, "a second verdict", func() bool { return len(ranks[1].Heard().Verdicts) == 2 })
		assert.Contains(t, ranks[1].Heard().Verdicts[1], "all_reduce #5")
	})
}

func TestADeadNeighbourIsProvenBeforeWarn(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		job.patience = time.Minute
		ranks := job.launch("tp", here, withBody, elsewhere)
		for _, r := range ranks {
			r.Finish()
		}
		eventually(t, "the record is ahead of the store", func() bool { return ranks[1].record().Groups[0].Finished == 4 })
		ranks[1].kill(t)
		ranks[0].Issue(snapshot.AllReduce, 0)
		ranks[2].Issue(snapshot.AllReduce, 0)

		requireVerdict(t, "dead: rank 1", ranks[0], ranks[2])
		requireFailure(t, "the wait cannot end: rank 1", ranks[0], ranks[2])
		assert.Equal(t, uint64(4), job.entry(ranks[1]).Groups[0].Finished)
	})
}

func TestADeathThatIsReadLateIsStillReported(t *testing.T) {
	job := newJob(t, t.TempDir())
	ranks := job.launch("tp", here, withBody)
	ranks[0].vanish()
	ranks[1].kill(t)
	slowly := func(task func()) { time.AfterFunc(2*readLimit, task) }
	n := &neighbours{file: ranks[0].recorder.file, disk: impatient.Caller{Go: slowly}}
	require.Empty(t, n.Departed())
	eventually(t, "the death", func() bool { return len(n.Departed()) == 1 })
}

func TestAStoppedOrSilentRankIsNamedButNotProvenDead(t *testing.T) {
	for name, where := range map[string]place{"stopped": withBody, "silent": elsewhere} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, job *testJob) {
				ranks := job.launch("tp", here, where)
				if ranks[1].vanish(); name == "stopped" {
					require.NoError(t, ranks[1].body.Process.Signal(syscall.SIGSTOP))
				}
				stall(ranks[0])
				requireVerdict(t, "silent: rank 1", ranks[0])
				job.awaitRounds(3)
				requireSpared(t, ranks[0])
			})
		})
	}
}

func TestAProvenCycleFailsItsRanksBeforeTheTimeout(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("a", here, elsewhere)
		for i, r := range ranks {
			r.Change(func(s *snapshot.Snapshot) {
				s.Stall = &snapshot.Stall{Group: s.Groups[0].ID, AgeMs: 1000}
				s.Groups[0].Pending = []snapshot.Work{
					{State: snapshot.Started, Ops: []snapshot.Op{{Kind: snapshot.Send, Seq: 1, Peer: 1 - i}}, AgeMs: 1000},
					{State: snapshot.Queued, Ops: []snapshot.Op{{Kind: snapshot.Recv, Seq: 1, Peer: 1 - i}}},
				}
			})
			r.Poke()
		}
		requireFailure(t, "the wait cannot end", ranks...)
		job.awaitRounds(2)
		for _, r := range ranks {
			heard := r.Heard()
			assert.Contains(t, heard.Verdicts[len(heard.Verdicts)-1], "cycle: ")
			assert.Len(t, heard.Failures, 1, "a rank that only reports is not failed again")
		}
	})
}

func TestACallAfterThePeersHaveExitedFailsAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		job.patience = time.Minute
		ranks := job.launch("world", here, elsewhere, elsewhere)
		ranks[1].Leave(new(0), ample)
		ranks[2].Leave(new(0), ample)
		ranks[0].Issue(snapshot.Barrier, 0)
		requireVerdict(t, "extra_call: rank 0", ranks[0])
		requireFailure(t, "the wait cannot end", ranks[0])
	})
}

func TestAPeerThatOnlyShutWatchingDownDoomsNobody(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("world", here, here)
		ranks[1].Change(func(s *snapshot.Snapshot) { s.Groups[0].Left = true })
		ranks[1].Leave(nil, ample)
		ranks[0].Issue(snapshot.Barrier, 2*time.Second)
		job.awaitRounds(3)
		requireUndisturbed(t, ranks[0])
	})
}

func TestAPeerInItsExitHandlersDoomsNobodyUntilItIsGone(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("world", here, withBody)
		ranks[1].Leave(new(0), ample)
		ranks[0].Issue(snapshot.Barrier, 2*time.Second)
		job.awaitRounds(3)
		requireUndisturbed(t, ranks[0])
		require.NoError(t, ranks[1].body.Process.Kill())
		requireFailure(t, "the wait cannot end", ranks[0])
	})
}

func TestAFaultEndsEveryRankWithItsVerdict(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		job.patience = time.Minute
		ranks := job.launch("tp", elsewhere, here, elsewhere)
		ranks[1].Change(func(s *snapshot.Snapshot) {
			s.Faults = []snapshot.Fault{{Kind: snapshot.DeviceFault, Device: 1, Message: "an illegal memory access"}}
		})
		ranks[1].Poke()
		eventually(t, "a consultation that is in time", func() bool {
			ranks[1].Consult(150 * time.Millisecond)
			return len(ranks[1].Heard().Verdicts) > 0
		})
		ranks[1].End(protocol.Fail{Reason: "device fault"}, ample)
		requireVerdict(t, "device_fault: rank 1", ranks...)
		requireFailure(t, "has failed", ranks[0], ranks[2])
	})
}

func TestConsultGivesAVerdictWithoutAWarningBeforeIt(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("tp", here, here)
		ranks[0].Stall(snapshot.AllReduce)
		ranks[0].Consult(ample)
		require.Len(t, ranks[0].Heard().Verdicts, 1)
		requireVerdict(t, "absent: rank 1", ranks...)
	})
}

func TestAnotherRankTakesOverFromAHolderThatHasVanished(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("tp", here, elsewhere)
		ranks[1].vanish()
		won, err := job.stored().post(t.Context(), store.Messages, "lease-1", protocol.Lease{Holder: ranks[1].process, Token: "lost"})
		require.NoError(t, err)
		require.True(t, won)
		stall(ranks[0])
		requireVerdict(t, "silent: rank 1", ranks[0])
	})
}

func TestAShorterPatienceSpeedsTheRanksUp(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		job.patience = time.Hour
		r := job.launch("tp", here)[0]
		assert.Equal(t, int64(10_000), job.entry(r).IntervalMs)
		r.SetPatience(time.Second)
		eventually(t, "the new interval", func() bool { return job.entry(r).IntervalMs == 250 })
	})
}

func TestAJobWhoseResultIsShardedEndsTogether(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		job.patience = 20 * time.Second
		ranks := job.launch("dp", slices.Repeat([]place{elsewhere}, 66)...)
		for _, r := range ranks[1:] {
			r.Issue(snapshot.AllReduce, job.patience)
		}
		stall(ranks[1])
		requireVerdict(t, "absent: rank 0", ranks...)
		assert.Positive(t, job.count(store.Shards))
		ranks[1].End(timeout, ample)
		requireFailure(t, "has failed", slices.Delete(slices.Clone(ranks), 1, 2)...)
	})
}
