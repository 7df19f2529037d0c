package cluster

import (
	"cmp"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// circle is a set of processes that can wait for each other. A job's key may be shared by
// earlier runs and by unrelated jobs, so diagnoses and orders never reach past a circle.
type circle struct {
	// members are joined through groups.
	members []*Entry
	// guests have no group yet, and belong here by their launcher's rank.
	guests []*Entry
	// contested says that two running processes claim one rank of a group.
	contested bool
}

func (c circle) everyone() []*Entry { return slices.Concat(c.members, c.guests) }

func (c circle) isTroubled() bool {
	return slices.ContainsFunc(c.everyone(), func(e *Entry) bool { return e.live && isTroubled(&e.Snapshot) })
}

func (c circle) hasDeparted() bool {
	return slices.ContainsFunc(c.members, func(e *Entry) bool {
		return e.Gone || e.State == snapshot.Exited || e.State == snapshot.Ended
	})
}

// ended is the reason to give for ending the circle, if collwatch has ended one of it.
func (c circle) ended(tolerant bool) string {
	for _, e := range c.members {
		if e.State == snapshot.Ended && endsTheJob(&e.Snapshot, tolerant) {
			return describe(e.Process) + " has failed"
		}
	}
	return ""
}

// seat is one rank of one group.
type seat struct {
	group      string
	size, rank int
}

func seatIn(group *snapshot.Group) seat { return seat{group.ID, group.Size, group.Rank} }

// table is a group; or, where its seats are contested, the part of it with one origin.
type table struct {
	group  string
	size   int
	origin string
}

// circles sorts entries, with live set, into circles that have a live process.
func circles(entries []*Entry) []circle {
	slices.SortFunc(entries, byRank)
	var all []circle
	for _, related := range connect(entries, func(_ *Entry, group *snapshot.Group) (table, bool) {
		return table{group: group.ID, size: group.Size}, true
	}) {
		current := dropEarlierRuns(related)
		seating := newSeating(current)
		for _, members := range connect(current, seating.tableOf) {
			if slices.ContainsFunc(members, isLive) {
				all = append(all, circle{members: members, contested: len(seating.contested) > 0})
			}
		}
	}
	return seatGuests(all)
}

func byRank(a, b *Entry) int {
	return cmp.Or(cmp.Compare(a.Process.Rank, b.Process.Rank), strings.Compare(a.Process.ID, b.Process.ID))
}

func isLive(e *Entry) bool { return e.live }

// connect splits entries into the sets that share tables, keeping their order.
func connect(entries []*Entry, tableOf func(*Entry, *snapshot.Group) (table, bool)) [][]*Entry {
	parent := make([]int, len(entries))
	root := func(i int) int {
		for parent[i] != i {
			parent[i] = parent[parent[i]]
			i = parent[i]
		}
		return i
	}
	first := map[table]int{}
	for i, e := range entries {
		parent[i] = i
		for g := range e.Groups {
			t, shared := tableOf(e, &e.Groups[g])
			if !shared || t.size < 2 {
				continue
			}
			if other, seen := first[t]; seen {
				parent[root(i)] = root(other)
			} else {
				first[t] = i
			}
		}
	}
	var sets [][]*Entry
	setOf := map[int]int{}
	for i, e := range entries {
		set, seen := setOf[root(i)]
		if !seen {
			set, setOf[root(i)], sets = len(sets), len(sets), append(sets, nil)
		}
		sets[set] = append(sets[set], e)
	}
	return sets
}
