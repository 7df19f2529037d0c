package cluster

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func TestEndOrdersTheCulpritTooAndKeepsTheEvidence(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("tp", here, elsewhere)
		stall(ranks[0])
		requireVerdict(t, "absent: rank 1", ranks...)
		ranks[0].End(timeout, ample)
		requireFailure(t, "the job has failed", ranks[1])
		ranks[1].End(protocol.Fail{Reason: "ordered"}, ample)
		for _, r := range ranks {
			r.Leave(new(75), ample)
			assert.Equal(t, snapshot.Ended, r.record().State)
			assert.Equal(t, snapshot.Ended, job.entry(r).State)
			assert.Len(t, r.Heard().Verdicts, 1)
		}
		assert.NotEmpty(t, ranks[0].record().Groups[0].Pending)
		assert.Len(t, job.listing().Orders, 1, "a rank that was ordered gives no order")
	})
}

func TestTheEchoOfAPeersExitLeavesTheEvidenceAsItWas(t *testing.T) {
	for later, echo := range map[time.Duration]bool{time.Second: true, time.Minute: false} {
		synctest.Test(t, func(t *testing.T) {
			r := newJob(t, t.TempDir()).launch("tp", here, elsewhere)[0]
			stall(r)
			time.Sleep(time.Second)
			r.Finish()
			r.Change(func(s *snapshot.Snapshot) { s.Faults = []snapshot.Fault{{Kind: snapshot.NCCLError}} })
			time.Sleep(later)
			r.End(protocol.Fail{Reason: "ordered"}, ample)
			assert.Equal(t, echo, len(r.record().Groups[0].Pending) > 0)
			assert.Equal(t, echo, len(r.record().Faults) == 0)
		})
	}
}

func TestAnOrderArrivesWithinASecondAtTheDefaultPace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(t, t.TempDir())
		job.patience = time.Minute
		ranks := job.launch("tp", here, elsewhere)
		stall(ranks[0])
		time.Sleep(8 * time.Minute)
		ranks[0].End(timeout, 200*time.Millisecond)
		time.Sleep(time.Second)
		synctest.Wait()
		assert.Len(t, ranks[1].Heard().Failures, 1)
		assert.Len(t, ranks[1].Heard().Verdicts, 1)
		assert.Less(t, job.listing().Lease, uint64(30), "a lasting stall is looked at ever more rarely")
	})
}

func TestEndWithoutAVerdictOrdersOnlyThoseConnected(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ours, theirs := job.launch("ours", here, elsewhere), job.launch("theirs", here, elsewhere)
		ours[0].End(protocol.Fail{Reason: "NCCL error"}, ample)
		requireFailure(t, "has failed", ours[1])
		job.awaitPolls(theirs...)
		requireUndisturbed(t, theirs...)
	})
}

func TestAnOrderThatWasNeverPostedIsPassedOn(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("tp", elsewhere, here, elsewhere)
		ranks[0].vanish()
		ranks[0].freeze(snapshot.Ended, nil, "")
		require.NoError(t, job.stored().putEntry(t.Context(), storedEntry{Snapshot: *ranks[0].take()}))
		stall(ranks[1])
		requireFailure(t, "the job has failed", ranks[1], ranks[2])
	})
}

func TestTurnOffShowsWithoutAnotherSnapshot(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		r := job.launch("tp", here)[0]
		r.TurnOff("a panic")
		snapshots := r.Heard().Snapshots
		eventually(t, "the state is off", func() bool { return r.record().State == snapshot.Off && job.entry(r).State == snapshot.Off })
		r.Leave(new(0), ample)
		r.tasks.Wait() // TurnOff's last words are said in the background
		assert.Equal(t, "a panic", r.record().OffReason)
		assert.Len(t, r.record().Groups, 1)
		assert.Equal(t, snapshots, r.Heard().Snapshots)
	})
}

func TestACleanRunLeavesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("tp", here, here, elsewhere)
		ranks[0].Leave(new(0), ample)
		assert.Equal(t, snapshot.Exited, job.entry(ranks[0]).State, "its peers may still wait for it")
		assert.Equal(t, snapshot.Exited, ranks[0].record().State)

		done := make(chan struct{})
		go func() {
			defer close(done)
			ranks[1].Leave(nil, ample)
		}()
		ranks[2].Leave(new(0), ample)
		<-done
		assert.Empty(t, contents(t, job.records))
		for _, kind := range store.Kinds {
			assert.Zero(t, job.count(kind), kind)
		}
		jobs, err := job.store().Jobs(t.Context())
		require.NoError(t, err)
		assert.Empty(t, jobs)
	})
}

func TestAKilledRankKeepsItsRunAsEvidenceButNotTheNext(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		first := job.launch("tp", here, withBody)
		first[1].kill(t)
		first[0].Leave(new(1), ample)
		assert.NotNil(t, job.entry(first[0]))
		assert.NotNil(t, first[0].record())

		time.Sleep(50 * time.Millisecond)
		for _, r := range job.launch("tp", here, here) {
			r.Leave(new(0), ample)
			defer func() {
				assert.Nil(t, job.entry(r))
				assert.Nil(t, r.record())
			}()
		}
		assert.NotNil(t, job.entry(first[1]))
		assert.NotNil(t, first[1].record())
	})
}

func TestAnEarlyLeaverStaysForPeersThatHaveNotCome(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		early, late := job.bare(0, 2, elsewhere), job.bare(1, 2, here)
		job.register("tp", 2, early)
		early.Leave(new(0), ample)
		job.register("tp", 2, late)
		late.Issue(snapshot.Barrier, 0)
		requireFailure(t, "the wait cannot end", late)
	})
}

func TestAProcessWithNothingToWatchTouchesNothing(t *testing.T) {
	t.Parallel()
	job := newJob(t, t.TempDir())
	r := job.bare(0, 1, here)
	r.Poke()
	r.Consult(10 * time.Millisecond)
	assert.Empty(t, contents(t, job.records))
	r.Leave(new(0), ample)
	assert.Empty(t, contents(t, job.setting))
	assert.Empty(t, contents(t, job.records))
}

func TestTheVerdictOutlastsTheRanksThatWaited(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("tp", elsewhere, here)
		stall(ranks[0])
		requireVerdict(t, "absent: rank 1", ranks...)
		ranks[0].vanish()
		ranks[0].freeze(snapshot.Ended, nil, "")
		require.NoError(t, job.stored().putEntry(t.Context(), storedEntry{Snapshot: *ranks[0].take()}))
		require.NoError(t, client{Job: job.stored()}.depart(t.Context(), protocol.FailureKind))
		requireFailure(t, "the job has failed", ranks[1])
		assert.Contains(t, ranks[1].verdict().Text, "absent: rank 1")
	})
}
