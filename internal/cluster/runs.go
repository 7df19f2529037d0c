package cluster

import (
	"slices"
	"time"
)

// dropEarlierRuns keeps a process that is not live only if it ran beside a live one, and
// not beside any whose seat has since been taken. Times are all on the store's clock.
func dropEarlierRuns(entries []*Entry) []*Entry {
	var firstBirth time.Time
	for _, e := range entries {
		if e.live && (firstBirth.IsZero() || e.born.Before(firstBirth)) {
			firstBirth = e.born
		}
	}
	if firstBirth.IsZero() {
		return nil
	}
	replaced := lastWriteOfReplaced(entries)
	return slices.DeleteFunc(entries, func(e *Entry) bool {
		return !e.live && (e.written.Before(firstBirth) || !e.born.After(replaced))
	})
}

func lastWriteOfReplaced(entries []*Entry) (last time.Time) {
	if !slices.ContainsFunc(entries, func(e *Entry) bool { return !e.live }) {
		return last
	}
	// Ranks of one job can share a seat by giving two groups one name; its restart repeats the rank too.
	type place struct {
		seat
		rank int
	}
	holders := map[place]*Entry{}
	for _, e := range entries {
		for g := range e.Groups {
			p := place{seatIn(&e.Groups[g]), e.Process.Rank}
			loser := holders[p]
			if p.size < 2 || loser == e {
				continue
			}
			if loser == nil || !loser.live && (e.live || e.born.After(loser.born)) {
				holders[p] = e
			} else {
				loser = e
			}
			if loser != nil && !loser.live && loser.written.After(last) {
				last = loser.written
			}
		}
	}
	return last
}
