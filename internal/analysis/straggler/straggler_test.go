package straggler_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/straggler"
	"github.com/collwatch/collwatch/internal/snapshot"
)

var always = span{0, 1e9}

func plain(tensor, data, pipeline, buckets int, faults ...fault) model {
	return model{
		tensor: tensor, data: data, pipeline: pipeline, microbatches: 4*pipeline - 3, layers: 4, buckets: buckets,
		step: 0.4, transfer: 0.05, jitter: 0.02, faults: faults,
	}
}

func (m model) reviewed(until float64, edits ...func([]*history) []*history) []review {
	random := rand.New(rand.NewPCG(1, 1))
	histories := m.run(random, until)
	for _, edit := range edits {
		histories = edit(histories)
	}
	return reviews(random, histories, until)
}

func last(all []review) []snapshot.Straggler { return all[len(all)-1].found }

func TestTheCostIsWhatTheJobLoses(t *testing.T) {
	for _, buckets := range []int{1, 24} {
		found := last(plain(2, 4, 1, buckets, fault{span: always, rank: 3, by: 0.3, onHost: true}).reviewed(60))
		require.Len(t, found, 1)
		assert.Equal(t, snapshot.HostSide, found[0].Side)
		assert.InDelta(t, 0.3/1.4, found[0].Cost, 0.03, "with %d buckets", buckets)
	}
}

// A step that is nearly a multiple of the tick may leave it open.
func TestTheSideIsKnownAtOnceWhereTheHostsTakeMostOfAStep(t *testing.T) {
	for side, onHost := range map[snapshot.Side]bool{snapshot.HostSide: true, snapshot.GPUSide: false} {
		given := map[snapshot.Side]int{}
		for ms := range 40 {
			m := plain(1, 4, 1, 1, fault{span: always, rank: 2, by: 0.27, onHost: onHost})
			m.step, m.loading, m.inStep = float64(20+ms)/1000, 1.6, true
			all := m.reviewed(60)
			given[all[slices.IndexFunc(all, func(r review) bool { return len(r.found) > 0 })].found[0].Side]++
		}
		assert.Equal(t, 40, given[side]+given[snapshot.UnknownSide], given)
		assert.GreaterOrEqual(t, given[side], 36, given)
	}
}

func TestLaunchesFarShorterThanASampleAreEnoughForTwoRanks(t *testing.T) {
	m := plain(2, 1, 1, 1, fault{span: always, rank: 1, by: 3, onHost: true})
	m.step, m.layers, m.blocking = 0.007, 25, true
	random := rand.New(rand.NewPCG(1, 1))
	histories := m.run(random, 60)
	assert.Equal(t, []int{1}, everNamed(reviews(random, histories, 60), snapshot.SlowRank))
}

func TestASmallLeadInEveryBucketIsNoFinding(t *testing.T) {
	m := plain(1, 4, 1, 24, fault{span: always, rank: 0, by: 0.015, onHost: true})
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 1))
		assert.Empty(t, everNamed(reviews(random, m.run(random, 300), 300), snapshot.SlowRank), "seed %d", seed)
	}
}

func TestTheCostliestComesFirst(t *testing.T) {
	found := last(plain(1, 8, 1, 1, fault{span: always, rank: 1, by: 0.2}, fault{span: always, rank: 5, by: 0.4}).reviewed(60))
	require.Len(t, found, 2)
	assert.Equal(t, []int{5, 1}, []int{found[0].Rank, found[1].Rank})
}

func TestAFindingBeginsOnceAndEndsOnce(t *testing.T) {
	for _, blocking := range []bool{true, false} {
		m := plain(2, 2, 1, 1, fault{span: span{100, 1000}, rank: 2, by: 0.2})
		m.blocking = blocking
		changes := slices.CompactFunc(m.reviewed(1600), func(a, b review) bool { return len(a.found) == len(b.found) })
		require.Len(t, changes, 3)
		assert.InDelta(t, 130, changes[1].at, 30)
		assert.InDelta(t, 1030, changes[2].at, 30)
	}
}

func TestLongStepsTakeLonger(t *testing.T) {
	m := plain(1, 4, 1, 1, fault{span: always, rank: 2, by: 0.2})
	m.step = 60
	assert.Equal(t, []int{2}, everNamed(m.reviewed(1800), snapshot.SlowRank))
}

func TestTimeInAPhaseIsExcused(t *testing.T) {
	assert.Empty(t, everNamed(plain(1, 4, 1, 1, fault{span: always, rank: 0, by: 0.3, onHost: true, declared: true}).reviewed(300), snapshot.SlowRank))
}

func TestTheVictimsOfAnUnseenRankAreNotNamed(t *testing.T) {
	for _, m := range []model{plain(2, 4, 1, 24), plain(1, 4, 4, 4), plain(2, 3, 2, 1)} {
		m.faults = []fault{{span: always, rank: 5, by: 0.3}}
		all := m.reviewed(120, func(histories []*history) []*history { return slices.Delete(histories, 5, 6) })
		assert.Empty(t, append(everNamed(all, snapshot.SlowRank), everNamed(all, snapshot.UnevenSplit)...), "%+v", m)
	}
}

func TestAHeavyStageHidesARankWithTimeToSpare(t *testing.T) {
	m := plain(1, 3, 4, 1, fault{span: always, rank: 4, by: 0.2})
	m.lastStage = 0.6
	all := m.reviewed(120)
	assert.Equal(t, []int{9, 10, 11}, everNamed(all, snapshot.UnevenSplit))
	assert.Empty(t, everNamed(all, snapshot.SlowRank))
}

// In a graph, the marks around a tensor group's collectives take in the kernels between them.
func TestRanksThatAReplayBlursAreNotNamed(t *testing.T) {
	all := plain(2, 4, 1, 24, fault{span: always, rank: 3, by: 0.3}).reviewed(120, func(histories []*history) []*history {
		for _, h := range histories {
			var merged []launch
			layer := 0
			for _, l := range h.launches {
				if l.member.Name == "tp" {
					if layer++; layer%48 != 1 {
						merged[len(merged)-1].end = l.end
						continue
					}
					l.replayed = true
				}
				merged = append(merged, l)
			}
			h.launches = merged
		}
		return histories
	})
	assert.Subset(t, []int{3}, everNamed(all, snapshot.SlowRank))
}

func TestArbitraryTimings(t *testing.T) {
	number := rapid.OneOf(rapid.Int64(), rapid.Int64Range(0, 3e6), rapid.Just[int64](1e6))
	line := rapid.SliceOfN(rapid.SliceOfN(rapid.Byte(), 0, 30), 0, 5)
	rapid.Check(t, func(t *rapid.T) {
		var inputs []diagnose.Input
		for rank := range rapid.IntRange(0, 4).Draw(t, "size") {
			clock := number.Draw(t, "clock")
			snap := &snapshot.Snapshot{Process: snapshot.Process{Rank: rank}, Timing: &snapshot.Timing{ClockMs: clock, SettledMs: min(clock, number.Draw(t, "settled"))}}
			for _, id := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b"}), 0, 2).Draw(t, "groups") {
				snap.Groups = append(snap.Groups, snapshot.Group{
					ID: id, Size: 4, Rank: rank, GlobalRank: rank, Links: []snapshot.Link{{Peer: rapid.IntRange(-1, 4).Draw(t, "peer"), SendsFinished: uint64(number.Draw(t, "sends"))}},
					Waits: &snapshot.Waits{Timeline: line.Draw(t, "timeline"), GapUs: number.Draw(t, "gap"), Gaps: float64(number.Draw(t, "gaps"))},
				})
			}
			inputs = append(inputs, diagnose.Input{Snapshot: snap})
		}
		known := []snapshot.Straggler{{Kind: rapid.SampledFrom([]snapshot.SlowKind{snapshot.SlowRank, snapshot.UnevenSplit}).Draw(t, "kind")}}
		for _, s := range straggler.Find(diagnose.Timed(inputs), known) {
			require.True(t, s.Cost >= 0 && s.Cost <= 1, "%+v", s)
		}
		straggler.Draw(diagnose.Timed(inputs), 2)
	})
}

func BenchmarkReviewOf8192Ranks(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 1))
	m := plain(8, 1024, 1, 1, fault{span: always, rank: 77, by: 0.2})
	m.step = 4
	var inputs []diagnose.Input
	for _, h := range m.run(random, 140) {
		inputs = append(inputs, diagnose.Input{Snapshot: h.publish(random, 140)[12]})
	}
	b.ReportAllocs()
	for b.Loop() {
		require.Len(b, straggler.Find(diagnose.Timed(inputs), nil), 1)
	}
}
