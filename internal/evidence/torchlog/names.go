package torchlog

import "slices"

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
	ambiguous, inDefault := map[*Line]bool{}, map[uint64]string{}
	var nameless []*Line
	for key, all := range about {
		timeouts := slices.DeleteFunc(slices.Clone(all), func(l *Line) bool { return l.timeout == nil })
		failures := slices.DeleteFunc(slices.Clone(all), func(l *Line) bool { return l.timeout != nil })
		oneCall := !slices.ContainsFunc(timeouts, func(l *Line) bool { return l.report == nil && *l.timeout != *timeouts[0].timeout })
		oneGroup := !slices.ContainsFunc(failures, func(l *Line) bool { return l.group != failures[0].group })
		inTurn := takeTurns(all)
		for i, line := range timeouts {
			switch {
			case line.group != "":
			case len(failures) > 0 && oneGroup && oneCall:
				line.takeGroup(failures[0])
			case inTurn:
				line.takeGroup(failures[i])
			case len(failures) > 0:
				ambiguous[line] = true
			case line.timeout.rank != key.rank || !oneCall:
			case pending[key] != nil:
				line.takeGroup(pending[key])
			case line.groupRank < 0:
				nameless = append(nameless, line)
			}
			if line.group == defaultGroup {
				line.rank, inDefault[key.seq] = line.groupRank, max(inDefault[key.seq], line.timeout.operation)
			}
		}
	}
	// Its counters may have been lost, as they are when Ray keeps another rank's.
	for _, line := range nameless {
		if t := line.timeout; inDefault[t.seq] == t.operation {
			line.rank, line.group, line.groupRank = t.rank, defaultGroup, t.rank
		}
	}
	return slices.DeleteFunc(slices.Clone(lines), func(line *Line) bool { return ambiguous[line] })
}

func (l *Line) takeGroup(counters *Line) { l.group, l.groupRank = counters.group, counters.groupRank }

// takeTurns reports whether each timeout is followed by counters, before the next.
func takeTurns(lines []*Line) bool {
	for i, line := range lines {
		if (line.timeout != nil) != (i%2 == 0) {
			return false
		}
	}
	return len(lines)%2 == 0
}
