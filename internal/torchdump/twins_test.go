package torchdump

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
)

// runAhead makes one dump for each count: the all_reduces that the rank has issued, of which none has finished.
func runAhead(counts ...int) map[string]dict {
	files := map[string]dict{}
	for rank, count := range counts {
		entries := []dict{}
		for i := range count {
			entries = append(entries, dict{
				"record_id": 100 + i, "process_group": []string{"0", "default_pg"}, "collective_seq_id": 101 + i,
				"profiling_name": "nccl:all_reduce", "state": "scheduled",
			})
		}
		files[fmt.Sprint("trace_", rank)] = dict{
			"entries": entries, "pg_config": dict{"0": dict{"desc": "default_pg", "ranks": "[]"}},
			"pg_status": dict{"0": dict{"last_enqueued_collective": 100 + count, "last_completed_collective": 100}},
		}
	}
	return files
}

func TestAHostThatStoppedShortOfItsTwins(t *testing.T) {
	for name, c := range map[string]struct{ counts, culprits []int }{
		"is named beside an idle rank":     {[]int{5, 0, 5, 2, 5, 5}, []int{1, 3}},
		"is named where all have arrived":  {[]int{5, 5, 2, 5}, []int{2}},
		"may be the rank that logs":        {[]int{2, 0, 5, 5, 5, 5}, []int{1}},
		"may be one that logs on its host": {[]int{2, 0, 5, 5, 5, 2, 5, 5, 5, 5}, []int{1}},
		"is not named if hosts differ":     {[]int{5, 0, 4, 2, 3, 5}, []int{1}},
		"is not named against two twins":   {[]int{5, 0, 2, 5}, []int{1}},
	} {
		assert.Equal(t, c.culprits, named(judge(t, runAhead(c.counts...))), name)
	}
}
