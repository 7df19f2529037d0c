package page

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
)

func TestLinksAreDrawnRoundTheHostToExclude(t *testing.T) {
	v := diagnose.Verdict{Remedy: &diagnose.Remedy{Action: diagnose.Exclude, Hosts: []string{"<hub>"}}}
	for host := range 6 {
		name := fmt.Sprint("node", host)
		v.Links = append(v.Links, diagnose.Link{From: name, To: "<hub>"}, diagnose.Link{From: "<hub>", To: name})
	}
	g := drawLinks(v)
	require.Len(t, g.Boxes, 1+boxesInRow)
	assert.Equal(t, []string{"<hub>", "exclude"}, g.Boxes[0].Lines)
	assert.Len(t, g.Arrows, 2*boxesInRow)

	var page strings.Builder
	require.NoError(t, Write(&page, v, report.Picture{}, nil))
	assert.Contains(t, page.String(), ">&lt;hub&gt;</tspan>")
	assert.Contains(t, page.String(), "Only some of the hosts are shown.")
}
