package ras

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
)

// maxNotes bounds those about processes, and those about communicators.
const maxNotes = 4

// Notes are the report's own facts, for the reader to judge what they do not prove.
func (r *Report) Notes() (notes []string) {
	for _, p := range r.Unreachable[:min(len(r.Unreachable), maxNotes)] {
		notes = append(notes, fmt.Sprintf("pid %d on %s does not answer RAS: it is stopped, dead or cut off", p.PID, p.Host))
	}
	if more := len(r.Unreachable) - maxNotes; more > 0 {
		notes = append(notes, fmt.Sprintf("nor do %d more processes", more))
	}
	room := maxNotes
	for _, c := range r.Communicators {
		if facts := c.differences(); len(facts) > 0 && room > 0 {
			notes, room = append(notes, fmt.Sprintf("in communicator %s, by its own ranks: %s", c.Hash, strings.Join(facts, "; "))), room-1
		}
	}
	if len(notes) == 0 {
		notes = []string{"RAS reaches every process, and the members of each communicator have launched the same collectives"}
	}
	return append(notes, "RAS counts no replays, sends or receives, and does not see what has finished")
}

func (c Communicator) differences() (facts []string) {
	add := func(about func(Member) string, ifAlone bool) {
		ranks := map[string][]int{}
		for rank, m := range c.Members {
			if words := about(m); words != "" {
				ranks[words] = append(ranks[words], rank)
			}
		}
		for _, words := range slices.Sorted(maps.Keys(ranks)) {
			if ifAlone || len(ranks) > 1 {
				facts = append(facts, diagnose.NewRankSet(ranks[words]).String()+" "+words)
			}
		}
	}
	prefixed := func(prefix, text string) string {
		if text == "" {
			return ""
		}
		return prefix + text
	}
	add(func(m Member) string { return prefixed("reported: ", m.Error) }, true)
	add(func(m Member) string { return prefixed("had the status ", string(m.Status)) }, false)
	for _, name := range slices.Sorted(maps.Keys(c.least())) {
		add(func(m Member) string {
			if m.Launched == nil {
				return ""
			}
			return fmt.Sprintf("launched %d of %s", m.Launched[name], name)
		}, false)
	}
	facts = append(facts, c.Remarks...)
	return facts[:min(len(facts), 2*maxNotes)]
}
