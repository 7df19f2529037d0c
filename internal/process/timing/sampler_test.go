package timing

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/internal/snapshot"
)

func TestSamplesGiveTheShareOfTimeInLaunchesOfAnyLength(t *testing.T) {
	const share, until = 0.3, 129 * time.Second
	// The steps of 15 and 30 ms would keep step with samples that were regular.
	for _, step := range []time.Duration{50 * time.Microsecond, ms, 15 * ms, 30 * ms, 333 * ms, 4 * time.Second} {
		random := rand.New(rand.NewPCG(1, uint64(step)))
		var sampler Sampler
		var g Group
		var finished time.Duration
		for now := time.Duration(0); now < until; {
			for ; finished < now/step; finished++ {
				g.Finish(Launch{})
			}
			sampler.Sample(&g, now, float64(now%step) >= (1-share)*float64(step))
			if next := sampler.Next(now, 1, random.Float64()); next > 0 {
				now += next
			} else {
				now += longestInterval
			}
		}
		timing := snapshot.Timing{ClockMs: until.Milliseconds()}
		assert.InDelta(t, share, timing.Share(g.View(until).Timeline, 1, 0, 128*time.Second), 0.015, "steps of %s", step)
	}
}
