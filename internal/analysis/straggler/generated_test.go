package straggler_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/internal/snapshot"
)

var (
	jobs     = flag.Int("jobs", 40, "how many jobs of each kind to generate")
	firstJob = flag.Int("first", 0, "the seed of the first job")
)

func TestGeneratedJobsWithASlowRank(t *testing.T) {
	t.Parallel()
	const within = 60
	var found, sided, wrongSide int
	var delays []float64
	for seed := *firstJob; seed < *firstJob+*jobs; seed++ {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		m := randomModel(random)
		slow := fault{span: span{pick(random, 0, 40*random.Float64()), 1e9}, rank: random.IntN(m.size()), by: 0.1}
		// Later stages load their data while they wait anyway.
		slow.onHost = slow.rank < m.tensor*m.data && random.IntN(3) == 0
		m.faults = []fault{slow}
		all := reviews(random, m.run(random, slow.begin+within), slow.begin+within)

		assert.Subset(t, []int{slow.rank}, everNamed(all, snapshot.SlowRank), "seed %d: %+v", seed, m)
		assert.Empty(t, everNamed(all, snapshot.UnevenSplit), "seed %d: %+v", seed, m)
		first := slices.IndexFunc(all, func(r review) bool { return len(r.found) > 0 })
		if first < 0 {
			t.Logf("missed, seed %d: %+v", seed, m)
			continue
		}
		found, delays = found+1, append(delays, all[first].at-slow.begin)
		if side := all[first].found[0].Side; side != snapshot.UnknownSide {
			if sided++; (side == snapshot.HostSide) != slow.onHost {
				wrongSide++
			}
		}
	}
	slices.Sort(delays)
	t.Logf("found %d of %d within %d s, half within %.0f s; %d with a side, %d with the wrong one", found, *jobs, within, delays[len(delays)/2], sided, wrongSide)
	// A long run finds about four in five, and forty jobs can fall this far short of that.
	assert.GreaterOrEqual(t, 100*found, 65**jobs)
	assert.LessOrEqual(t, 100*wrongSide, sided)
}

func TestGeneratedJobsThatAreEven(t *testing.T) {
	t.Parallel()
	for seed := *firstJob; seed < *firstJob+*jobs; seed++ {
		assertEvenJobIsSilent(t, seed)
	}
}

// In each of these jobs, one of two replicas is last for some twenty steps.
func TestARunOfBadLuckIsNoFinding(t *testing.T) {
	assertEvenJobIsSilent(t, 399)
	assertEvenJobIsSilent(t, 5233)
}

func assertEvenJobIsSilent(t *testing.T, seed int) {
	const until = 300
	random := rand.New(rand.NewPCG(uint64(seed), 2))
	m := randomModel(random)
	m.moving, m.step = pick(random, 0, 0.01, 0.05, 0.2), m.step*pick(random, 1.0, 2, 10)
	all := reviews(random, m.run(random, until), until)
	assert.Empty(t, append(everNamed(all, snapshot.SlowRank), everNamed(all, snapshot.UnevenSplit)...), "seed %d: %+v", seed, m)
}
