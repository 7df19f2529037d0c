package infer

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/evidence/torchdump"
	"github.com/collwatch/collwatch/internal/testing/jobgen"
)

var jobs = flag.Uint64("jobs", 1000, "how many seeds TestGeneratedJobsAsDumps tries")
var first = flag.Uint64("first", 0, "the first of those seeds")

func decodeAll(t *testing.T, files map[int][]byte) map[int]*torchdump.Dump {
	t.Helper()
	dumps := map[int]*torchdump.Dump{}
	for rank, data := range files {
		var err error
		dumps[rank], err = torchdump.Decode(data)
		require.NoError(t, err)
	}
	return dumps
}

func judgeDumps(t *testing.T, dumps map[int]*torchdump.Dump) diagnose.Verdict {
	t.Helper()
	var digests []*Digest
	for rank, dump := range dumps {
		digests = append(digests, NewDigest(fmt.Sprint("trace_", rank), dump))
	}
	job, err := Assemble(digests)
	require.NoError(t, err)
	return report.Verdict(diagnose.Diagnose(job.Inputs))
}

// generated yields the jobs of up to 16 ranks, with faults of every kind.
func generated(from, to uint64) func(func(uint64, *jobgen.Job) bool) {
	return func(yield func(uint64, *jobgen.Job) bool) {
		for seed := from; seed < to; seed++ {
			if jobgen.RandomLayout(seed).Size() <= 16 && !yield(seed, jobgen.Random(seed)) {
				return
			}
		}
	}
}

func describe(seed uint64, job *jobgen.Job, verdicts ...diagnose.Verdict) string {
	text := fmt.Sprintf("seed %d\n%+v\n%+v\n%v", seed, job.Layout, jobgen.RandomRecorder(seed), job.Faults)
	for _, v := range verdicts {
		text += "\n" + report.Text(v)
	}
	return text
}

func TestGeneratedJobsAsDumps(t *testing.T) {
	planted, found := map[jobgen.FaultKind]int{}, map[jobgen.FaultKind]int{}
	for seed, job := range generated(*first, *first+*jobs) {
		v := judgeDumps(t, decodeAll(t, job.Dumps(jobgen.RandomRecorder(seed))))
		assert.Empty(t, job.Innocents(v), describe(seed, job, v))
		if job.Hangs() && !jobgen.RandomRecorder(seed).NewBackend {
			assert.NotEqual(t, diagnose.Healthy, v.Kind, describe(seed, job, v))
		}
		for _, fault := range job.Faults {
			if slices.Contains(job.Culprits(), fault.Rank) {
				planted[fault.Kind]++
				found[fault.Kind] += point(slices.Contains(jobgen.Named(v), fault.Rank))
			}
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(planted)) {
		t.Logf("%s: found %d of %d", kind, found[kind], planted[kind])
	}
	// Most dumps do not show a hung kernel, and many hold too few calls to settle a tie.
	for kind, share := range map[jobgen.FaultKind]float64{
		jobgen.HostHang: 0.9, jobgen.SkippedCall: 0.7, jobgen.ExtraCall: 0.65, jobgen.WrongCall: 0.65, jobgen.KernelFault: 0.7, jobgen.WrongSize: 0.35,
	} {
		assert.GreaterOrEqual(t, float64(found[kind]), share*float64(planted[kind]), kind)
	}
}

// The sender's dump does not show that it is held by a receive of another size.
func TestASideOfAMismatchIsNotCalledAbsent(t *testing.T) {
	const seed = 4079
	v := judgeDumps(t, decodeAll(t, jobgen.Random(seed).Dumps(jobgen.RandomRecorder(seed))))
	assert.Equal(t, diagnose.Mismatch, v.Kind)
	assert.Empty(t, v.Culprits)
}

func TestHealthyJobsAsDumps(t *testing.T) {
	for seed, job := range generated(0, 200) {
		v := judgeDumps(t, decodeAll(t, jobgen.New(job.Layout, seed).Run().Dumps(jobgen.RandomRecorder(seed))))
		assert.Equal(t, diagnose.Healthy, v.Kind, describe(seed, job, v))
	}
}

func TestTakingAwayADumpNeverAddsACulprit(t *testing.T) {
	for seed, job := range generated(3000, 3400) {
		dumps := decodeAll(t, job.Dumps(jobgen.RandomRecorder(seed)))
		before := judgeDumps(t, dumps)
		for _, rank := range rand.New(rand.NewPCG(seed, 2)).Perm(job.Layout.Size())[:job.Layout.Size()/2] {
			delete(dumps, rank)
			after := judgeDumps(t, dumps)
			assert.Subset(t, named(before), named(after), describe(seed, job, before, after))
			before = after
		}
	}
}

func TestRenumberingTheDumpsRenumbersTheCulprits(t *testing.T) {
	for seed, job := range generated(3600, 4000) {
		v := judgeDumps(t, decodeAll(t, job.Dumps(jobgen.RandomRecorder(seed))))
		numbers := rand.New(rand.NewPCG(seed, 2)).Perm(job.Layout.Size())
		job.Renumber(numbers)
		renumbered := judgeDumps(t, decodeAll(t, job.Dumps(jobgen.RandomRecorder(seed))))
		want := named(v)
		for i, rank := range want {
			want[i] = numbers[rank]
		}
		assert.Equal(t, v.Kind, renumbered.Kind, describe(seed, job, v, renumbered))
		assert.ElementsMatch(t, want, named(renumbered), describe(seed, job, v, renumbered))
	}
}
