// Package straggler finds the ranks that steadily hold up a job which still runs.
//
// Members leave a collective together, so the one that came last spends the least time in it. Its
// victims come late to their other groups, though, so a rank's waits are summed over all its groups,
// and compared with those of its likes: the ranks of the same pipeline stage, in groups of the same
// sizes. A rank that waits steadily less than they do is late.
//
// Lateness is not yet cost. Operations that overlap computation all show the same lead, so of
// those only one in each step counts. And whatever a rank waits for a peer is passed on, not caused.
package straggler

import (
	"cmp"
	"math"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// mostNamed bounds what every process has to read.
const mostNamed = 64

// Rank is one that reports its timing.
type Rank struct {
	Rank, Device int
	*snapshot.Snapshot
	// Members are its parts in the groups that are in use, in the order of their making.
	Members []*snapshot.Group
	// Shared says that its process holds other ranks too.
	Shared bool
}

// Find returns the stragglers, the costliest first. Those in known need only half the evidence,
// and stay while there is none either way. The ranks are in order.
func Find(ranks []Rank, known []snapshot.Straggler) []snapshot.Straggler {
	j := newJob(ranks, known)
	var found []snapshot.Straggler
	for _, pipeline := range j.pipelines {
		heavy, busy := j.heavyStages(pipeline)
		found = append(found, heavy...)
		for _, stage := range pipeline {
			for _, likes := range stage.likes {
				found = append(found, j.slowRanks(likes, busy)...)
			}
		}
	}
	// A rank may be the slow one of a heavy stage.
	slices.SortFunc(found, func(a, b snapshot.Straggler) int { return cmp.Or(a.Rank-b.Rank, cmp.Compare(a.Kind, b.Kind)) })
	found = slices.CompactFunc(found, func(a, b snapshot.Straggler) bool { return a.Rank == b.Rank })
	Sort(found)
	return found[:min(len(found), mostNamed)]
}

// Sort puts the costliest first.
func Sort(stragglers []snapshot.Straggler) {
	slices.SortFunc(stragglers, func(a, b snapshot.Straggler) int { return cmp.Or(cmp.Compare(b.Cost, a.Cost), a.Rank-b.Rank) })
}

func (r *rank) named(kind snapshot.SlowKind, cost float64, w window) snapshot.Straggler {
	s := snapshot.Straggler{
		Rank: r.Rank.Rank, Process: r.Process.ID, Host: r.Process.Host, Kind: kind,
		Cost: round(cost), WindowMs: w.length().Milliseconds(), Side: snapshot.UnknownSide,
	}
	if r.Device >= 0 {
		s.GPU = &snapshot.GPU{Device: r.Device}
	}
	return s
}

func round(share float64) float64 { return math.Round(min(share, 1)*1000) / 1000 }
