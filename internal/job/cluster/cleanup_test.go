package cluster

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/job/store/folder"
)

func TestRankZeroSweepsWhatEarlierRunsLeftUnderItsKey(t *testing.T) {
	t.Parallel()
	job := newJob(t, t.TempDir())
	old := job.launch("tp", here, here)
	old[0].End(timeout, ample)
	for _, r := range old {
		r.vanish()
	}
	past := time.Now().Add(-folder.Retention - time.Hour)
	for _, path := range contents(t, filepath.Join(job.setting, job.stored().Key)) {
		require.NoError(t, os.Chtimes(path, past, past))
	}
	job.launch("tp", here)
	eventually(t, "only the new run is left", func() bool {
		return job.count(store.Ranks) == 1 && job.count(store.Present) == 1 && len(job.listing().Orders) == 0
	})
}
