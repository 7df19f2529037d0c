package torchdump

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// groupKey tells a job's groups apart. Disjoint groups can share a name.
type groupKey struct {
	useKey
	roster *roster
}

type group struct {
	groupKey
	id, title string
	// uses are those of the members that left a dump, by rank in the group.
	uses   []*use
	byRank map[int]*use
	// hasFrozen says that a member's dump is frozen.
	hasFrozen bool
}

// world is the default group, whose list of ranks PyTorch often leaves empty.
func (j *Job) world(dumps []*Dump) *roster {
	size := 0
	seen := map[*roster]bool{}
	for _, d := range dumps {
		size = max(size, d.rank+1)
		for _, c := range d.configs {
			if r := j.rosters.of(c.ranks); !seen[r] && len(r.ranks) > 0 {
				seen[r] = true
				size = max(size, slices.Max(r.ranks)+1)
			}
		}
	}
	ranks := make([]int, size)
	for i := range ranks {
		ranks[i] = i
	}
	return newRoster(ranks)
}

// joinGroups returns the groups that some dump has entries of, with a use for every member.
func (j *Job) joinGroups(dumps []*Dump, byRank map[int]*Dump, world *roster) []*group {
	var groups []*group
	for _, d := range dumps {
		byName := func(a, b *use) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.backend, b.backend)) }
		for _, u := range slices.SortedFunc(maps.Values(d.uses), byName) {
			if u.group != nil {
				continue
			}
			g := &group{groupKey: groupKey{u.useKey, j.rosterOf(u, dumps, world)}, title: u.title(), byRank: map[int]*use{}}
			g.id = fmt.Sprintf("%s:%s:%d", u.backend, u.name, g.roster.ranks[0])
			for i, rank := range g.roster.ranks {
				if member := byRank[rank]; member != nil {
					g.admit(member, i)
				}
			}
			groups = append(groups, g)
		}
	}
	return groups
}

func (g *group) admit(d *Dump, rank int) {
	u := d.uses[g.useKey]
	if u == nil {
		u = &use{useKey: g.useKey, dump: d}
		d.uses[g.useKey] = u
	}
	if u.group == nil {
		u.group, u.rank = g, rank
		g.uses, g.byRank[rank] = append(g.uses, u), u
	}
}

func (j *Job) rosterOf(u *use, dumps []*Dump, world *roster) *roster {
	if c, known := u.dump.configs[u.name]; known && len(j.rosters.of(c.ranks).ranks) > 0 {
		return j.rosters.of(c.ranks)
	}
	if u.name == "0" || u.desc == "default_pg" {
		return world
	}
	var users []int
	for _, d := range dumps {
		c, configured := d.configs[u.name]
		if configured && j.rosters.of(c.ranks).has(u.dump.rank) {
			return j.rosters.of(c.ranks)
		}
		if configured || d.uses[u.useKey] != nil {
			users = append(users, d.rank)
		}
	}
	return newRoster(users)
}

// title is PyTorch's description of the group, which many groups share, and its name.
func (u *use) title() string {
	desc := cmp.Or(u.desc, u.dump.configs[u.name].desc)
	if desc == "" || desc == "undefined" || desc == u.name {
		return u.name
	}
	return desc + ":" + u.name
}

// localIDs maps group names to the keys of pg_status. Both count up as groups are created,
// so where they are equally many they pair off in order. Entries, which have both, check that.
func (d *Dump) localIDs() map[string]int64 {
	if d.ids != nil {
		return d.ids
	}
	d.ids = map[string]int64{}
	var names []int
	for name := range d.configs {
		if value, err := strconv.Atoi(name); err == nil {
			names = append(names, value)
		}
	}
	if len(names) == len(d.configs) && len(names) == len(d.statuses) {
		slices.Sort(names)
		for i, id := range slices.Sorted(maps.Keys(d.statuses)) {
			d.ids[strconv.Itoa(names[i])] = id
		}
	}
	for _, u := range d.uses {
		if id, paired := d.ids[u.name]; u.listed && paired && id != u.localID {
			clear(d.ids)
		}
	}
	return d.ids
}
