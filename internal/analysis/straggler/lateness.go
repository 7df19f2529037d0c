package straggler

import (
	"math"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// leastLead is the share of time that a slow rank's likes wait more than it does, and leastCost the share that the job loses.
const leastLead, leastCost = 0.05, 0.02

// norm is what is usual among likes in a window.
type norm struct {
	window
	total       middle
	spread      float64
	usualOnHost [2]*rank
	// steadiness is in the order of the likes, and groups in that of each one's Members.
	steadiness []float64
	groups     []groupNorm
}

type groupNorm struct {
	waited, gapUs, gaps middle
	blocking            bool
}

func newNorm(likes []*rank, w window) *norm {
	totals := mapped(likes, w.waited)
	n := &norm{
		window: w, total: middleOf(totals), spread: spread(totals),
		usualOnHost: usualOnHost(likes, w),
		steadiness:  steadiness(mapped(likes, func(r *rank) []float64 { return w.byBlock(r) })),
	}
	for i := range likes[0].Members {
		waits := mapped(likes, func(r *rank) float64 { return w.share(r, r.Members[i].Waits.Timeline) })
		n.groups = append(n.groups, groupNorm{
			waited:   middleOf(waits),
			gapUs:    middleOf(mapped(likes, func(r *rank) float64 { return float64(r.Members[i].Waits.GapUs) })),
			gaps:     middleOf(mapped(likes, func(r *rank) float64 { return r.Members[i].Waits.Gaps })),
			blocking: likes[slices.Index(waits, middleOf(waits).high)].Members[i].Waits.Blocking,
		})
	}
	return n
}

// step is how long one seems to take, going by this group.
func (g groupNorm) step() time.Duration {
	seconds := g.gapUs.high / 1e6
	if g.gaps.low > 0 {
		seconds = max(seconds, 1/g.gaps.low)
	}
	return time.Duration(seconds * float64(time.Second))
}

// lateness is how a rank differs from its likes, in shares of the job's time.
type lateness struct {
	lead, cost float64
	// in is where it is most late.
	in *snapshot.Group
	// step is the longest of those in which the waiting is done.
	step time.Duration
	// replicas is the size of the largest group in which it is late. alwaysLast says that it hardly ever waits there.
	replicas   int
	alwaysLast bool
}

// matters takes the part of each threshold that must be reached.
func (l lateness) matters(part float64) bool {
	return l.lead >= part*leastLead && l.cost >= part*leastCost
}

// latenessOf has no cost for a rank that may be innocent.
func (j *job) latenessOf(r *rank, n *norm) (l lateness) {
	if l.lead = n.total.high - n.waited(r); l.lead < leastLead/2 {
		return l
	}
	var most, blocking, waitedFor, passedOn float64
	var innocent bool
	slack := math.Inf(1)
	for i, m := range r.Members {
		g, usual, waited := j.groups[m.ID], n.groups[i], n.share(r, m.Waits.Timeline)
		ahead, longer := max(usual.waited.high-waited, 0), max(waited-usual.waited.low, 0)
		if ahead > most {
			most, l.in = ahead, m
		}
		if ahead >= l.lead/5 || usual.waited.high >= 2*leastLead {
			l.step = max(l.step, usual.step())
		}
		if ahead >= l.lead/5 && !g.transfers && m.Size >= l.replicas {
			l.replicas, slack = m.Size, m.Waits.Slack
		}
		if usual.blocking {
			blocking += ahead
		} else {
			l.cost = max(l.cost, min(ahead, (float64(m.Waits.GapUs-m.Waits.GapErrorUs)-usual.gapUs.low)/1e6*min(m.Waits.Gaps, usual.gaps.high)))
		}

		least, longest := j.waitsIn(g, n.window)
		if waitedFor, passedOn = max(waitedFor, min(ahead, longest-waited)), passedOn+longer; g.transfers {
			waitedFor = max(waitedFor, j.neighboursExcess(m, n.window))
		}
		waitsForAPeer := !g.transfers && min(longer, waited-least) >= leastCost
		// In a replay, that may be hidden among the kernels.
		innocent = innocent || waitsForAPeer || m.Waits.Blurred && !j.isLateAmong(r, g, n.window, l.lead/2)
	}
	// A rank that nobody waits for is itself waiting, in something that is not watched.
	if l.cost = min(max(l.cost, blocking), l.lead); innocent || passedOn > l.cost/3 || waitedFor < l.lead/5 {
		l.cost = 0
	}
	l.alwaysLast = slack < l.cost/4
	return l
}

func (j *job) waitsIn(g *group, w window) (least, longest float64) {
	if known, is := g.waits[w]; is {
		return known[0], known[1]
	}
	least = math.Inf(1)
	for _, m := range g.members {
		waited := w.share(j.ranks[m.rank], m.Waits.Timeline)
		least, longest = min(least, waited), max(longest, waited)
	}
	g.waits[w] = [2]float64{least, longest}
	return least, longest
}

// neighboursExcess is the most that one has waited in the group beyond what its own likes have.
func (j *job) neighboursExcess(m *snapshot.Group, w window) (most float64) {
	for _, peer := range neighbours(m) {
		other := j.groups[m.ID].members[peer]
		if r := j.ranks[other.rank]; r.norms[w] != nil {
			most = max(most, w.share(r, other.Waits.Timeline)-r.norms[w].groups[slices.Index(r.Members, other.Group)].waited.low)
		}
	}
	return most
}

// isLateAmong reports whether some member of g has waited more than r, in all its groups.
func (j *job) isLateAmong(r *rank, g *group, w window, by float64) bool {
	own := w.waited(r)
	for _, m := range g.members {
		if w.waited(j.ranks[m.rank])-own >= by {
			return true
		}
	}
	return false
}
