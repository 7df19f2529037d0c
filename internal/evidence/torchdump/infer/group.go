package infer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// groupKey tells a job's groups apart. Disjoint groups can share a name.
type groupKey struct {
	groupName
	list *rankList
}

type group struct {
	groupKey
	id, title string
	// members are those that left a dump, by rank in the group.
	members []*member
	byRank  map[int]*member
	// diverged is the first collective on which they differ, or 0.
	diverged uint64
}

func (g *group) isPair() bool { return len(g.list.ranks) == 2 }

// world is the default group, whose list of ranks PyTorch often leaves empty.
func (j *Job) world(dumps []*Digest) *rankList {
	size := 0
	seen := map[*rankList]bool{}
	for _, d := range dumps {
		size = max(size, d.rank+1)
		for _, c := range d.configs {
			if r := j.rankLists.of(c.ranks); !seen[r] && len(r.ranks) > 0 {
				seen[r] = true
				size = max(size, slices.Max(r.ranks)+1)
			}
		}
	}
	ranks := make([]int, size)
	for i := range ranks {
		ranks[i] = i
	}
	return newRankList(ranks)
}

// joinGroups returns the groups that some dump has entries of, with every member that left a dump.
func (j *Job) joinGroups(dumps []*Digest, byRank map[int]*Digest, world *rankList) []*group {
	var groups []*group
	for _, d := range dumps {
		byName := func(a, b *member) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.backend, b.backend)) }
		for _, m := range slices.SortedFunc(maps.Values(d.members), byName) {
			if m.group != nil {
				continue
			}
			g := &group{groupKey: groupKey{m.groupName, j.ranksOf(m, dumps, world)}, title: m.title(), byRank: map[int]*member{}}
			g.id = fmt.Sprintf("%s:%s:%d", m.backend, m.name, g.list.ranks[0])
			for i, rank := range g.list.ranks {
				if other := byRank[rank]; other != nil {
					g.admit(other, i)
				}
			}
			groups = append(groups, g)
		}
	}
	return groups
}

func (g *group) admit(d *Digest, rank int) {
	m := d.members[g.groupName]
	if m == nil {
		m = &member{groupName: g.groupName, dump: d}
		d.members[g.groupName] = m
	}
	if m.group == nil {
		m.group, m.rank = g, rank
		g.members, g.byRank[rank] = append(g.members, m), m
	}
}

func (j *Job) ranksOf(m *member, dumps []*Digest, world *rankList) *rankList {
	if c, known := m.dump.configs[m.name]; known && len(j.rankLists.of(c.ranks).ranks) > 0 {
		return j.rankLists.of(c.ranks)
	}
	if m.name == "0" || m.desc == "default_pg" {
		return world
	}
	var users []int
	for _, d := range dumps {
		c, configured := d.configs[m.name]
		if configured && j.rankLists.of(c.ranks).has(m.dump.rank) {
			return j.rankLists.of(c.ranks)
		}
		if configured || d.members[m.groupName] != nil {
			users = append(users, d.rank)
		}
	}
	return newRankList(users)
}

// title is PyTorch's description of the group, which many groups share, and its name.
func (m *member) title() string {
	desc := cmp.Or(m.desc, m.dump.configs[m.name].desc)
	if desc == "" || desc == "undefined" || desc == m.name {
		return m.name
	}
	return desc + ":" + m.name
}

// localIDs maps group names to the keys of pg_status. Both count up as groups are created,
// so where they are equally many they pair off in order. Entries, which have both, check that.
func (d *Digest) localIDs() map[string]int64 {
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
	for _, m := range d.members {
		if id, paired := d.ids[m.name]; m.listed && paired && id != m.localID {
			clear(d.ids)
		}
	}
	return d.ids
}
