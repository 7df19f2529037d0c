package diagnose_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/testing/jobgen"
)

func culpritRanks(v diagnose.Verdict) []int {
	ranks := []int{}
	for _, c := range v.Culprits {
		if c.Rank != nil {
			ranks = append(ranks, *c.Rank)
		}
	}
	return ranks
}

var jobs = flag.Uint64("jobs", 2000, "how many seeds TestGeneratedJobs tries")

func TestGeneratedJobs(t *testing.T) {
	planted, found := 0, 0
	missed := map[jobgen.FaultKind]int{}
	kinds := map[diagnose.Kind]int{}
	for seed := range *jobs {
		job := jobgen.Random(seed)
		v := diagnose.Diagnose(job.Inputs())
		require.Empty(t, job.Innocents(v), "seed %d\n%+v\n%v\n%s", seed, job.Layout, job.Faults, report.Text(v))
		kinds[v.Kind]++
		if job.Hangs() {
			require.NotEqual(t, diagnose.Healthy, v.Kind, "seed %d", seed)
		}
		if job.Faults[0].Kind == jobgen.BrokenLink {
			assert.Equal(t, diagnose.Transport, v.Kind, "seed %d: %s", seed, report.Text(v))
		}
		culprits := job.Truth().Culprits
		for _, fault := range job.Faults {
			if !slices.Contains(culprits, fault.Rank) {
				continue
			}
			planted++
			if slices.Contains(culpritRanks(v), fault.Rank) {
				found++
			} else {
				missed[fault.Kind]++
			}
		}
	}
	t.Logf("found %d of %d culprits; missed %v; verdicts %v", found, planted, missed, kinds)
	assert.Greater(t, planted, int(*jobs)*9/10)
	assert.GreaterOrEqual(t, float64(found), 0.98*float64(planted))
}

func TestTakingAwayASnapshotNeverAddsACulprit(t *testing.T) {
	for seed := uint64(10_000); seed < 10_400; seed++ {
		job, random := jobgen.Random(seed), rand.New(rand.NewPCG(seed, 2))
		inputs := job.Inputs()
		for before := diagnose.Diagnose(inputs); len(inputs) > job.Layout.Size()/2; {
			at := random.IntN(len(inputs))
			inputs = slices.Delete(inputs, at, at+1)
			after := diagnose.Diagnose(inputs)
			assert.Subset(t, culpritRanks(before), culpritRanks(after), "seed %d, %v\n%s\n%s", seed, job.Faults, report.Text(before), report.Text(after))
			before = after
		}
	}
}

func TestRenumberingTheRanksRenumbersTheCulprits(t *testing.T) {
	for seed := uint64(12_000); seed < 12_400; seed++ {
		job, twin := jobgen.Random(seed), jobgen.Random(seed)
		numbers := rand.New(rand.NewPCG(seed, 2)).Perm(job.Layout.Size())
		twin.Renumber(numbers)
		v, renumbered := diagnose.Diagnose(job.Inputs()), diagnose.Diagnose(twin.Inputs())
		want := culpritRanks(v)
		for i, rank := range want {
			want[i] = numbers[rank]
		}
		assert.Equal(t, v.Kind, renumbered.Kind, "seed %d", seed)
		assert.ElementsMatch(t, want, culpritRanks(renumbered), "seed %d\n%s\n%s", seed, report.Text(v), report.Text(renumbered))
	}
}

// Each rank is seen at another moment of a healthy run, some after they have exited.
func TestSkewedViewsOfHealthyJobsProveNothing(t *testing.T) {
	for seed := range uint64(200) {
		layout, random := jobgen.Random(seed).Layout, rand.New(rand.NewPCG(seed, 3))
		job := jobgen.New(layout, seed)
		inputs := make([]diagnose.Input, layout.Size())
		for moved := true; moved; moved = job.Step() {
			for rank := range inputs {
				if inputs[rank].Snapshot == nil || random.IntN(20) == 0 {
					inputs[rank] = job.Input(rank, time.Duration(random.IntN(3000))*time.Millisecond)
				}
			}
		}
		last := random.IntN(len(inputs))
		inputs[last] = job.Input(last, 0)
		v := diagnose.Diagnose(inputs)
		require.Equal(t, diagnose.Healthy, v.Kind, "seed %d: %s", seed, report.Text(v))
	}
}

func TestLargeJobHasASmallVerdict(t *testing.T) {
	v := diagnose.Diagnose(jobgen.Stalled(1638))
	assert.Equal(t, []int{jobgen.StalledCulprit(1638)}, culpritRanks(v))
	assert.Equal(t, diagnose.RankSet{Count: 1637, Ranks: "0-1022,1024-1637"}, v.Waiting)
	assert.Less(t, len(report.Text(v)), 800)
}

// Under the plugin, each rank's all_to_all is 128 transfers.
func BenchmarkDiagnoseExpertTransfers(b *testing.B) {
	layout := jobgen.Layout{Tensor: 8, Data: 256, Pipeline: 1, Expert: 64, Iterations: 1, Microbatches: 1, Layers: 1, Plugin: true}
	inputs := jobgen.New(layout, 0, jobgen.Fault{Kind: jobgen.HostHang, Rank: 5, At: 0.2}).Run().Inputs()
	b.ReportAllocs()
	for b.Loop() {
		require.Len(b, diagnose.Diagnose(inputs).Culprits, 1)
	}
}

func BenchmarkDiagnose(b *testing.B) {
	for _, size := range []int{1638, 16384} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			inputs := jobgen.Stalled(size)
			b.ReportAllocs()
			for b.Loop() {
				require.Len(b, diagnose.Diagnose(inputs).Culprits, 1)
			}
		})
	}
}
