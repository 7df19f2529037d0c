package torchlog

import (
	"cmp"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// This file works out who belongs to each group. A log names only those that have timed out in it.

type group struct {
	name string
	// members are by global rank.
	members map[int]*position
	// size is the least that it can have, or with sized the true one.
	size  int
	sized bool
	// ranks are the members' global ranks, if they follow a rule that shows. The count is not set.
	ranks *snapshot.Run
	// doubt says why the members' numbers may not be comparable.
	doubt string
}

func (g *group) timeouts() (all []*position) {
	return slices.DeleteFunc(inOrder(g.members), func(p *position) bool { return p.timeout == nil })
}

// measure takes the size from the sizes of the collectives, if they agree, or from a desync report.
func (g *group) measure() {
	stated := 0
	for _, p := range g.members {
		g.size = max(g.size, p.groupRank+1)
	}
	for _, p := range g.timeouts() {
		size := p.timeout.groupSize()
		if p.report != nil {
			for member := range p.report.states {
				g.size = max(g.size, member+1)
			}
			if p.report.whole {
				size = len(p.report.states)
			}
		}
		if size != 0 && stated != 0 && size != stated {
			return
		}
		stated = cmp.Or(size, stated)
	}
	if stated >= g.size && stated > 0 {
		g.size, g.sized = stated, true
	}
}

// number finds the members' global ranks. Those of nearly every group are evenly spaced.
func (j *job) number(g *group) {
	members, taken := inOrder(g.members), map[int]bool{}
	for _, p := range members {
		if taken[p.groupRank] || p.unprefixed && g.name != defaultGroup {
			g.doubt = "the log does not say which ranks share a group"
		}
		taken[p.groupRank] = true
	}
	if g.name == "" && !j.isOneGroup(g) {
		g.doubt = "the log does not say which ranks share a group"
	} else if g.name == "" {
		g.doubt = ""
	}
	if g.name == "" || g.name == defaultGroup || g.doubt != "" {
		for _, p := range members {
			p.groupRank = p.rank.number
		}
		g.sized, g.size, g.ranks = g.sized && g.size == j.size, j.size, &snapshot.Run{Step: 1}
		return
	}
	first, last, step := members[0], members[len(members)-1], 1
	if last != first {
		step = (last.rank.number - first.rank.number) / (last.groupRank - first.groupRank)
	} else if first.groupRank != first.rank.number || first.groupRank == 0 && g.size < j.size {
		return
	}
	ranks := &snapshot.Run{First: first.rank.number - step*first.groupRank, Step: step}
	strays := func(p *position) bool { return p.rank.number != ranks.First+step*p.groupRank }
	if step > 0 && ranks.First >= 0 && ranks.First+step*(g.size-1) <= maxRank && !slices.ContainsFunc(members, strays) {
		g.ranks = ranks
	}
}

// isOneGroup reports whether the timeouts with no group's name are all in one collective, of as many ranks as the job is seen to have.
func (j *job) isOneGroup(g *group) bool {
	all := g.timeouts()
	return g.sized && g.size == j.size && len(j.groups) == 1 && !slices.ContainsFunc(all, func(p *position) bool {
		return p.repeated || p.timeout.rank != p.rank.number || p.timeout.seq != all[0].timeout.seq || p.timeout.operation != all[0].timeout.operation
	})
}

// globalRank is Unknown where the group's ranks follow no rule.
func (g *group) globalRank(groupRank int) int {
	if g.ranks == nil {
		return snapshot.Unknown
	}
	return g.ranks.First + g.ranks.Step*groupRank
}

// admit gives a position to a member that has no line about the group.
func (j *job) admit(g *group, groupRank int) *position {
	number := g.globalRank(groupRank)
	if p := g.members[number]; p != nil {
		return p
	}
	p := j.position(number, g.name, groupRank)
	p.guessed, p.inFold = g.name != defaultGroup, p.rank.positions[0].inFold
	return p
}

// takeReports adds what the desync reports say. Of several, the last has each member furthest on.
func (j *job) takeReports(g *group) {
	for _, reporter := range g.timeouts() {
		// A report counts in the group, so it says nothing where that is taken to be the world, and is not.
		if reporter.report == nil || g.ranks == nil || reporter.report.reporter != reporter.groupRank {
			continue
		}
		for member, s := range reporter.report.states {
			p := j.admit(g, member)
			if known := p.reported; known == nil || s.seq > known.seq || s.seq == known.seq && s.finished {
				p.reported = &s
			}
		}
	}
}

// admitTheRest adds the members of which the log says something else, and those that Ray's folds must stand for.
func (j *job) admitTheRest(g *group) {
	var silent []int
	for member := 0; member < g.size && g.ranks != nil; member++ {
		if j.ranks[g.globalRank(member)] == nil {
			silent = append(silent, member)
		} else {
			j.admit(g, member)
		}
	}
	switch {
	case j.folded >= len(silent) && j.folded > 0:
		for _, member := range silent {
			j.admit(g, member).inFold = true
		}
	case j.thinned || len(silent) > len(g.members) || len(silent) > 0 && len(g.lagging()) > 0:
		g.ranks = nil // they may only have had their lines left out
	}
}

// admitTheSilent is admitTheRest for a log that names no group.
func (j *job) admitTheSilent() {
	if len(j.groups) == 0 && !j.thinned && j.size <= 2*len(j.ranks) {
		for number := range j.size {
			j.rank(number)
		}
	}
}
