package torchlog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
)

// positionsNoted bounds the distinct positions that the notes list.
const positionsNoted = 6

func (j *job) notes() (notes []string) {
	ranks := map[string][]int{}
	note := func(r *rank, words string) { ranks[words] = append(ranks[words], r.number) }
	for _, g := range j.groups {
		for _, p := range g.members {
			note(p.rank, p.describe()+g.where())
		}
	}
	for _, r := range j.ranks {
		if crash := cmp.Or(r.crash, r.echo); crash != nil {
			note(r, crash.String())
		} else if r.alarmed && !slices.ContainsFunc(r.positions, (*position).waits) {
			note(r, alarmWords)
		}
	}
	places := slices.SortedFunc(maps.Keys(ranks), func(a, b string) int { return cmp.Or(len(ranks[a])-len(ranks[b]), cmp.Compare(a, b)) })
	for _, place := range places[:min(len(places), positionsNoted)] {
		notes = append(notes, diagnose.NewRankSet(ranks[place]).String()+" "+place)
	}
	for _, g := range inOrder(j.groups) {
		if lagging := g.lagging(); len(lagging) > 0 && len(notes) <= positionsNoted {
			notes = append(notes, fmt.Sprintf("PyTorch's desync report names %s, as counted%s", diagnose.NewRankSet(lagging), cmp.Or(g.where(), " in its group")))
		} else if g.sized && len(j.groups) <= 2 {
			notes = append(notes, fmt.Sprintf("the log shows that there are %d members%s", g.size, g.where()))
		}
	}
	if j.folded > 0 {
		notes = append(notes, fmt.Sprintf("Ray has left out %d of the timeouts as repeats, so a rank with no line may have timed out too", j.folded))
	}
	return notes
}

// lagging are those that the group's first desync report finds behind.
func (g *group) lagging() (members []int) {
	timeouts := g.timeouts()
	if at := slices.IndexFunc(timeouts, func(p *position) bool { return p.report != nil }); at >= 0 {
		for member, s := range timeouts[at].report.states {
			if s.seq < timeouts[at].timeout.seq {
				members = append(members, member)
			}
		}
	}
	return members
}

func (g *group) where() string {
	if g.name == "" {
		return ""
	}
	return fmt.Sprintf(" in group %q", g.name)
}

const alarmWords = "raised the alarm, in work that the log does not show"

func (r *rank) describeWait() string {
	if at := slices.IndexFunc(r.positions, (*position).waits); at >= 0 && !r.positions[at].inFold {
		return "PyTorch's watchdog has found unfinished work"
	}
	if r.echo != nil {
		return "an error came from another rank, or from the network"
	}
	return "PyTorch's watchdog has " + alarmWords
}

func (p *position) describe() (place string) {
	switch t, r := p.timeout, p.reported; {
	case t != nil:
		place = strings.TrimSuffix(fmt.Sprintf("timed out in %s #%d", t.operation, t.seq), " #0")
		if count := t.op().Count; count != 0 {
			place += fmt.Sprintf(" of %d elements", count)
		}
		return place
	case p.status != nil:
		return fmt.Sprintf("had enqueued work #%d and completed #%d", p.status.enqueued, p.status.completed)
	case r.finished:
		return fmt.Sprintf("had finished #%d", r.seq)
	default:
		return fmt.Sprintf("had started #%d", r.seq)
	}
}

// String follows the rank's name.
func (c *Crash) String() string {
	if own := c.Stack.Own(); len(own) > 0 {
		return fmt.Sprintf("raised an error at %s:%d: %s", own[0].File, own[0].Line, c.Error)
	}
	return "raised an error: " + c.Error
}
