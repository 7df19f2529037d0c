package page

import (
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/analysis/straggler"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// chart is the ranks over time.
type chart struct {
	Period, Length time.Duration
	Rows           []chartRow
	Omitted        int
}

type chartRow struct {
	Rank  int
	Named bool
	Cells []chartCell
}

// chartCell has percentages: of the period, and of the full colour.
type chartCell struct{ Late, Shade int }

func drawChart(picture report.Picture) chart {
	const mostRows, fullShade = 64, 0.25
	drawn := straggler.Draw(picture.Timed, mostRows)
	c := chart{Period: drawn.Period, Omitted: drawn.Omitted}
	for _, given := range drawn.Rows {
		row := chartRow{Rank: given.Rank, Named: slices.ContainsFunc(picture.Stragglers, func(s snapshot.Straggler) bool { return s.Rank == given.Rank })}
		for _, lead := range given.Leads {
			row.Cells = append(row.Cells, chartCell{int(100 * max(lead, 0)), int(100 * min(max(lead, 0)/fullShade, 1))})
		}
		c.Rows, c.Length = append(c.Rows, row), time.Duration(len(row.Cells))*c.Period
	}
	return c
}
