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

func suspectRanks(v diagnose.Verdict) (ranks []int) {
	for _, c := range v.Suspects {
		if c.Rank != nil {
			ranks = append(ranks, *c.Rank)
		}
	}
	return ranks
}

var (
	jobs  = flag.Uint64("jobs", 300, "how many seeds the tests of generated jobs try")
	first = flag.Uint64("first", 0, "the first of those seeds")
	show  = flag.Bool("misses", false, "print the verdicts that miss the planted rank")
)

func verdictOn(inputs []diagnose.Input) diagnose.Verdict {
	return report.Verdict(diagnose.Diagnose(inputs))
}

func TestGeneratedJobs(t *testing.T) {
	planted, found, asCulprit := 0, 0, 0
	missed := map[jobgen.FaultKind]int{}
	for seed := *first; seed < *first+*jobs; seed++ {
		job := jobgen.Varied(seed)
		v := verdictOn(job.Inputs())
		story := fmt.Sprintf("seed %d, %v\n%+v\n%s", seed, job.Faults, job.Layout, report.Text(v))
		assert.Empty(t, job.Innocents(v), story)
		if job.Hangs() {
			assert.NotEqual(t, diagnose.Healthy, v.Kind, story)
		}
		if v.Kind == diagnose.Capturing {
			assert.True(t, slices.ContainsFunc(job.Faults, func(f jobgen.Fault) bool { return f.Kind == jobgen.Capture }), story)
		}
		if job.Faults[0].Kind == jobgen.BrokenLink && !job.Layout.Preload {
			assert.Equal(t, diagnose.Transport, v.Kind, story)
		}
		if len(job.Culprits()) == 0 {
			continue
		}
		planted++
		if !slices.ContainsFunc(jobgen.Named(v), job.HasStruck) {
			if missed[job.Faults[0].Kind]++; *show {
				t.Log(story)
			}
		} else if found++; len(v.Culprits) > 0 {
			asCulprit++
		}
	}
	t.Logf("of %d jobs with a rank at fault, %d name it: %d as a culprit, the rest as first suspect; missed %v", planted, found, asCulprit, missed)
	assert.Greater(t, planted, int(*jobs)*8/10)
	// Five more allow for chance in a small sample.
	assert.LessOrEqual(t, planted-found, planted/100+5)
}

// However far a rank's phase holds the others up, nobody is at fault and nobody runs out of time.
func TestGeneratedJobsWithAPhase(t *testing.T) {
	for seed := *first; seed < *first+*jobs; seed++ {
		layout, random := jobgen.VariedLayout(seed), rand.New(rand.NewPCG(seed, 3))
		job := jobgen.New(layout, seed, jobgen.Fault{Kind: jobgen.Phase, Rank: random.IntN(layout.Size()), At: random.Float64()}).Run()
		v := verdictOn(job.Inputs())
		story := fmt.Sprintf("seed %d, %v\n%+v\n%s", seed, job.Faults, layout, report.Text(v))
		assert.Equal(t, diagnose.InPhase, v.Kind, story)
		assert.Empty(t, jobgen.Named(v), story)
		assert.Len(t, v.Held, len(v.Stalled), story)
	}
}

func TestTakingAwayASnapshotNeverBlamesAnInnocent(t *testing.T) {
	for seed := uint64(10_000); seed < 10_200; seed++ {
		job, random := jobgen.Varied(seed), rand.New(rand.NewPCG(seed, 2))
		inputs := job.Inputs()
		for len(inputs) > job.Layout.Size()/2 {
			at := random.IntN(len(inputs))
			inputs = slices.Delete(inputs, at, at+1)
			after := verdictOn(inputs)
			assert.Empty(t, job.Innocents(after), "seed %d, %v\n%s", seed, job.Faults, report.Text(after))
		}
	}
}

func TestRenumberingTheRanksRenumbersTheCulprits(t *testing.T) {
	for seed := uint64(12_000); seed < 12_200; seed++ {
		job, twin := jobgen.Varied(seed), jobgen.Varied(seed)
		numbers := rand.New(rand.NewPCG(seed, 2)).Perm(job.Layout.Size())
		twin.Renumber(numbers)
		v, renumbered := verdictOn(job.Inputs()), verdictOn(twin.Inputs())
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
	for seed := *first; seed < *first+*jobs; seed++ {
		layout, random := jobgen.VariedLayout(seed), rand.New(rand.NewPCG(seed, 3))
		layout.Traps = false // looking at a rank lets its time go by
		job := jobgen.New(layout, seed)
		inputs := make([]diagnose.Input, layout.Size())
		for moved := true; moved; moved = job.Step() {
			for rank := range inputs {
				if inputs[rank].Snapshot == nil || random.IntN(40) == 0 {
					inputs[rank] = job.Input(rank, time.Duration(random.IntN(3000))*time.Millisecond)
				}
			}
		}
		last := random.IntN(len(inputs))
		inputs[last] = job.Input(last, 0)
		v := verdictOn(inputs)
		require.Equal(t, diagnose.Healthy, v.Kind, "seed %d: %s", seed, report.Text(v))
	}
}

func TestLargeJobHasASmallVerdict(t *testing.T) {
	v := verdictOn(jobgen.Stalled(1638))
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
		require.Len(b, verdictOn(inputs).Culprits, 1)
	}
}

func BenchmarkDiagnose(b *testing.B) {
	for _, size := range []int{1638, 16384} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			inputs := jobgen.Stalled(size)
			b.ReportAllocs()
			for b.Loop() {
				require.Len(b, verdictOn(inputs).Culprits, 1)
			}
		})
	}
}

// Most of 16,384 ranks are stuck in kernels of the program's own, so each has a possible edge and a finding.
func BenchmarkDiagnoseOwnKernels(b *testing.B) {
	layout := jobgen.Layout{Tensor: 8, Data: 2048, Pipeline: 1, Expert: 256, Iterations: 1, Microbatches: 1, Layers: 1, Preload: true, OwnKernels: "expert"}
	var faults []jobgen.Fault
	for rank := 0; rank < layout.Size(); rank += layout.Expert {
		faults = append(faults, jobgen.Fault{Kind: jobgen.HostHang, Rank: rank, At: 0.2})
	}
	inputs := jobgen.New(layout, 0, faults...).Run().Inputs()
	b.ReportAllocs()
	for b.Loop() {
		require.Len(b, verdictOn(inputs).Culprits, len(faults))
	}
}
