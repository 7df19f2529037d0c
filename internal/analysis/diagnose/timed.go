package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/straggler"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Timed returns the ranks whose time is accounted for, in order.
func Timed(inputs []Input) []straggler.Rank { return newJob(inputs).timed() }

func (j *job) timed() (ranks []straggler.Rank) {
	for _, n := range j.workers {
		r := straggler.Rank{Rank: n.rank, Device: n.device, Snapshot: n.process.Snapshot, Shared: len(n.process.workers) > 1}
		for _, s := range n.members {
			if s.Waits != nil && s.Size > 1 && !s.replaced() {
				r.Members = append(r.Members, s.Group)
			}
		}
		// Waits that go unseen would look like work.
		unwatched := slices.ContainsFunc(n.members, func(s *member) bool { return s.Unwatched != "" && !s.OnHost && !s.Left })
		if r.Timing != nil && len(r.Members) > 0 && j.byRank[n.rank] == n && !unwatched {
			ranks = append(ranks, r)
		}
	}
	slices.SortFunc(ranks, func(a, b straggler.Rank) int { return a.Rank - b.Rank })
	return ranks
}

func (j *job) stragglers() []snapshot.Straggler {
	all := []snapshot.Straggler{}
	for _, p := range j.processes {
		all = append(all, p.Stragglers...)
	}
	straggler.Sort(all)
	return all
}
