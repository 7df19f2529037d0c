package diagnose_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// digested is a rank that has finished count collectives. Its sums are off from the first of wrong to the last.
type digested struct {
	count  uint64
	wrong  [2]uint64
	atRest bool
}

func (d digested) input(rank, size int) diagnose.Input {
	sum := func(n uint64) uint32 {
		if d.wrong[0] <= n && n <= d.wrong[1] {
			n += 1 << 30
		}
		return uint32(n)
	}
	digest := &snapshot.Digest{Issued: sum(d.count), Count: d.count}
	for n := range snapshot.Checkpoints(d.count) {
		digest.Append(sum(n))
	}
	snap := &snapshot.Snapshot{
		State: snapshot.Running, Process: snapshot.Process{ID: strconv.Itoa(rank), Rank: rank},
		Groups: []snapshot.Group{{ID: "g", Name: "dp", Size: size, Rank: rank, GlobalRank: rank, Finished: d.count, Issued: d.count, Digest: digest}},
	}
	if d.atRest {
		snap.SinceProgressMs = 5000
	}
	return diagnose.Input{Snapshot: snap, Liveness: diagnose.Alive}
}

func TestDisagreement(t *testing.T) {
	from := func(n uint64) [2]uint64 { return [2]uint64{n, 1 << 40} }
	for name, c := range map[string]struct {
		ranks     []digested
		named     []int
		operation string
	}{
		"far apart, and agreed":     {ranks: []digested{{count: 100_000}, {count: 70_001}, {count: 3}}},
		"two threads in one call":   {ranks: []digested{{count: 64}, {count: 64, wrong: [2]uint64{64, 64}}, {count: 64}}},
		"out of order, then even":   {ranks: []digested{{count: 64}, {count: 64, wrong: [2]uint64{60, 63}}, {count: 64}}},
		"not yet made by all":       {ranks: []digested{{count: 64}, {count: 64, wrong: from(50)}, {count: 49}}},
		"the last call, at rest":    {[]digested{{count: 64, atRest: true}, {64, from(64), true}, {count: 64, atRest: true}}, []int{1}, "collective #64"},
		"long ago, and far apart":   {[]digested{{count: 9000}, {count: 9900}, {count: 9500, wrong: from(5000)}}, []int{2}, "a collective from #4097 to #6144"},
		"the first call":            {[]digested{{count: 3, wrong: from(1)}, {count: 3}, {count: 3}}, []int{0}, "collective #1"},
		"a tie suspects both sides": {[]digested{{count: 3, wrong: from(2)}, {count: 3}}, []int{0, 1}, "collective #2"},
	} {
		var inputs []diagnose.Input
		for rank, d := range c.ranks {
			inputs = append(inputs, d.input(rank, len(c.ranks)))
		}
		var v diagnose.Verdict
		if _, found := diagnose.Disagreement(inputs); found != nil {
			v = report.Verdict(found)
		}
		var named []int
		for _, culprit := range slices.Concat(v.Culprits, v.Suspects) {
			named = append(named, *culprit.Rank)
		}
		assert.Equal(t, c.named, named, name)
		assert.Equal(t, c.operation, v.Operation, name)
		assert.Equal(t, diagnose.Healthy, verdictOn(inputs).Kind, name)
	}
}
