package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/snapshot"
)

func TestARestartObeysNothingOfTheRunBefore(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		old := job.launch("tp", withBody, withBody)
		stall(old[0])
		requireVerdict(t, "absent: rank 1", old...)
		old[1].kill(t)
		old[0].End(timeout, ample)
		old[0].kill(t)

		ranks := job.launch("tp", here, here)
		job.awaitPolls(ranks...)
		requireUndisturbed(t, ranks...)
		stall(ranks[1])
		requireVerdict(t, "absent: rank 0", ranks...)
		job.awaitRounds(3)
		requireSpared(t, ranks...)
	})
}

func TestAnEarlierRunsRankIsNeverCalledDead(t *testing.T) {
	for name, overlaps := range map[string]bool{"died before the restart": false, "outlived the restart": true} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, job *testJob) {
				old := []*rank{job.bare(1, 2, withBody)}
				if overlaps {
					old = append(old, job.bare(0, 2, withBody))
				}
				job.register("tp", 2, old...)
				old[len(old)-1].kill(t)
				time.Sleep(50 * time.Millisecond)

				r := job.bare(0, 2, here)
				job.register("tp", 2, r)
				if overlaps {
					job.awaitPolls(old[0])
					old[0].kill(t)
				}
				stall(r)
				requireVerdict(t, "unknown: ", r)
				job.awaitRounds(4)
				assert.Len(t, r.Heard().Verdicts, 1)
				requireSpared(t, r)
			})
		})
	}
}

func TestTwoJobsWithOneNameAndTheSameGroupsStayApart(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		job.env = []string{"COLLWATCH_RUN_ID", "first"}
		ours := job.launch("world", here, here)
		job.env = []string{"COLLWATCH_RUN_ID", "second"}
		theirs := job.launch("world", here, here)
		stall(ours[0])
		requireVerdict(t, "absent: rank 1", ours...)
		assert.Contains(t, ours[0].Heard().Verdicts[0], "COLLWATCH_JOB")
		ours[0].End(timeout, ample)
		requireFailure(t, "has failed", ours[1])
		job.awaitPolls(theirs...)
		requireUndisturbed(t, theirs...)
	})
}

func TestJobsThatCannotBeToldApartOrderNobody(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ours, theirs := job.launch("world", here, elsewhere), job.launch("world", here, elsewhere)
		stall(ours[0])
		requireVerdict(t, "unknown: ", ours[0])
		ours[0].End(timeout, ample)
		job.awaitPolls(theirs...)
		requireUndisturbed(t, theirs...)
	})
}

func TestAPeerOnAnUnsharedStoreIsUnseen(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		r := job.bare(0, 2, here)
		job.register("tp", 2, r)
		stall(r)
		requireVerdict(t, "unknown: ", r)
		assert.Contains(t, r.Heard().Verdicts[0], "unseen:")
		job.awaitRounds(3)
		requireSpared(t, r)
	})
}

func TestAClockThatIsHoursOutChangesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		for _, skew := range []time.Duration{-5 * time.Hour, 5 * time.Hour} {
			ranks := job.launch(skew.String(), here, elsewhere)
			ranks[1].vanish()
			e := storedEntry{Snapshot: *job.entry(ranks[1]).Snapshot, Gone: true}
			e.MoveTo(e.TakenAt + skew.Milliseconds())
			require.NoError(t, job.stored().putEntry(t.Context(), e))
			ranks[0].Issue(snapshot.AllReduce, 0)
			stall(ranks[0])
			requireVerdict(t, "dead: rank 1", ranks[0])
			requireFailure(t, "the wait cannot end", ranks[0])
		}
	})
}

func TestGroupsThatShareANameDoNotSplitTheirJob(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks := job.launch("world", here, here, here, withBody)
		for _, r := range ranks {
			r.Change(func(s *snapshot.Snapshot) {
				s.Groups = append(s.Groups,
					snapshot.Group{ID: "self", Size: 1, GlobalRank: snapshot.Unknown, Device: snapshot.Unknown},
					snapshot.Group{ID: "pair", Size: 2, Rank: r.Rank() % 2, GlobalRank: snapshot.Unknown, Device: snapshot.Unknown})
			})
		}
		job.awaitPolls(ranks...)
		ranks[3].kill(t)
		stall(ranks[:3]...)
		requireVerdict(t, "dead: rank 3", ranks[:3]...)
	})
}
