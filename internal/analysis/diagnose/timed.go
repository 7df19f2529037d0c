package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/straggler"
)

// Timed returns the ranks whose time is accounted for, in order.
func Timed(inputs []Input) []straggler.Rank { return timed(newJob(inputs).Ranks) }

// Timed is the same for a job that has been diagnosed.
func (d *Diagnosis) Timed() []straggler.Rank { return timed(d.Ranks) }

func timed(all []*Rank) (ranks []straggler.Rank) {
	claims := map[int]int{}
	for _, r := range all {
		claims[r.Number]++
	}
	for _, r := range all {
		t := straggler.Rank{Rank: r.Number, Device: r.Device, Snapshot: r.Process.Snapshot, Shared: len(r.Process.Ranks) > 1}
		for _, s := range r.Members {
			if s.Waits != nil && s.Size > 1 && !s.replaced() {
				t.Members = append(t.Members, s.Group)
			}
		}
		// Waits that go unseen would look like work.
		unwatched := slices.ContainsFunc(r.Members, func(s *Member) bool { return s.Unwatched != "" && !s.OnHost && !s.Left })
		if t.Timing != nil && len(t.Members) > 0 && r.Number >= 0 && claims[r.Number] == 1 && !unwatched {
			ranks = append(ranks, t)
		}
	}
	slices.SortFunc(ranks, func(a, b straggler.Rank) int { return a.Rank - b.Rank })
	return ranks
}
