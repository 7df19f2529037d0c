package torchlog

import (
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// position is where one rank stands in one group. The group is empty where the log does not name it.
type position struct {
	rank      int
	group     string
	groupRank int
	timeout   *timeout
	status    *status
	// repeated says that it timed out more than once, and that the log does not say when.
	repeated bool
}

// mergeRepeats keeps the first line of each timeout, with what its repeats add.
func mergeRepeats(lines []Line) []*Line {
	var merged []*Line
	first := map[timeout]*Line{}
	for _, line := range lines {
		if line.timeout != nil {
			known := first[*line.timeout]
			if known != nil && (line.rank < 0 || known.rank < 0 || line.rank == known.rank) && (line.at.IsZero() || line.group != "") {
				known.rank = max(known.rank, line.rank)
				if line.group != "" {
					known.group, known.groupRank = line.group, line.groupRank
				}
				continue
			}
			first[*line.timeout] = &line
		}
		merged = append(merged, &line)
	}
	return merged
}

// lastHang drops the lines of earlier runs. Two runs cannot time out within one timeout of each other.
func lastHang(lines []*Line) (kept []*Line, dropped bool) {
	var last *Line
	for _, line := range lines {
		if line.timeout != nil && !line.at.IsZero() && (last == nil || line.at.After(last.at)) {
			last = line
		}
	}
	if last == nil {
		return lines, false
	}
	const day = 24 * 3600 * 1000
	span := time.Duration(min(last.timeout.timeoutMs, day)) * time.Millisecond
	isTimeless := func(line *Line) bool { return line.at.IsZero() }
	isEarlier := func(line *Line) bool { return !isTimeless(line) && last.at.Sub(line.at) > span }
	if dropped = slices.ContainsFunc(lines, isEarlier); dropped {
		lines = slices.DeleteFunc(slices.DeleteFunc(lines, isEarlier), isTimeless)
	}
	return lines, dropped
}

// positions joins each timeout with the counters that follow it, which name its group.
func positions(lines []*Line) []*position {
	type failure struct {
		rank int
		seq  uint64
	}
	named := map[failure]*Line{}
	for _, line := range lines {
		if line.status != nil && line.status.failed != 0 {
			named[failure{line.rank, line.status.failed}] = line
		}
	}
	type key struct {
		rank  int
		group string
	}
	var all []*position
	known := map[key]*position{}
	for _, line := range lines {
		if t := line.timeout; t != nil {
			if line.rank == snapshot.Unknown {
				line.rank = t.rank
			}
			if counters := named[failure{line.rank, t.seq}]; counters != nil && line.group == "" {
				line.group, line.groupRank = counters.group, counters.groupRank
			}
		} else if line.rank == snapshot.Unknown || line.group == "" {
			continue
		}
		p := known[key{line.rank, line.group}]
		if p == nil {
			p = &position{rank: line.rank, group: line.group, groupRank: line.groupRank}
			known[key{line.rank, line.group}], all = p, append(all, p)
		}
		p.take(line)
	}
	return all
}

func (p *position) take(line *Line) {
	switch {
	case line.timeout == nil:
		p.status = line.status
	case p.timeout == nil:
		p.timeout = line.timeout
	default:
		p.repeated = p.repeated || line.at.IsZero()
	}
}
