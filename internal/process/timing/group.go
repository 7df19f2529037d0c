package timing

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// entry is launches of one call that ended between the same two samples, or the replays that did.
type entry struct {
	launches
	// length is their time on the GPU, and gap that since the group's launch before.
	length, gap time.Duration
	// blur is twice the most by which length may be off.
	blur time.Duration
	at   time.Duration
	// blurred says that length includes kernels between a replay's launches.
	blurred bool
}

// Group sums up the samples of one member. It starts zeroed.
type Group struct {
	// finished are the launches since the last sample, oldest first.
	finished []launches
	// inside says that the last sample found the GPU in a launch, which began then, give or take half of beganWithin.
	inside             bool
	began, beganWithin time.Duration
	// ended is when the launch before that did.
	ended time.Duration

	waited timeline
	// log holds the samples after logFrom: those of a window, or of a few steps if they are longer.
	log     []entry
	logFrom time.Duration

	summary   snapshot.Waits
	summaryAt time.Duration
}

func (g *Group) add(at time.Duration, e entry) {
	if len(g.log) == 0 {
		g.logFrom = at - e.length - e.gap
	}
	g.waited.add(at, e.length)
	e.at = at
	g.log = append(g.log, e)
}

// AddReplays takes the time of those that have just ended, each from its first launch to the end of its last.
func (g *Group) AddReplays(now, length time.Duration, severalLaunches bool) {
	previous := now - length
	if len(g.log) > 0 {
		previous = g.log[len(g.log)-1].at
	}
	if len(g.log) > 0 && previous == now { // a step may have hundreds of graphs
		g.waited.add(now, length)
		g.log[len(g.log)-1].length += length
	} else {
		g.add(now, entry{launches: launches{Launch{Blocking: true}, 1}, length: length, gap: max(now-previous-length, 0)})
	}
	last := &g.log[len(g.log)-1]
	last.blurred = last.blurred || severalLaunches
}

// View is nil once the group is out of use. It also drops the old samples.
func (g *Group) View(now time.Duration) *snapshot.Waits {
	if g.refresh(now); len(g.log) == 0 {
		return nil
	}
	view := g.summary
	view.Timeline = g.waited.view(now)
	return &view
}

func (g *Group) refresh(now time.Duration) {
	const stepsKept = 4
	if len(g.log) == 0 || now-g.summaryAt < snapshot.Period(0) {
		return
	}
	g.summaryAt = now
	kept := window
	for i := range g.log {
		kept = max(kept, stepsKept*(g.log[i].gap+g.log[i].length))
	}
	if old, _ := slices.BinarySearchFunc(g.log, now-kept, func(e entry, at time.Duration) int { return cmp.Compare(e.at, at) }); old > 0 {
		g.logFrom = g.log[old-1].at
		g.log = slices.Delete(g.log, 0, old)
	}
	if len(g.log) > 0 {
		g.summary = g.summarise()
	}
}

func (g *Group) summarise() (summary snapshot.Waits) {
	type tally struct {
		launches float64
		// quickest is the most that the quickest can have taken.
		quickest time.Duration
	}
	calls := map[uint32]tally{}
	var launches, seconds, overlapping float64
	for i := range g.log {
		e := &g.log[i]
		t, seen := calls[e.Call]
		if longest := e.length + e.blur/2; !seen || longest < t.quickest {
			t.quickest = longest
		}
		calls[e.Call] = tally{t.launches + e.count, t.quickest}
		if launches, seconds = launches+e.count, seconds+e.length.Seconds(); !e.Blocking {
			overlapping += e.length.Seconds()
		}
		summary.Blurred = summary.Blurred || e.blurred
	}
	var slack, blur time.Duration
	for i := range g.log {
		e := &g.log[i]
		slack += max(e.length-calls[e.Call].quickest, 0)
		blur += e.blur
	}
	// Each step makes the rarest of the calls that recur.
	const recurring = 3
	steps := launches
	for call, t := range calls {
		if call != 0 && t.launches >= recurring {
			steps = min(steps, t.launches)
		}
	}
	span := max(g.log[len(g.log)-1].at-g.logFrom, time.Millisecond)
	gap, gaps := g.longestGaps(span, steps)
	summary.GapUs, summary.Gaps = gap.Microseconds(), round(gaps/span.Seconds())
	// This many blurs, over the root of their number, are three standard errors of a difference of two medians.
	const gapError = 1.2
	summary.GapErrorUs = int64(gapError * float64(blur.Microseconds()) / float64(len(g.log)) / math.Sqrt(gaps))
	summary.Slack, summary.Blocking = round(slack.Seconds()/span.Seconds()), overlapping < seconds/4
	return summary
}

// longestGaps gives the median of each step's longest gap, and their number. Where all calls are
// alike, it goes by the gaps that stand out.
func (g *Group) longestGaps(span time.Duration, steps float64) (median time.Duration, count float64) {
	// Rare pauses fill less of the time than this.
	const usual = 0.2
	gaps := make([]time.Duration, len(g.log))
	for i := range g.log {
		gaps[i] = g.log[i].gap
	}
	slices.Sort(gaps)
	slices.Reverse(gaps)
	var filled, least time.Duration
	var n int
	for ; n < len(gaps) && float64(n) < steps && gaps[n] >= least; n++ {
		if filled += gaps[n]; least == 0 && filled.Seconds() >= usual*span.Seconds() {
			least = gaps[n] * 2 / 3
		}
	}
	return gaps[(n-1)/2], float64(n)
}
