package straggler

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// leastHeavier is how much busier a stage must be than the others. The last one nearly always is a little.
const leastHeavier = 0.2

// heavyStages returns their ranks, and the busy share of the heaviest.
func (j *job) heavyStages(pipeline []*stage) (found []snapshot.Straggler, heaviest float64) {
	for index, s := range pipeline {
		known := slices.DeleteFunc(slices.Clone(s.ranks), func(r *rank) bool { return r.known == nil || r.known.Kind != snapshot.UnevenSplit })
		windows, part := j.windows, 1.0
		if len(known) > 0 {
			w, exists := j.windowFor(millis(known[0].known.WindowMs))
			if windows, part = []window{w}, 0.5; !exists {
				found = append(found, mapped(known, func(r *rank) snapshot.Straggler { return *r.known })...)
				continue
			}
		}
		for _, w := range windows {
			busy := busyShares(pipeline, w)
			if !isHeavier(s, busy, w, part) || len(known) == 0 && !j.isSteadilyHeavier(pipeline, index, w) {
				continue
			}
			for _, r := range s.ranks {
				named := r.named(snapshot.UnevenSplit, busy[index]-mean(busy), w)
				named.Stage = &snapshot.Stage{
					Index: index, First: s.ranks[0].Rank.Rank, Size: len(s.ranks), Busy: round(busy[index]), OthersBusy: round(middleOf(busy).low),
				}
				found = append(found, named)
			}
			heaviest = max(heaviest, busy[index])
			break
		}
	}
	return found, heaviest
}

// busyShares is nil where time in operations is not time lost, so that stages cannot be compared.
func busyShares(pipeline []*stage, w window) (busy []float64) {
	isUnclear := func(r *rank) bool {
		return w.waited(r) > 1.05 || slices.ContainsFunc(r.Members, func(m *snapshot.Group) bool { return m.Waits.Blurred })
	}
	for _, s := range pipeline {
		if len(pipeline) < 2 || slices.ContainsFunc(s.ranks, isUnclear) {
			return nil
		}
		busy = append(busy, max(1-middleOf(mapped(s.ranks, w.waited)).high, 0))
	}
	return busy
}

// isHeavier asks it of all the stage's ranks, since a wait that is not watched may make some look busy.
func isHeavier(s *stage, busy []float64, w window, part float64) bool {
	least := 1 - slices.Max(mapped(s.ranks, w.waited))
	return busy != nil && least >= (1+part*leastHeavier)*middleOf(busy).low && least-mean(busy) >= part*leastLead
}

// isSteadilyHeavier is false where load that moves from replica to replica costs about as much as the split.
func (j *job) isSteadilyHeavier(pipeline []*stage, index int, w window) bool {
	s, finest := pipeline[index], j.windows[0]
	busy := busyShares(pipeline, finest)
	return isHeavier(s, busy, finest, 0.5) &&
		2*slices.Max(mapped(pipeline, finest.movingCost)) < busy[index]-mean(busy) &&
		steadiness(mapped(pipeline, func(s *stage) []float64 { return w.byBlock(s.ranks...) }))[index] > beyondChance(len(s.ranks)*len(pipeline))
}

// movingCost is what a stage's ranks wait, on average, for the one that is last in each block.
func (w window) movingCost(s *stage) (cost float64) {
	rows := mapped(s.ranks, func(r *rank) []float64 { return w.byBlock(r) })
	for b := range rows[0] {
		waits := mapped(rows, func(row []float64) float64 { return row[b] })
		cost += (mean(waits) - slices.Min(waits)) / float64(len(rows[0]))
	}
	return cost
}
