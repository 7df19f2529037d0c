package evidence

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/testing/outside"
)

// recordings are what releases 1.0 and 1.1, and PyTorch 2.11, left of real hangs.
const recordings = "../../../shared/field-cases/recorded"

func TestRecordingsOfRealHangs(t *testing.T) {
	outside.NeedsData(t, recordings)
	for name, c := range map[string]struct {
		kind     diagnose.Kind
		culprits []int
		says     string
	}{
		"short_shard_then_barrier/records":    {diagnose.Mismatch, []int{1}, "#10"},
		"short_shard_then_barrier/torch":      {diagnose.Mismatch, []int{1}, "#10"},
		"all_to_all_splits_disagree/records":  {diagnose.Mismatch, []int{}, "rank 1 sends 1048576 x float32, and rank 2 expects 4194304"},
		"error_then_finally_destroy/records":  {diagnose.ExitedRank, []int{2}, "#9"},
		"destroy_with_live_graph/records":     {diagnose.Unknown, []int{}, "every rank has called it"},
		"idle_expert_cuts_backward/records":   {diagnose.Absent, []int{3}, "never issued"},
		"other_bucket_server_runs_on/records": {diagnose.Mismatch, []int{1}, "#12"},
		"sizes_differ_much/records":           {diagnose.Mismatch, []int{2}, "#2"},
		"sizes_differ_much/torch":             {diagnose.Mismatch, []int{2}, "#2"},
	} {
		found, err := Read([]string{filepath.Join(recordings, name)}, Options{})
		require.NoError(t, err)
		v, _ := found.Judge()
		assert.Equal(t, c.kind, v.Kind, name)
		assert.Equal(t, c.culprits, culprits(v), name)
		assert.Contains(t, v.Summary, c.says, name)
		assert.Empty(t, found.Skipped, name)
	}
}
