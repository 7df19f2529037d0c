package timing

import (
	"cmp"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Sample is one timed launch.
type Sample struct {
	// Length is the time on the GPU, and Gap that since the group's launch before.
	Length, Gap time.Duration
	// Weight is how many launches it stands for.
	Weight float64
	// Call is the same for launches with the same arguments, and 0 for small ones.
	Call uint32
	// Blocking says that it was on a default stream.
	Blocking bool
}

type entry struct {
	Sample
	at      time.Duration
	blurred bool
}

// Group sums up the samples of one member. It starts zeroed.
type Group struct {
	// Stride says that one run of its launches in 2 to this power is to be timed.
	Stride int
	// launches estimates those since the last Review.
	launches float64

	waited timeline
	// log holds the samples after logFrom: those of a window, or of a few steps if they are longer.
	log     []entry
	logFrom time.Duration

	summary   snapshot.Waits
	summaryAt time.Duration
}

func (g *Group) add(now time.Duration, s Sample) {
	if len(g.log) == 0 {
		g.logFrom = now - s.Length - s.Gap
	}
	g.waited.add(now, s.Length, s.Weight)
	g.log = append(g.log, entry{Sample: s, at: now})
}

// AddReplays takes the time of those that have just ended, each from its first launch to the end of its last.
func (g *Group) AddReplays(now, length time.Duration, severalLaunches bool) {
	previous := now - length
	if len(g.log) > 0 {
		previous = g.log[len(g.log)-1].at
	}
	if len(g.log) > 0 && previous == now { // a step may have hundreds of graphs
		g.waited.add(now, length, 1)
		g.log[len(g.log)-1].Length += length
	} else {
		g.add(now, Sample{Length: length, Gap: max(now-previous-length, 0), Weight: 1, Blocking: true})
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
		kept = max(kept, stepsKept*(g.log[i].Gap+g.log[i].Length))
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
		samples  int
		launches float64
		quickest time.Duration
	}
	calls := map[uint32]*tally{}
	var launches, seconds, overlapping float64
	for i := range g.log {
		e := &g.log[i]
		t := calls[e.Call]
		if t == nil {
			t = &tally{quickest: e.Length}
			calls[e.Call] = t
		}
		*t = tally{t.samples + 1, t.launches + e.Weight, min(t.quickest, e.Length)}
		if launches, seconds = launches+e.Weight, seconds+e.Length.Seconds()*e.Weight; !e.Blocking {
			overlapping += e.Length.Seconds() * e.Weight
		}
		summary.Blurred = summary.Blurred || e.blurred
	}
	// Each step makes the rarest of the calls that recur.
	const recurring = 3
	steps, slack := launches, seconds
	for call, t := range calls {
		if slack -= t.quickest.Seconds() * t.launches; call != 0 && t.samples >= recurring {
			steps = min(steps, t.launches)
		}
	}
	span := max(g.log[len(g.log)-1].at-g.logFrom, time.Millisecond)
	gap, gaps := g.longestGaps(span, steps)
	summary.GapUs, summary.Gaps = gap.Microseconds(), round(gaps/span.Seconds())
	summary.Slack, summary.Blocking = round(max(slack, 0)/span.Seconds()), overlapping < seconds/4
	return summary
}

// longestGaps gives the median of each step's longest gap, and their number. Where all calls are
// alike, it goes by the gaps that stand out.
func (g *Group) longestGaps(span time.Duration, steps float64) (median time.Duration, count float64) {
	// Rare pauses fill less of the time than this.
	const usual = 0.2
	type gap struct {
		length time.Duration
		weight float64
	}
	gaps := make([]gap, len(g.log))
	for i := range g.log {
		gaps[i] = gap{g.log[i].Gap, g.log[i].Weight}
	}
	slices.SortFunc(gaps, func(a, b gap) int { return cmp.Compare(b.length, a.length) })
	var filled float64
	var least time.Duration
	for _, next := range gaps {
		if count >= steps || next.length < least {
			break
		}
		count += next.weight
		if filled += next.length.Seconds() * next.weight; least == 0 && filled >= usual*span.Seconds() {
			least = next.length * 2 / 3
		}
	}
	for half := count / 2; half > 0 && len(gaps) > 0; gaps = gaps[1:] {
		median, half = gaps[0].length, half-gaps[0].weight
	}
	return median, count
}
