package cluster

import (
	"cmp"
	"slices"
	"strings"
	"time"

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

func (c circle) hasDeparted() bool {
	return slices.ContainsFunc(c.members, func(e *Entry) bool {
		return e.Gone || e.State == snapshot.Exited || e.State == snapshot.Ended
	})
}

// ended is the reason to give for ending the circle, if collwatch has ended one of it.
func (c circle) ended() string {
	for _, e := range c.members {
		if e.State == snapshot.Ended {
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
	slices.SortFunc(entries, func(a, b *Entry) int {
		return cmp.Or(cmp.Compare(a.Process.Rank, b.Process.Rank), strings.Compare(a.Process.ID, b.Process.ID))
	})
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

// dropEarlierRuns keeps a process that is not live only if it ran beside a live one, and
// not beside any whose seat has since been taken. Times are all on the store's clock.
func dropEarlierRuns(entries []*Entry) []*Entry {
	var firstBirth time.Time
	for _, e := range entries {
		if e.live && (firstBirth.IsZero() || e.born.Before(firstBirth)) {
			firstBirth = e.born
		}
	}
	if firstBirth.IsZero() {
		return nil
	}
	replaced := lastWriteOfReplaced(entries)
	return slices.DeleteFunc(entries, func(e *Entry) bool {
		return !e.live && (e.written.Before(firstBirth) || !e.born.After(replaced))
	})
}

func lastWriteOfReplaced(entries []*Entry) (last time.Time) {
	if !slices.ContainsFunc(entries, func(e *Entry) bool { return !e.live }) {
		return last
	}
	// Ranks of one job can share a seat by giving two groups one name; its restart repeats the rank too.
	type place struct {
		seat
		rank int
	}
	holders := map[place]*Entry{}
	for _, e := range entries {
		for g := range e.Groups {
			p := place{seatIn(&e.Groups[g]), e.Process.Rank}
			loser := holders[p]
			if p.size < 2 || loser == e {
				continue
			}
			if loser == nil || !loser.live && (e.live || e.born.After(loser.born)) {
				holders[p] = e
			} else {
				loser = e
			}
			if loser != nil && !loser.live && loser.written.After(last) {
				last = loser.written
			}
		}
	}
	return last
}

// seating says which groups join processes.
type seating struct {
	holders map[seat]*Entry
	// inUse has the groups that some live process has not left.
	inUse map[table]bool
	// contested has the groups, and the parts of them, in which two processes hold one seat.
	contested map[table]bool
}

func newSeating(entries []*Entry) seating {
	s := seating{map[seat]*Entry{}, map[table]bool{}, map[table]bool{}}
	type claim struct {
		seat
		origin string
	}
	rivals := map[claim]*Entry{}
	for _, e := range entries {
		for g := range e.Groups {
			group := &e.Groups[g]
			if group.Left || group.Size < 2 {
				continue
			}
			whole := table{group: group.ID, size: group.Size}
			s.inUse[whole] = s.inUse[whole] || e.live
			holder := s.holders[seatIn(group)]
			if holder == nil || holder == e {
				s.holders[seatIn(group)] = e
				continue
			}
			s.contested[whole] = true
			c := claim{seatIn(group), e.Origin}
			if holder.Origin == e.Origin || rivals[c] != nil && rivals[c] != e {
				s.contested[table{group.ID, group.Size, e.Origin}] = true
			}
			rivals[c] = e
		}
	}
	return s
}

func (s seating) tableOf(e *Entry, group *snapshot.Group) (table, bool) {
	t := table{group: group.ID, size: group.Size}
	if holder := s.holders[seatIn(group)]; !s.inUse[t] || group.Left && holder != nil && holder != e {
		return t, false
	}
	if s.contested[t] {
		t.origin = e.Origin
	}
	return t, !s.contested[t]
}

// seatGuests moves each ranked process that has no group, such as one that is still
// compiling, into the only circle of its world size, if that lacks its rank.
func seatGuests(all []circle) []circle {
	isGuest := func(c circle) bool {
		e := c.members[0]
		return len(e.Groups) == 0 && e.Process.Rank >= 0 && e.Process.WorldSize > 1
	}
	seated := slices.DeleteFunc(slices.Clone(all), isGuest)
	if len(seated) == len(all) {
		return all
	}
	hosts, taken := map[int][]int{}, map[[2]int]bool{}
	for i, c := range seated {
		size := c.members[0].Process.WorldSize
		hosts[size] = append(hosts[size], i)
		for _, e := range c.members {
			taken[[2]int{size, e.Process.Rank}] = true
		}
	}
	for _, c := range all {
		if !isGuest(c) {
			continue
		}
		guest := c.members[0]
		size := guest.Process.WorldSize
		place := [2]int{size, guest.Process.Rank}
		switch {
		case len(hosts[size]) == 1 && !taken[place]:
			host := &seated[hosts[size][0]]
			host.guests = append(host.guests, guest)
		case len(hosts[size]) == 0:
			hosts[size] = []int{len(seated)}
			fallthrough
		default:
			seated = append(seated, c)
		}
		taken[place] = true
	}
	return seated
}
