package straggler_test

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/testing/outside"
)

// realTraces are those of ByteDance Seed's StragglerAnalysis, whose authors give the causes.
const realTraces = "../../../../shared/stragglers"

type row struct {
	Replica  int     `parquet:"dp_rank"`
	Stage    int     `parquet:"stage"`
	Rank     int     `parquet:"rank"`
	Step     int     `parquet:"step"`
	Op       string  `parquet:"optype"`
	Start    float32 `parquet:"start_ts"`
	Duration float32 `parquet:"duration"`
}

// readTrace plays the recorded steps one after the other, and passes on only the communication.
// The traces leave out the reduction of the loss, so the ranks that wait in it look busy.
func readTrace(t *testing.T, name string) (histories []*history, until float64) {
	outside.NeedsData(t, realTraces)
	rows, err := parquet.ReadFile[row](filepath.Join(realTraces, "trace-"+name+".parquet"))
	require.NoError(t, err)
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Or(a.Step-b.Step, cmp.Compare(a.Start, b.Start)) })
	var replicas, stages int
	for _, r := range rows {
		replicas, stages = max(replicas, r.Replica+1), max(stages, r.Stage+1)
	}

	byRank, ends := map[int]*history{}, map[*member]float64{}
	var stepBegan float64
	for i, r := range rows {
		if i > 0 && r.Step != rows[i-1].Step {
			stepBegan = until
		}
		h := byRank[r.Rank]
		if h == nil {
			h = &history{rank: r.Rank}
			h.join("pp", r.Replica, r.Stage, stages, r.Stage-1, r.Stage+1)
			h.join("dp", r.Stage, r.Replica, replicas)
			h.join("model", r.Replica, r.Stage, stages)
			h.join("embedding", r.Replica, min(r.Stage, 1), 2)
			byRank[r.Rank] = h
		}
		if r.Stage > 0 && r.Stage < stages-1 {
			h.members = h.members[:3]
		}
		l := launch{span: span{stepBegan + float64(r.Start), stepBegan + float64(r.Start+r.Duration)}}
		switch until = max(until, l.end); {
		case strings.HasSuffix(r.Op, "-send") || strings.HasSuffix(r.Op, "-recv"):
			l.member = h.members[0]
		case r.Op == "grads-reduce-scatter" || r.Op == "params-all-gather":
			l.member = h.members[1]
		case r.Op == "optimizer-clip-main-grad":
			l.member = h.members[2]
		case r.Op == "embedding-grads-all-reduce":
			l.member = h.members[3]
		default:
			continue
		}
		// A send and a receive in one launch are two rows.
		if l.begin = max(l.begin, ends[l.member]); l.end > l.begin {
			h.launches, ends[l.member] = append(h.launches, l), l.end
		}
	}
	return slices.Collect(maps.Values(byRank)), until
}

func TestRealTraces(t *testing.T) {
	for name, want := range map[string]struct{ slow, uneven []int }{
		"AR": {slow: []int{0}},
		"ST": {uneven: []int{6, 7}},
		"SE": {},
	} {
		t.Run(name, func(t *testing.T) {
			histories, until := readTrace(t, name)
			slices.SortFunc(histories, func(a, b *history) int { return a.rank - b.rank })
			all := reviews(rand.New(rand.NewPCG(uint64(*firstJob), 0)), histories, until)
			assert.Equal(t, want.slow, everNamed(all, snapshot.SlowRank))
			assert.Equal(t, want.uneven, everNamed(all, snapshot.UnevenSplit))
			if first := slices.IndexFunc(all, func(r review) bool { return len(r.found) > 0 }); first >= 0 {
				t.Logf("after %.0f s of %.0f: %+v", all[first].at, until, all[first].found)
				assert.False(t, slices.ContainsFunc(all[first:], func(r review) bool { return len(r.found) == 0 }), "the finding comes and goes")
			}
		})
	}
}
