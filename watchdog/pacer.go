package watchdog

import (
	"cmp"
	"time"

	"github.com/collwatch/collwatch/core"
)

// Waking up is most of what the watchdog costs, so it hurries only when that helps. A hang's
// age starts at the tick that first sees it, so a deadline is up to one tick late.
const (
	idleTick    = 250 * time.Millisecond
	activeTick  = 100 * time.Millisecond
	stalledTick = 25 * time.Millisecond
	fastestTick = 10 * time.Millisecond
	// idleAfter is how long nothing must have changed.
	idleAfter = time.Second
	// recordsPerTick keeps the front's ring from filling, and its events few enough to stay cached.
	recordsPerTick = 2048
	// ticksPerWarning keeps short thresholds precise.
	ticksPerWarning = 20
)

// load is what one tick found.
type load struct {
	now             core.Time
	revision        uint64
	records         int
	patience        time.Duration
	stalled, acting bool
}

// pacer chooses the time to the keeper's next tick.
type pacer struct {
	last      load
	changedAt core.Time
	// floodPace is what the flow of records allows. It relaxes by steps, since launches come in bursts.
	floodPace time.Duration
}

func (p *pacer) next(now load) time.Duration {
	if now.revision != p.last.revision {
		p.changedAt = now.now
	}
	pace := activeTick
	switch {
	case now.acting:
		pace = fastestTick
	case now.stalled:
		pace = stalledTick
	case now.now-p.changedAt >= idleAfter:
		pace = idleTick
	}
	p.floodPace = min(cmp.Or(p.floodPace*3/2, idleTick), idleTick)
	if now.records > 0 {
		allowed := (now.now - p.last.now) * recordsPerTick / time.Duration(now.records)
		p.floodPace = min(p.floodPace, max(allowed, fastestTick))
	}
	p.last = now
	return max(min(pace, p.floodPace, now.patience/ticksPerWarning), fastestTick)
}
