package timing

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/internal/snapshot"
)

const ms = time.Millisecond

func TestTheGapIsAStepsLongest(t *testing.T) {
	after := func(gap time.Duration, call uint32) entry {
		return entry{launches: launches{Launch{Call: call}, 1}, gap: gap}
	}
	repeat := func(n int, s entry, more ...entry) []entry {
		for range n {
			more = append(more, s)
		}
		return more
	}
	for name, c := range map[string]struct {
		step []entry
		gap  time.Duration
		gaps float64
	}{
		"one call":              {repeat(1, after(500*ms, 0)), 500 * ms, 2},
		"buckets of one size":   {repeat(10, after(30*ms, 1), after(200*ms, 1)), 200 * ms, 2},
		"shards of many layers": {repeat(48, after(10*ms, 1), after(20*ms, 2)), 20 * ms, 2},
		"a step of a minute":    {repeat(1, after(time.Minute, 0)), time.Minute, 1.0 / 60},
	} {
		var g Group
		var now time.Duration
		for range 100 {
			for _, s := range c.step {
				now += s.gap
				g.add(now, s)
			}
			g.View(now)
		}
		view := g.View(now)
		assert.Equal(t, c.gap.Microseconds(), view.GapUs, name)
		assert.InEpsilon(t, c.gaps, view.Gaps, 0.05, name)
		assert.Less(t, len(g.log), 70*len(c.step), name)
	}
}

func TestALongWaitIsSpreadOverThePeriodsThatItTook(t *testing.T) {
	var line timeline
	line.add(7*time.Second, 4*time.Second)
	assert.Equal(t, snapshot.Timeline{{100, 200, 100}, {100}}, line.view(8*time.Second))
	assert.Equal(t, snapshot.Timeline{{}, {100, 0, 0, 0, 0, 0, 0, 0}, {25, 0}}, append(snapshot.Timeline{{}}, line.view(64 * time.Second)[1:]...))
	assert.Empty(t, line.view(time.Hour))
}
