package torchlog

import (
	"cmp"
	"slices"
	"time"
)

// defaultTimeoutMs is PyTorch's.
const defaultTimeoutMs = 600_000

// mergeRepeats keeps the first line of each timeout, with what its repeats add.
func mergeRepeats(lines []*Line) (merged []*Line) {
	// An export may have the newest first.
	lines = slices.Clone(lines)
	slices.SortStableFunc(lines, func(a, b *Line) int { return boolToInt(a.repeat) - boolToInt(b.repeat) })
	first := map[timeout][]*Line{}
	for _, line := range lines {
		if line.timeout == nil || line.report != nil {
			merged = append(merged, line)
			continue
		}
		known := first[*line.timeout]
		known = slices.DeleteFunc(slices.Clone(known[max(0, len(known)-64):]), func(other *Line) bool {
			return !line.repeat || line.rank >= 0 && other.rank >= 0 && line.rank != other.rank
		})
		switch {
		case len(known) == 0:
			first[*line.timeout], merged = append(first[*line.timeout], line), append(merged, line)
		case len(known) == 1 && line.group != "":
			known[0].rank, known[0].group, known[0].groupRank = max(known[0].rank, line.rank), line.group, line.groupRank
		}
	}
	return merged
}

func boolToInt(b bool) int {
	if b {
		return 1
	}
	return 0
}

// crossNewYear gives a year to times that have none. The log is taken to begin after its longest pause.
func crossNewYear(lines []*Line) {
	var times []time.Time
	for _, line := range lines {
		if line.IsFromWatchdog() && !line.at.IsZero() {
			times = append(times, line.at)
		}
	}
	if slices.SortFunc(times, time.Time.Compare); len(times) == 0 {
		return
	}
	var longest time.Duration
	var middle time.Time
	for i, at := range times {
		previous := times[(i+len(times)-1)%len(times)]
		if i == 0 {
			previous = previous.Add(-year)
		}
		if pause := at.Sub(previous); pause > longest {
			longest, middle = pause, previous.Add(pause/2)
		}
	}
	for _, line := range lines {
		if !line.at.IsZero() {
			line.at = middle.Add((line.at.Sub(middle) + 2*year) % year)
		}
	}
}

// year is that of the parsed times, which is a leap year.
const year = 366 * 24 * time.Hour

// lastHang drops the lines of earlier runs. Two runs cannot time out within one timeout of each other.
func lastHang(lines []*Line) (kept []*Line, dropped bool) {
	crossNewYear(lines)
	latest := func(that func(*Line) bool) (last *Line) {
		for _, line := range lines {
			if that(line) && !line.at.IsZero() && (last == nil || line.at.After(last.at)) {
				last = line
			}
		}
		return last
	}
	last := cmp.Or(latest(func(l *Line) bool { return l.IsFromWatchdog() && !l.repeat }), latest((*Line).IsFromWatchdog))
	if last == nil {
		return lines, false
	}
	span := defaultTimeoutMs * time.Millisecond
	if timed := latest(func(l *Line) bool { return l.timeout != nil && l.timeout.timeoutMs > 0 }); timed != nil {
		const day = 24 * 3600 * 1000
		span = time.Duration(min(timed.timeout.timeoutMs, day)) * time.Millisecond
		// The signal to dump, and the answers to it, can take longer than a short timeout.
		if last.at.Sub(timed.at) < time.Minute {
			last = timed
		}
	}
	before := func(line *Line, span time.Duration) bool { return !line.at.IsZero() && last.at.Sub(line.at) > span }
	dropped = slices.ContainsFunc(lines, func(l *Line) bool { return l.IsFromWatchdog() && before(l, span) })
	return slices.DeleteFunc(lines, func(line *Line) bool {
		if line.crash != nil {
			// The peers begin to wait within a step of it.
			return before(line, span+max(span, time.Minute)) || dropped && line.at.IsZero()
		}
		return dropped && (line.at.IsZero() || before(line, span))
	}), dropped
}
