package infer

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/testing/outside"
)

const realDumps = "../../../../../shared/flight-recorder"

var realJobs = map[string]diagnose.Kind{"gpu_error_2nd": diagnose.DeviceStall, "lock_gil_1st": diagnose.Absent}

func readReal(t *testing.T, job string, keep func(rank int) bool) []*Digest {
	t.Helper()
	outside.NeedsData(t, realDumps)
	var dumps []*Digest
	for rank := range 16 {
		if keep(rank) {
			path := filepath.Join(realDumps, job, fmt.Sprint("_dump_", rank))
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			dump, err := parse(path, data)
			require.NoError(t, err)
			dumps = append(dumps, dump)
		}
	}
	return dumps
}

func judgeReal(t *testing.T, job string, missing ...int) diagnose.Verdict {
	t.Helper()
	assembled, err := Assemble(readReal(t, job, func(rank int) bool { return !slices.Contains(missing, rank) }))
	require.NoError(t, err)
	require.Empty(t, assembled.Skipped)
	return report.Verdict(diagnose.Diagnose(assembled.Inputs))
}

func TestRealJobs(t *testing.T) {
	for job, kind := range realJobs {
		v := judgeReal(t, job)
		assert.Equal(t, kind, v.Kind, job)
		assert.Equal(t, []int{9, 14}, named(v), job)
		assert.Equal(t, "EXPERT_MODEL_PARALLEL_GROUP:72", v.Group, job)
		assert.Equal(t, "0-8,10-13,15", v.Waiting.Ranks, job)
	}
}

func TestRealJobsWithAnyTwoDumpsMissing(t *testing.T) {
	for job := range realJobs {
		for a := range 16 {
			for b := range a + 1 {
				want := slices.DeleteFunc([]int{9, 14}, func(rank int) bool { return rank == a || rank == b })
				assert.Equal(t, want, named(judgeReal(t, job, a, b)), "%s without %d and %d", job, a, b)
			}
		}
		v := judgeReal(t, job, 9, 14)
		assert.Equal(t, diagnose.Unknown, v.Kind)
		assert.Equal(t, "9,14", v.Unseen.Ranks)
		assert.Equal(t, []int{9, 14}, ranksOf(v.Suspects))
		assert.Contains(t, judgeReal(t, job, 9).Summary, "nothing is known of rank 9")
	}
}

func TestRealJobsMixed(t *testing.T) {
	for name, split := range map[string]func(int) bool{
		"halves":    func(rank int) bool { return rank < 8 },
		"alternate": func(rank int) bool { return rank%2 == 0 },
		"one left":  func(rank int) bool { return rank == 3 },
	} {
		dumps := append(readReal(t, "gpu_error_2nd", split), readReal(t, "lock_gil_1st", func(rank int) bool { return !split(rank) })...)
		_, err := Assemble(dumps)
		assert.ErrorContains(t, err, "two runs are mixed", name)
	}
}
