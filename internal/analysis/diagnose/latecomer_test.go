package diagnose_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func TestALatecomersStackComesFromWhicheverNeighbourHasIt(t *testing.T) {
	stack := snapshot.Stack{{Function: "load"}}
	var inputs []diagnose.Input
	for rank, read := range []*snapshot.Inspection{nil, {NoStack: "not allowed"}, {Stack: stack}, nil} {
		inputs = append(inputs, diagnose.Input{Liveness: diagnose.Alive, Snapshot: &snapshot.Snapshot{
			State: snapshot.Running, Process: snapshot.Process{ID: strconv.Itoa(rank), Rank: rank, WorldSize: 5},
			Stall: &snapshot.Stall{Group: "g", AgeMs: 9000},
			Groups: []snapshot.Group{{
				ID: "g", Size: 5, Rank: rank, GlobalRank: rank, TimeoutMs: 60_000, Members: snapshot.PackRanks([]int{0, 1, 2, 3, 4}),
				Meetings: []snapshot.Meeting{{Name: "init", Open: true, AgeMs: 9000}},
			}},
			Latecomers: []snapshot.Process{{Rank: 4, PID: 77, WorldSize: 5}},
			Inspection: &snapshot.Inspection{Latecomers: map[int]*snapshot.Inspection{77: read}},
		}})
	}
	culprits := verdictOn(inputs).Culprits
	require.Len(t, culprits, 1)
	assert.Equal(t, stack, culprits[0].Stack)
}
