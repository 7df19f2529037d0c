package timing

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/internal/snapshot"
)

const ms = time.Millisecond

func TestTheGapIsAStepsLongest(t *testing.T) {
	repeat := func(n int, s Sample, more ...Sample) []Sample {
		for range n {
			more = append(more, s)
		}
		return more
	}
	for name, c := range map[string]struct {
		step []Sample
		gap  time.Duration
		gaps float64
	}{
		"one call":              {repeat(1, Sample{Gap: 500 * ms}), 500 * ms, 2},
		"buckets of one size":   {repeat(10, Sample{Gap: 30 * ms, Call: 1}, Sample{Gap: 200 * ms, Call: 1}), 200 * ms, 2},
		"shards of many layers": {repeat(48, Sample{Gap: 10 * ms, Call: 1}, Sample{Gap: 20 * ms, Call: 2}), 20 * ms, 2},
		"a step of a minute":    {repeat(1, Sample{Gap: time.Minute}), time.Minute, 1.0 / 60},
	} {
		var g Group
		var now time.Duration
		for range 100 {
			for _, s := range c.step {
				now, s.Weight = now+s.Gap, 1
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
	line.add(7*time.Second, 4*time.Second, 1)
	assert.Equal(t, snapshot.Timeline{{100, 200, 100}, {100}}, line.view(8*time.Second))
	assert.Equal(t, snapshot.Timeline{{}, {100, 0, 0, 0, 0, 0, 0, 0}, {25, 0}}, append(snapshot.Timeline{{}}, line.view(64 * time.Second)[1:]...))
	assert.Empty(t, line.view(time.Hour))
}
