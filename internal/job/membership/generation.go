package membership

import (
	"cmp"
	"math"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// skewMs is how far off the times at which processes joined a group may be.
	skewMs = 250
	// runAhead is how far apart the counts of a group's members may be.
	runAhead = 16
)

// tenure is one process's holdings in a lineage.
type tenure struct {
	holdings      []holding
	first, latest holding
	// shift is what its own count of the generations falls short by.
	shift int
}

// align makes the numbers of the generations, and so the groups' IDs, mean the same to all.
// Each process counts for itself, so one that replaces another starts too low.
func (l lineage) align() {
	if !slices.ContainsFunc(l, func(h holding) bool { return h.generation > 1 || !h.Reports() }) {
		return
	}
	var tenures []*tenure
	for i, h := range l {
		if h.dropped {
			continue
		}
		if i == 0 || l[i-1].process != h.process {
			tenures = append(tenures, &tenure{holdings: l[i:i], first: h, latest: h})
		}
		t := tenures[len(tenures)-1]
		if t.holdings = t.holdings[:len(t.holdings)+1]; h.generation < t.first.generation {
			t.first = h
		} else if h.generation > t.latest.generation {
			t.latest = h
		}
	}
	shiftPastPredecessors(tenures)
	shiftToNearest(tenures)
	for _, t := range slices.DeleteFunc(tenures, func(t *tenure) bool { return t.shift == 0 }) {
		name, _ := snapshot.SplitGroupID(t.first.group.ID)
		renamed := map[string]string{}
		for i, h := range t.holdings {
			t.holdings[i].generation += t.shift
			renamed[h.group.ID] = snapshot.GroupID(name, h.generation+t.shift)
		}
		t.first.RenameGroups(func(id string) string { return cmp.Or(renamed[id], id) })
	}
}

// shiftPastPredecessors starts a process where the one left off that had held its rank, and was
// last heard before it joined.
func shiftPastPredecessors(tenures []*tenure) {
	holders := map[[2]int]*tenure{}
	for _, t := range tenures {
		if before := holders[t.first.place()]; before != nil && !before.first.Reports() && before.first.TakenAt <= t.first.joined()+skewMs {
			t.shift = max(0, before.latest.generation+before.shift-t.first.generation+1)
		}
		holders[t.first.place()] = t
	}
}

// place has the global rank too, since one job may give two of its groups one name.
func (h holding) place() [2]int { return [2]int{h.group.Rank, h.Process.Rank} }

// generation is what a lineage's members show of one.
type generation struct {
	began int64
	// left is the part of a member that has left it, or nil.
	left *snapshot.Group
}

// shiftToNearest is for a process whose predecessor left no trace. Members join a generation
// at about the same time, so it belongs to the one that began nearest to when it joined.
func shiftToNearest(tenures []*tenure) {
	generations := map[int]generation{}
	for _, t := range tenures {
		for _, h := range t.holdings {
			g := generations[h.generation+t.shift]
			g.began = min(h.joined(), cmp.Or(g.began, h.joined()))
			if h.group.Left && h.group.Unwatched == "" {
				g.left = h.group
			}
			generations[h.generation+t.shift] = g
		}
	}
	for _, t := range tenures {
		own := t.latest.generation + t.shift
		nearest, least := own, t.latest.distanceTo(generations[own])-skewMs
		for number, g := range generations {
			if d := t.latest.distanceTo(g); number > own && cmp.Or(cmp.Compare(d, least), number-nearest) < 0 {
				nearest, least = number, d
			}
		}
		t.shift += nearest - own
	}
}

func (h holding) joined() int64 { return cmp.Or(h.group.JoinedAt, h.Process.StartedAt) }

// distanceTo is boundless if a member left the generation with a count that h's cannot match.
func (h holding) distanceTo(g generation) int64 {
	if own := h.group; g.left != nil && own.Unwatched == "" &&
		(own.Finished > g.left.Issued+runAhead || h.Reports() && own.Issued+runAhead < g.left.Finished) {
		return math.MaxInt64
	}
	return max(h.joined()-g.began, g.began-h.joined())
}
