package page

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/testing/jobgen"
)

func TestGraphStaysSmallAndLeavesNobodyOut(t *testing.T) {
	picture := report.Draw(diagnose.Explain(jobgen.Stalled(2048)))
	g := drawGraph(picture.Ranks)
	require.NotEmpty(t, g.Boxes)
	assert.Equal(t, []string{"rank 1280", "absent"}, g.Boxes[0].Lines)
	assert.Less(t, len(g.Boxes), 30)
	assert.GreaterOrEqual(t, len(g.Arrows), len(g.Boxes)-1)

	drawn := 0
	for _, b := range g.Boxes {
		drawn += len(b.ranks)
		assert.True(t, b.X >= 0 && b.X+boxWidth <= g.Width && b.Y+b.Height <= g.Height, b.Title)
	}
	assert.Equal(t, 2048, drawn)
}

func TestGroupsKeepTheirNames(t *testing.T) {
	var groups []report.GroupView
	for _, name := range []string{"tp:0", "tp:1", "zero3", "nccl-66543e65", "pp:7"} {
		groups = append(groups, report.GroupView{Name: name})
	}
	sizes := map[string]int{}
	for _, f := range families(groups) {
		sizes[f.Name] = len(f.Groups)
	}
	assert.Equal(t, map[string]int{"tp": 2, "zero3": 1, "nccl-66543e65": 1, "pp:7": 1}, sizes)
}
