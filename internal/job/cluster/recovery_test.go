package cluster

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func (r *rank) startOver() {
	r.Change(func(s *snapshot.Snapshot) { s.Groups, s.Stall = nil, nil })
	r.Register("new", r.Rank(), 2)
}

// stalledPair has rank 0 wait for rank 1 at the default pace, until both have the verdict.
func stalledPair(job *testJob) []*rank {
	job.patience = time.Minute
	ranks := job.launch("old", here, here)
	stall(ranks[0])
	requireVerdict(job.t, "absent: rank 1", ranks...)
	time.Sleep(time.Minute)
	return ranks
}

func TestAnOrderSparesThoseThatHaveStartedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ranks := stalledPair(newJob(t, t.TempDir()))
		for _, r := range ranks {
			r.Failed(protocol.Fail{Reason: "timeout"})
			synctest.Wait()
			r.startOver()
		}
		time.Sleep(time.Minute)
		requireSpared(t, ranks...)
	})
}

func TestAFailureThatIsToldAfterTheRecoveryOrdersOnlyThePeers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ranks := stalledPair(newJob(t, t.TempDir()))
		end := ranks[0].fail(timeout)
		ranks[0].startOver()
		ranks[0].tell(end, ample, nil)
		requireFailure(t, "has failed: timeout", ranks[1])
		ranks[1].Failed(protocol.Fail{Reason: "ordered"})
		ranks[1].startOver()
		time.Sleep(time.Minute)
		requireSpared(t, ranks[0])

		ranks[1].Failed(protocol.Fail{Reason: "again"})
		requireFailure(t, "the job has failed", ranks[0])
	})
}

// slowOrders holds back each listing that has an order in it.
type slowOrders struct {
	store.Store
	until <-chan struct{}
}

func (s slowOrders) Names(ctx context.Context, table store.Table) ([]string, error) {
	names, err := s.Store.Names(ctx, table)
	if len(protocol.NewListing(names).Orders) > 0 {
		<-s.until
	}
	return names, err
}

func TestAnOrderThatWasOnItsWaySparesOneThatHasStartedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		job, resume := newJob(t, t.TempDir()), make(chan struct{})
		job.wrap = func(s store.Store) store.Store { return slowOrders{s, resume} }
		ranks := stalledPair(job)
		ranks[0].Failed(protocol.Fail{Reason: "timeout"})
		time.Sleep(2 * time.Second)
		synctest.Wait()
		ranks[1].fail(protocol.Fail{Reason: "its own error"})
		ranks[1].startOver()
		close(resume)
		time.Sleep(time.Minute)
		requireSpared(t, ranks...)
	})
}

func TestAFailedProcessRunsAgainOnceItHasANewGroup(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("old", here, here)
		stall(ranks[0])
		requireVerdict(t, "absent: rank 1", ranks...)
		ranks[0].Failed(protocol.Fail{Reason: "timeout"})
		ranks[0].Finish()
		requireFailure(t, "has failed", ranks[1])
		ranks[1].Failed(protocol.Fail{Reason: "ordered"})
		job.awaitPolls(ranks...)
		assert.NotNil(t, ranks[0].record().Stall, "the release does not erase the evidence")

		for _, r := range ranks {
			r.startOver()
			eventually(t, "it runs again", func() bool { return job.entry(r).State == snapshot.Running })
		}
		job.awaitPolls(ranks...)
		assert.Len(t, ranks[1].Heard().Failures, 1)
		ranks[0].Failed(protocol.Fail{Reason: "again"})
		eventually(t, "a second order", func() bool { return len(ranks[1].Heard().Failures) == 2 })
	})
}

func TestAFailureJustAfterARecoveryIsNotTakenForTheOldOne(t *testing.T) {
	r := newJob(t, "off").bare(0, 2, here)
	r.Register("old", 0, 2)
	stall(r)
	r.Failed(protocol.Fail{Reason: "timeout"})
	r.startOver()
	require.Equal(t, snapshot.Running, r.take().State)

	r.Failed(protocol.Fail{Reason: "again"})
	assert.Equal(t, snapshot.Ended, r.take().State)
	assert.Equal(t, "new", r.take().Groups[0].Name)
}
