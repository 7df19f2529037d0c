package watchdog

import (
	"time"

	"github.com/collwatch/collwatch/core"
)

// clock tells running time. The keeper reads it at every tick, so a much longer gap means
// that the process was stopped, frozen or starved, and does not count.
type clock struct {
	began  time.Time
	last   time.Duration
	now    core.Time
	maxGap time.Duration
}

func newClock() clock { return clock{began: time.Now(), maxGap: gapFor(idleTick)} }

func gapFor(tick time.Duration) time.Duration { return tick + 150*time.Millisecond }

func (c *clock) read() core.Time {
	elapsed := time.Since(c.began)
	c.now += min(elapsed-c.last, c.maxGap)
	c.last = elapsed
	return c.now
}
