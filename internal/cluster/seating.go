package cluster

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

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
