// Package timing sums up where one process's time goes, in the few bytes that a snapshot has for it.
// All times are the process's own, and nothing here reads a clock.
package timing

import (
	"math"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// window is how far back a figure about the present goes.
const window = 32 * time.Second

// Process sums up what the host does. It starts zeroed.
type Process struct {
	onHost, excused timeline
	observedAt      time.Duration
	// counts are those of the last window, one for each period.
	counts []count
}

type count struct {
	at       time.Duration
	finished int64
}

// Observe takes the present state to have held since the last one.
func (p *Process) Observe(now time.Duration, onHost, excused bool) {
	if excused {
		p.excused.add(now, now-p.observedAt)
	} else if onHost {
		p.onHost.add(now, now-p.observedAt)
	}
	p.observedAt = now
}

// Count takes the number of operations that have finished so far.
func (p *Process) Count(now time.Duration, finished int64) {
	if n := len(p.counts); n > 0 && now-p.counts[n-1].at < snapshot.Period(0) {
		return
	}
	for len(p.counts) > 1 && now-p.counts[0].at > window {
		p.counts = p.counts[1:]
	}
	p.counts = append(p.counts, count{now, finished})
}

// View is for a process whose work in flight began no earlier than settled.
func (p *Process) View(now, settled time.Duration) *snapshot.Timing {
	view := &snapshot.Timing{ClockMs: now.Milliseconds(), SettledMs: settled.Milliseconds(), OnHost: p.onHost.view(now), Excused: p.excused.view(now)}
	if n := len(p.counts); n > 1 {
		first, last := p.counts[0], p.counts[n-1]
		view.Pace = round(float64(max(last.finished-first.finished, 0)) / (last.at - first.at).Seconds())
	}
	return view
}

func round(x float64) float64 { return math.Round(x*1e4) / 1e4 }
