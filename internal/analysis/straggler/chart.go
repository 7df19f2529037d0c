package straggler

import (
	"cmp"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Chart is how late ranks have been over time.
type Chart struct {
	Period time.Duration
	// Rows are in the order of ranks, and Omitted counts the ranks that are less late than any of them.
	Rows    []Row
	Omitted int
}

// Row says for each period, oldest first, how much less of it a rank waited than the job's median rank.
type Row struct {
	Rank  int
	Leads []float64
}

// Draw goes back as far as the ranks remember. It has no rows for a job of a few seconds.
func Draw(ranks []Rank, mostRows int) (chart Chart) {
	const fewest = 4
	all := mapped(ranks, func(r Rank) *rank { return &rank{Rank: r} })
	var w window
	for scale := 0; scale < snapshot.Scales && len(all) > 1; scale++ {
		if next := commonWindow(all, scale, snapshot.PeriodsKept); next.blocks >= shortestWindow || w.blocks < fewest {
			w = next
		}
	}
	if w.blocks < fewest {
		return chart
	}
	rows := mapped(all, func(r *rank) Row { return Row{r.Rank.Rank, w.byBlock(r)} })
	for b := range w.blocks {
		usual := middleOf(mapped(rows, func(row Row) float64 { return row.Leads[b] })).high
		for _, row := range rows {
			row.Leads[b] = usual - row.Leads[b]
		}
	}
	slices.SortStableFunc(rows, func(a, b Row) int { return cmp.Compare(mean(b.Leads), mean(a.Leads)) })
	shown := rows[:min(len(rows), mostRows)]
	slices.SortFunc(shown, func(a, b Row) int { return a.Rank - b.Rank })
	return Chart{snapshot.Period(w.scale), shown, len(rows) - len(shown)}
}
