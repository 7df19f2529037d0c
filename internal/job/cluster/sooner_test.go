package cluster

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// atTheDefaults has three ranks, of which the first two have just begun an all-reduce.
func atTheDefaults(t *testing.T, test func(job *testJob, ranks []*rank)) {
	synctest.Test(t, func(t *testing.T) {
		job := newJob(t, t.TempDir())
		job.patience = time.Minute
		ranks := job.launch("tp", here, elsewhere, elsewhere)
		ranks[0].Issue(snapshot.AllReduce, 0)
		ranks[1].Issue(snapshot.AllReduce, 0)
		test(job, ranks)
	})
}

func TestAMismatchThatStandsStillEndsWithinTwentySeconds(t *testing.T) {
	for _, late := range []time.Duration{0, 8 * time.Second, 33 * time.Second} {
		atTheDefaults(t, func(_ *testJob, ranks []*rank) {
			time.Sleep(late)
			ranks[2].Issue(snapshot.AllGather, 0)
			time.Sleep(9 * time.Second)
			requireUndisturbed(t, ranks...)
			time.Sleep(11 * time.Second)
			synctest.Wait()
			for _, r := range ranks {
				if heard := r.Heard(); assert.Len(t, heard.Failures, 1, late) && assert.Len(t, heard.Verdicts, 1) {
					assert.Contains(t, heard.Verdicts[0], "mismatch: rank 2")
				}
			}
		})
	}
}

func TestAQuietLookAtAWaitThatMayEndSaysNothing(t *testing.T) {
	atTheDefaults(t, func(job *testJob, ranks []*rank) {
		time.Sleep(55 * time.Second)
		requireUndisturbed(t, ranks...)
		assert.Empty(t, ranks[0].Heard().Notes)
		assert.Contains(t, []uint64{1, 2}, job.listing().Lease)
	})
}
