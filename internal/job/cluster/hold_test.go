package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func (r *rank) heldFor() time.Duration {
	if holds := r.Heard().Holds; len(holds) > 0 {
		return holds[0].For
	}
	return 0
}

func TestPeersWaitOutAPhaseAndStartAfresh(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("dp", here, elsewhere)
		ranks[1].setPhase(&snapshot.Phase{Name: "checkpoint", BudgetMs: time.Hour.Milliseconds()})
		ranks[0].Stall(snapshot.AllReduce)
		ranks[0].Consult(ample)
		assert.InDelta(t, time.Hour+9*time.Minute, ranks[0].heldFor(), float64(time.Minute), "the budget, and a timeout")
		job.awaitRounds(2)
		eventually(t, "the record shows no stall", func() bool { return ranks[0].record().Stall == nil })

		ranks[1].setPhase(nil)
		eventually(t, "the hold is lifted", func() bool { return ranks[0].heldFor() == 0 })
		assert.Equal(t, 1, ranks[0].Heard().Restarts)
		job.awaitPolls(ranks...)
		requireUndisturbed(t, ranks...)
		assert.Empty(t, ranks[1].Heard().Holds)
	})
}

func TestAnOverrunNamesThePhaseAndGivesNoMoreTime(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("dp", here, elsewhere)
		ranks[1].setPhase(&snapshot.Phase{Name: "compiling", BudgetMs: time.Hour.Milliseconds()})
		stall(ranks[0])
		eventually(t, "a hold", func() bool { return ranks[0].heldFor() > 0 })
		ranks[1].setPhase(&snapshot.Phase{Name: "compiling", BudgetMs: 500})
		requireVerdict(t, "phase_overrun: rank 1", ranks...)
		assert.Contains(t, ranks[0].Heard().Verdicts[0], `"compiling"`)
		eventually(t, "the hold is lifted", func() bool { return ranks[0].heldFor() == 0 })
		assert.Zero(t, ranks[0].Heard().Restarts)
	})
}

func TestAPhaseBeforeTheFirstGroupIsWaitedFor(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		waiter, compiler := job.bare(0, 2, here), job.bare(1, 2, elsewhere)
		compiler.setPhase(&snapshot.Phase{Name: "compiling", BudgetMs: time.Hour.Milliseconds()})
		job.register("dp", 2, waiter)
		eventually(t, "the phase is in the store", func() bool { return job.entry(compiler) != nil })
		stall(waiter)
		eventually(t, "a hold", func() bool { return waiter.heldFor() > 0 })
		requireUndisturbed(t, waiter, compiler)
	})
}

func TestARankThatDiesInItsPhaseIsNotWaitedFor(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("dp", here, withBody)
		ranks[1].setPhase(&snapshot.Phase{Name: "checkpoint", BudgetMs: time.Hour.Milliseconds()})
		stall(ranks[0])
		eventually(t, "a hold", func() bool { return ranks[0].heldFor() > 0 })
		ranks[1].kill(t)
		requireFailure(t, "the wait cannot end", ranks[0])
		requireVerdict(t, "dead: rank 1", ranks[0])
	})
}

func TestAnExtensionHoldsThePresentRanksEvenAgainstProof(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("dp", here, withBody)
		extend := func(d time.Duration) {
			running, err := Running(t.Context(), job.store(), "")
			require.NoError(t, err)
			require.Len(t, running, 1)
			_, unconfirmed, err := running[0].Extend(t.Context(), d, ample)
			require.NoError(t, err)
			assert.Empty(t, unconfirmed)
		}
		extend(time.Hour)
		for _, r := range ranks {
			assert.Equal(t, []protocol.Hold{{Source: protocol.OperatorHold, For: time.Hour}}, r.Heard().Holds)
		}
		later := job.launch("other", here)[0]
		job.awaitPolls(later)
		assert.Empty(t, later.Heard().Holds)

		ranks[1].kill(t)
		stall(ranks[0])
		requireVerdict(t, "dead: rank 1", ranks[0])
		job.awaitRounds(5)
		requireSpared(t, ranks[0])
		extend(0)
		requireFailure(t, "the wait cannot end", ranks[0])
	})
}

func TestAnExtensionReachesARankThatReportsLaterButNoLaterRun(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		first := job.bare(0, 2, withBody)
		job.register("dp", 2, first)
		running, err := Running(t.Context(), job.store(), "")
		require.NoError(t, err)
		assert.Equal(t, 1, running[0].Unreported)
		_, _, err = running[0].Extend(t.Context(), time.Hour, ample)
		require.NoError(t, err)

		late := job.bare(1, 2, withBody)
		job.register("dp", 2, late)
		assert.InDelta(t, time.Hour, late.heldFor(), float64(time.Minute))

		first.kill(t)
		late.kill(t)
		for _, r := range job.launch("dp", here, here) {
			assert.Empty(t, r.Heard().Holds)
		}
	})
}
