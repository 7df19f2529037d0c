package membership

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Recorded returns every run among the records of one job and attempt, oldest first, and each
// with its oldest member first. It may rename the groups in the snapshots.
//
// The hosts' clocks may differ, so time alone splits nothing: a run begins where a rank turns up
// in a new process that shares no group with the old one's peers.
func Recorded(members []*Member) (runs []Run) {
	r := newRoster(members)
	for _, l := range r.lineages {
		l.align()
	}
	for holdings := range r.generations {
		connect(holdings)
	}
	r.connectReplicas()
	var current []*Member
	var ended int64
	// pause is where in current the latest processes start that began after all before had ended.
	pause, byRank := 0, map[int]*Member{}
	restarts := func(m *Member) bool {
		old := byRank[m.Process.Rank]
		return old != nil && m.replaces(old) && old.TakenAt <= m.Process.StartedAt
	}
	for _, connected := range dropBystanders(r.runs()) {
		set := connected.Members
		if set[0].Process.StartedAt > ended {
			pause = len(current)
		}
		if slices.ContainsFunc(set, restarts) {
			if byRank = ranksOf(current[pause:]); slices.ContainsFunc(set, restarts) {
				pause, byRank = len(current), map[int]*Member{}
			}
			runs, current, pause = append(runs, Run{Members: current[:pause:pause]}), current[pause:], 0
		}
		current = append(current, set...)
		for _, m := range set {
			if ended = max(ended, m.TakenAt); m.holdsRank() {
				byRank[m.Process.Rank] = m
			}
		}
	}
	runs = append(runs, Run{Members: current})
	for i := range runs {
		runs[i].Members = dropReplaced(runs[i].Members)
	}
	return runs
}

func (m *Member) holdsRank() bool { return m.Process.Rank >= 0 && len(m.Groups) > 0 }

// replaces takes old to have the same rank. A process may shut collwatch down and start it again.
func (m *Member) replaces(old *Member) bool {
	a, b := old.Process, m.Process
	return m.holdsRank() && (a.Host != b.Host || a.PID != b.PID || a.StartTicks != b.StartTicks)
}

// ranksOf gives the newest process of each rank.
func ranksOf(members []*Member) map[int]*Member {
	byRank := map[int]*Member{}
	for _, m := range members {
		if old := byRank[m.Process.Rank]; m.holdsRank() && (old == nil || old.Process.StartedAt <= m.Process.StartedAt) {
			byRank[m.Process.Rank] = m
		}
	}
	return byRank
}

// dropReplaced leaves out the processes that were replaced, once their peers have left their groups.
func dropReplaced(members []*Member) []*Member {
	newest, inUse := ranksOf(members), map[string]bool{}
	isReplaced := func(m *Member) bool { return m.holdsRank() && !m.IsLive() && newest[m.Process.Rank].replaces(m) }
	if !slices.ContainsFunc(members, isReplaced) {
		return members
	}
	for _, m := range members {
		for _, g := range m.Groups {
			inUse[g.ID] = inUse[g.ID] || !g.Left && g.Size > 1 && !isReplaced(m)
		}
	}
	return slices.DeleteFunc(members, func(m *Member) bool {
		return isReplaced(m) && !slices.ContainsFunc(m.Groups, func(g snapshot.Group) bool { return inUse[g.ID] })
	})
}
