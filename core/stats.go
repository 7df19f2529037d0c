package core

import "slices"

// totals keeps what departed groups and dead graphs finished.
type totals struct {
	collectives, transfers int64
	replays                uint64
}

// Stats are counts for a process, or for one of its groups.
type Stats struct {
	Groups, PendingWork, OpenCaptures, Graphs int
	Collectives, Transfers, Replays           uint64
}

// Stats counts for the process, without the groups that are OnHost; given a group, its work and operations alone.
func (r *Registry) Stats(only *Group) Stats {
	stats := Stats{PendingWork: r.pendingWork(only), OpenCaptures: r.openCaptures, Graphs: len(r.graphs), Replays: r.totals.replays}
	for graph := range r.graphs {
		stats.Replays += graph.replays()
	}
	groups := slices.DeleteFunc(r.Groups(), func(group *Group) bool { return group.OnHost })
	if stats.Groups = len(groups); only != nil {
		groups = []*Group{only}
	} else {
		stats.Collectives, stats.Transfers = uint64(r.totals.collectives), uint64(r.totals.transfers)
	}
	for _, group := range groups {
		position := group.position()
		stats.Collectives += uint64(position.collectives)
		stats.Transfers += uint64(position.totalTransfers())
	}
	return stats
}

func (r *Registry) pendingWork(only *Group) (n int) {
	counts := func(group *Group) bool {
		return group != &r.replays && (group == nil || !group.OnHost) && (only == nil || group == only)
	}
	for _, l := range r.allLanes() {
		if counts(l.group) {
			n += len(l.works())
		}
	}
	for w := range r.open.all {
		if counts(w.group) {
			n++
		}
	}
	for _, call := range r.hostCalls {
		if counts(call.group) {
			n++
		}
	}
	return n
}

// HasEagerWork reports whether any launched eager work is unfinished.
func (r *Registry) HasEagerWork() bool {
	return slices.ContainsFunc(r.devices, func(d *Device) bool { return d.eagerLanes > 0 })
}

// HasWork reports whether any eager work or host call is unfinished.
func (r *Registry) HasWork() bool { return r.HasEagerWork() || r.open.any() || len(r.hostCalls) > 0 }
