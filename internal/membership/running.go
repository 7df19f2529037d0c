package membership

import (
	"cmp"
	"math"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Run is processes that can wait for each other. Verdicts and orders never reach past a run.
type Run struct {
	Members []*Member
	// Contested says that two processes claim one rank of a group.
	Contested bool
}

// Missing counts the processes that the run should have, and has not.
func (r Run) Missing() int {
	expected := 0
	for _, m := range r.Members[:min(len(r.Members), 64)] {
		expected = max(expected, ExpectedProcesses(m.Snapshot))
	}
	return max(0, expected-len(r.Members))
}

// Running returns the runs that have a live member. It may rename the groups in the snapshots.
func Running(members []*Member) []Run {
	members = dropEarlierRuns(members)
	alignGenerations(members)
	members = dropOusted(members)
	SortByRank(members)
	uses := surveyGroups(members)
	var runs []Run
	for _, connected := range connect(members, uses.connection) {
		if slices.ContainsFunc(connected, (*Member).IsLive) {
			runs = append(runs, Run{connected, slices.ContainsFunc(connected, uses.isContested)})
		}
	}
	return addGroupless(runs)
}

// SortByRank puts the processes without a rank first.
func SortByRank(members []*Member) {
	slices.SortFunc(members, func(a, b *Member) int {
		return cmp.Or(cmp.Compare(a.Process.Rank, b.Process.Rank), cmp.Compare(a.Process.ID, b.Process.ID))
	})
}

// dropEarlierRuns leaves out a process that was last heard before any of those began that now
// report its groups, or that ran beside them. The latter are kept to tell the generations apart.
func dropEarlierRuns(members []*Member) []*Member {
	began := map[lineage]int64{}
	isEarlier := func(m *Member) bool {
		first := int64(math.MaxInt64)
		for i := 0; !m.Reports() && i < len(m.Groups); i++ {
			first = min(first, cmp.Or(began[lineageOf(&m.Groups[i])], math.MaxInt64))
		}
		return first != math.MaxInt64 && m.TakenAt < first
	}
	for _, leaveOut := range []func(*Member) bool{func(m *Member) bool { return !m.Reports() }, isEarlier} {
		for _, m := range slices.DeleteFunc(slices.Clone(members), leaveOut) {
			for i := range m.Groups {
				l := lineageOf(&m.Groups[i])
				began[l] = min(m.Process.StartedAt, cmp.Or(began[l], math.MaxInt64))
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(members), isEarlier)
}

// dropOusted leaves out a process that does not report, and whose place one that does has taken.
// Only a clock that was set back lets the two into one generation.
func dropOusted(members []*Member) []*Member {
	type place struct {
		group            string
		rank, globalRank int
	}
	taken := map[place]bool{}
	for _, reports := range []bool{false, true} {
		for _, m := range members {
			for i := 0; m.Reports() == reports && i < len(m.Groups); i++ {
				p := place{m.Groups[i].ID, m.Groups[i].Rank, m.Process.Rank}
				if _, claimed := taken[p]; m.Groups[i].Size > 1 && (claimed || !reports) {
					taken[p] = reports
				}
			}
		}
	}
	return slices.DeleteFunc(members, func(m *Member) bool {
		return !m.Reports() && slices.ContainsFunc(m.Groups, func(g snapshot.Group) bool { return taken[place{g.ID, g.Rank, m.Process.Rank}] })
	})
}

// connection is a group; or, where its ranks are contested, the part of it with one origin.
type connection struct {
	group  string
	size   int
	origin string
}

// groupUses says of each connection whether a live process is still in it, and whether two
// processes claim one of its ranks.
type groupUses struct{ inUse, contested map[connection]bool }

func surveyGroups(members []*Member) groupUses {
	uses := groupUses{map[connection]bool{}, map[connection]bool{}}
	claims := map[connection][]claim{}
	for _, m := range members {
		for i := range m.Groups {
			if g := &m.Groups[i]; !g.Left && g.Size > 1 {
				whole := connection{group: g.ID, size: g.Size}
				claims[whole] = append(claims[whole], claim{m, g.Rank})
			}
		}
	}
	for whole, all := range claims {
		uses.inUse[whole] = slices.ContainsFunc(all, func(c claim) bool { return c.IsLive() })
		slices.SortFunc(all, func(a, b claim) int { return cmp.Or(a.rank-b.rank, cmp.Compare(a.Origin, b.Origin)) })
		for i, c := range all[1:] {
			if rival := all[i]; rival.rank == c.rank && rival.Member != c.Member {
				uses.contested[whole] = true
				if rival.Origin == c.Origin {
					uses.contested[connection{whole.group, whole.size, c.Origin}] = true
				}
			}
		}
	}
	return uses
}

type claim struct {
	*Member
	rank int
}

func (u groupUses) connection(m *Member, g *snapshot.Group) (c connection, connects bool) {
	if c = (connection{group: g.ID, size: g.Size}); !u.inUse[c] || !u.contested[c] {
		return c, u.inUse[c]
	}
	c.origin = m.Origin
	return c, !u.contested[c]
}

func (u groupUses) isContested(m *Member) bool {
	return len(u.contested) > 0 && slices.ContainsFunc(m.Groups, func(g snapshot.Group) bool {
		return u.contested[connection{group: g.ID, size: g.Size}]
	})
}

// connect splits members into the sets that share connections, keeping their order.
func connect(members []*Member, connectionOf func(*Member, *snapshot.Group) (connection, bool)) (sets [][]*Member) {
	parent := make([]int, len(members))
	root := func(i int) int {
		for ; parent[i] != i; i = parent[i] {
			parent[i] = parent[parent[i]]
		}
		return i
	}
	first := map[connection]int{}
	for i, m := range members {
		parent[i] = i
		for g := range m.Groups {
			if c, connects := connectionOf(m, &m.Groups[g]); connects && c.size > 1 {
				if other, seen := first[c]; seen {
					parent[root(i)] = root(other)
				} else {
					first[c] = i
				}
			}
		}
	}
	setOf := map[int]int{}
	for i, m := range members {
		set, seen := setOf[root(i)]
		if !seen {
			set, setOf[root(i)], sets = len(sets), len(sets), append(sets, nil)
		}
		sets[set] = append(sets[set], m)
	}
	return sets
}

// addGroupless moves each ranked process that has no group, such as one that is still
// compiling, into the only run of its world size, if that lacks its rank.
func addGroupless(all []Run) []Run {
	isGroupless := func(r Run) bool {
		m := r.Members[0]
		return len(m.Groups) == 0 && m.Process.Rank >= 0 && m.Process.WorldSize > 1
	}
	runs := slices.DeleteFunc(slices.Clone(all), isGroupless)
	if len(runs) == len(all) {
		return all
	}
	ofSize, taken := map[int][]int{}, map[[2]int]bool{}
	for i, r := range runs {
		size := r.Members[0].Process.WorldSize
		ofSize[size] = append(ofSize[size], i)
		for _, m := range r.Members {
			taken[[2]int{size, m.Process.Rank}] = true
		}
	}
	for _, r := range slices.DeleteFunc(all, func(r Run) bool { return !isGroupless(r) }) {
		size := r.Members[0].Process.WorldSize
		place := [2]int{size, r.Members[0].Process.Rank}
		if only := ofSize[size]; len(only) == 1 && !taken[place] {
			runs[only[0]].Members = append(runs[only[0]].Members, r.Members[0])
		} else if runs = append(runs, r); len(only) == 0 {
			ofSize[size] = []int{len(runs) - 1}
		}
		taken[place] = true
	}
	return runs
}
