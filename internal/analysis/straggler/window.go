package straggler

import (
	"math"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// A window has at least so many blocks, and usually so many, each as long as a period.
const shortestWindow, usualWindow = 12, 16

// window is the latest stretch that all ranks have accounted for. Its end is on the clock of their
// snapshots' TakenAt, which need be right only to within a block.
type window struct {
	scale, blocks int
	end           time.Duration
}

func millis(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }

// origin is when the rank's own clock read 0.
func (r *rank) origin() time.Duration { return millis(r.TakenAt - r.Timing.ClockMs) }

func commonWindow(ranks []*rank, scale, most int) window {
	period := snapshot.Period(scale)
	start, end := time.Duration(math.MinInt64), time.Duration(math.MaxInt64)
	for _, r := range ranks {
		start = max(start, r.origin()+max(millis(r.Timing.ClockMs).Truncate(period)-snapshot.PeriodsKept*period, 0))
		end = min(end, r.origin()+millis(r.Timing.SettledMs).Truncate(period))
	}
	return window{scale, min(int((end-start)/period), most), end}
}

func (w window) length() time.Duration { return time.Duration(w.blocks) * snapshot.Period(w.scale) }

// before is the stretch that leads up to the window, at the next scale, as far back as r goes.
func (w window) before(r *rank) window {
	start := w.end - w.length()
	return window{w.scale + 1, min(int((start-r.origin())/snapshot.Period(w.scale+1)), usualWindow), start}
}

// share is the part of the window that one of a rank's timelines accounts for.
func (w window) share(r *rank, line snapshot.Timeline) float64 {
	end := w.end - r.origin()
	return r.Timing.Share(line, w.scale, end-w.length(), end)
}

// waited is a rank's share of the window in operations. Excused time is no lateness, and so counts too.
func (w window) waited(r *rank) float64 {
	sum := w.share(r, r.Timing.Excused)
	for _, m := range r.Members {
		sum += w.share(r, m.Waits.Timeline)
	}
	return sum
}

// split gives its blocks, oldest first.
func (w window) split() []window {
	blocks := make([]window, w.blocks)
	for b := range blocks {
		blocks[b] = window{w.scale, 1, w.end - time.Duration(w.blocks-1-b)*snapshot.Period(w.scale)}
	}
	return blocks
}

// byBlock is what the ranks have waited on average in each block.
func (w window) byBlock(ranks ...*rank) []float64 {
	return mapped(w.split(), func(block window) (share float64) {
		for _, r := range ranks {
			share += block.waited(r) / float64(len(ranks))
		}
		return share
	})
}
