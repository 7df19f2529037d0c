package membership

import (
	"cmp"
	"math"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// A group that is made again under its old name is a new generation. Each process numbers the
// generations by counting its own, so one that replaces another starts too low.

const (
	// skewMs is how far off the times at which processes joined a group may be.
	skewMs = 250
	// runAhead is how far apart the counts of a group's members may be.
	runAhead = 16
)

// lineage is all generations of a group.
type lineage struct {
	name string
	size int
}

func lineageOf(g *snapshot.Group) lineage {
	name, _ := snapshot.SplitGroupID(g.ID)
	return lineage{name, g.Size}
}

// tenure is one process's hold on one rank of a lineage.
type tenure struct {
	member *Member
	// first and latest are the earliest and the last generation that it lists.
	first, latest holding
	// shift is what its own count falls short by.
	shift int
	// doubtful says that it seems to have followed a process that still reports.
	doubtful bool
}

type holding struct {
	*snapshot.Group
	generation int
	joined     int64
}

// alignGenerations renames groups in the snapshots, so that an ID means the same in all of them.
// It sorts the members by age.
func alignGenerations(members []*Member) {
	slices.SortFunc(members, func(a, b *Member) int {
		return cmp.Or(cmp.Compare(a.Process.StartedAt, b.Process.StartedAt), cmp.Compare(a.Process.ID, b.Process.ID))
	})
	lineages := map[lineage][]tenure{}
	for _, m := range members {
		for i := range m.Groups {
			if g := &m.Groups[i]; g.Size > 1 {
				lineages[lineageOf(g)] = addTenure(lineages[lineageOf(g)], m, g)
			}
		}
	}
	for l, tenures := range lineages {
		shiftPastPredecessors(tenures)
		shiftToNearest(l, tenures)
		for i, t := range tenures {
			// A process with several ranks of the group is renamed once.
			if t.shift > 0 && (i == 0 || tenures[i-1].member != t.member) {
				t.member.RenameGroups(func(id string) string {
					if name, generation := snapshot.SplitGroupID(id); name == l.name {
						return snapshot.GroupID(name, generation+t.shift)
					}
					return id
				})
			}
		}
	}
}

func addTenure(tenures []tenure, m *Member, g *snapshot.Group) []tenure {
	h := holdingOf(m, g)
	for i := len(tenures) - 1; i >= 0 && tenures[i].member == m; i-- {
		if t := &tenures[i]; t.first.Rank == h.Rank {
			if h.generation < t.first.generation {
				t.first = h
			} else if h.generation > t.latest.generation {
				t.latest = h
			}
			return tenures
		}
	}
	return append(tenures, tenure{member: m, first: h, latest: h})
}

func holdingOf(m *Member, g *snapshot.Group) holding {
	_, generation := snapshot.SplitGroupID(g.ID)
	return holding{g, generation, cmp.Or(g.JoinedAt, m.Process.StartedAt)}
}

// shiftPastPredecessors starts a process where the one that held its rank before left off.
// Two that both report are rivals, of different jobs.
func shiftPastPredecessors(tenures []tenure) {
	// With the global rank, since one job may give two of its groups one name.
	holders := make(map[[2]int]*tenure, len(tenures))
	for i := range tenures {
		t := &tenures[i]
		place := [2]int{t.first.Rank, t.member.Process.Rank}
		if before := holders[place]; before != nil && (!before.member.Reports() || !t.member.Reports()) {
			t.doubtful = before.member.Reports() || before.doubtful
			t.shift = max(0, before.latest.generation+before.shift-t.first.generation+1)
		}
		holders[place] = t
	}
}

// generation is what a lineage's members show of one.
type generation struct {
	began int64
	// left is the part of a member that has left it, or nil.
	left *snapshot.Group
	// sure says that it has a member that is not doubtful.
	sure bool
}

// shiftToNearest is for a process whose predecessor left no trace. Members join a generation
// at about the same time, so it belongs to the one that began nearest to when it joined.
func shiftToNearest(l lineage, tenures []tenure) {
	if !slices.ContainsFunc(tenures, func(t tenure) bool { return t.latest.generation+t.shift > 1 }) {
		return
	}
	generations := map[int]generation{}
	for _, t := range tenures {
		for i := range t.member.Groups {
			if h := holdingOf(t.member, &t.member.Groups[i]); lineageOf(h.Group) == l {
				g := generations[h.generation+t.shift]
				g.began, g.sure = min(h.joined, cmp.Or(g.began, h.joined)), g.sure || !t.doubtful
				if h.Left && h.Unwatched == "" {
					g.left = h.Group
				}
				generations[h.generation+t.shift] = g
			}
		}
	}
	for i := range tenures {
		t := &tenures[i]
		own := t.latest.generation + t.shift
		nearest, least := own, t.distanceTo(generations[own])-skewMs
		for number, g := range generations {
			if d := t.distanceTo(g); number > own && g.sure && cmp.Or(cmp.Compare(d, least), number-nearest) < 0 {
				nearest, least = number, d
			}
		}
		t.shift += nearest - own
	}
}

func (t *tenure) distanceTo(g generation) int64 {
	if t.isOutcounted(g) {
		return math.MaxInt64
	}
	return max(t.latest.joined-g.began, g.began-t.latest.joined)
}

// isOutcounted reports whether a member left the generation with a count that t's cannot match.
func (t *tenure) isOutcounted(g generation) bool {
	own := t.latest
	return g.left != nil && own.Unwatched == "" &&
		(own.Finished > g.left.Issued+runAhead || t.member.Reports() && own.Issued+runAhead < g.left.Finished)
}
