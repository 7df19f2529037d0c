package torchlog

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// A timeout does not name its group. The counters that follow it do.

// likelyRank is for a timeout, whose own number may be only that in its group.
func (l *Line) likelyRank() int {
	if l.rank < 0 {
		return l.timeout.rank
	}
	return l.rank
}

// nameGroups gives each timeout its group. It drops those that could be of two, for which the counters then stand.
func nameGroups(lines []*Line) []*Line {
	type work struct {
		rank int
		seq  uint64
	}
	about, pending := map[work][]*Line{}, map[work]*Line{}
	for _, line := range lines {
		switch s := line.status; {
		case line.timeout != nil:
			key := work{line.likelyRank(), line.timeout.seq}
			about[key] = append(about[key], line)
		case s != nil && s.failed != 0:
			about[work{line.rank, s.failed}] = append(about[work{line.rank, s.failed}], line)
		case s != nil && s.enqueued > s.completed:
			pending[work{line.rank, s.completed + 1}] = line
		}
	}
	ambiguous, inDefault := map[*Line]bool{}, map[snapshot.Op]bool{}
	var nameless []*Line
	for key, all := range about {
		timeouts := slices.DeleteFunc(slices.Clone(all), func(l *Line) bool { return l.timeout == nil })
		failures := slices.DeleteFunc(slices.Clone(all), func(l *Line) bool { return l.timeout != nil })
		calls := slices.DeleteFunc(slices.Clone(timeouts), func(l *Line) bool { return l.report != nil })
		oneCall := !slices.ContainsFunc(calls, func(l *Line) bool { return *l.timeout != *calls[0].timeout })
		oneGroup := !slices.ContainsFunc(failures, func(l *Line) bool { return l.group != failures[0].group })
		for _, line := range timeouts {
			switch {
			case line.group != "":
			case len(failures) > 0 && oneGroup && oneCall && (line.timeout.rank == failures[0].groupRank || line.timeout.rank == key.rank):
				line.takeGroup(failures[0])
			case len(failures) > 0:
				ambiguous[line] = true
			case line.timeout.rank != key.rank || !oneCall:
			case pending[key] != nil && line.rank >= 0:
				line.takeGroup(pending[key])
			case line.groupRank < 0:
				nameless = append(nameless, line)
			}
			if line.group == defaultGroup {
				line.rank, inDefault[line.timeout.op()] = line.groupRank, true
			}
		}
	}
	// Its counters may have been lost, as they are when Ray keeps another rank's.
	for _, line := range nameless {
		if t := line.timeout; inDefault[t.op()] {
			line.rank, line.group, line.groupRank = t.rank, defaultGroup, t.rank
		}
	}
	return slices.DeleteFunc(slices.Clone(lines), func(line *Line) bool { return ambiguous[line] })
}

func (l *Line) takeGroup(counters *Line) { l.group, l.groupRank = counters.group, counters.groupRank }
