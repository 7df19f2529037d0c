package diagnose_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func TestTheSidesOfAMismatchPointToTheRanksThatAreNamed(t *testing.T) {
	odd := running(op(snapshot.AllReduce, 7, "float32", -1))
	ranks := report.Draw(diagnose.Diagnose(job(rank{inA}, rank{odd}, rank{inA}))).Ranks
	assert.Equal(t, []int{1}, ranks[0].Wait.Lacks)
	assert.Equal(t, "all_reduce of 7 x float32", ranks[1].Wait.Operation)
	assert.Empty(t, ranks[1].Wait.Lacks)

	tie := report.Draw(diagnose.Diagnose(job(rank{inA}, rank{odd}))).Ranks
	assert.Equal(t, [][]int{{1}, {0}}, [][]int{tie[0].Wait.Lacks, tie[1].Wait.Lacks})
}

func TestAGroupAndItsMeetingsAreListedOnce(t *testing.T) {
	meetings := inGroup("b", func(g *snapshot.Group) { g.Name, g.OnHost, g.Finished, g.Issued = "a", true, 0, 0 })
	groups := report.Draw(diagnose.Diagnose(job(rank{meetings, inA}, rank{meetings}))).Groups
	require.Len(t, groups, 1)
	assert.Equal(t, diagnose.AtFault, groups[0].Role)
}
