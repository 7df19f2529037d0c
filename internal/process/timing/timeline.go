package timing

import (
	"bytes"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// places holds the periods that are kept, and the one under way.
const places = snapshot.PeriodsKept + 1

// timeline adds up time in periods. It starts zeroed.
type timeline struct {
	seconds [snapshot.Scales][places]float32
	now     time.Duration
}

func (t *timeline) advance(now time.Duration) {
	for scale := range t.seconds {
		period := snapshot.Period(scale)
		for n := max(t.now/period+1, now/period-places); n <= now/period; n++ {
			t.seconds[scale][n%places] = 0
		}
	}
	t.now = max(t.now, now)
}

// add counts the length before now.
func (t *timeline) add(now, length time.Duration) {
	t.advance(now)
	from := max(now-length, 0)
	for scale := range t.seconds {
		period := snapshot.Period(scale)
		for begin := max(from, t.now-snapshot.PeriodsKept*period).Truncate(period); begin < now; begin += period {
			t.seconds[scale][begin/period%places] += float32((min(now, begin+period) - max(from, begin)).Seconds())
		}
	}
}

func (t *timeline) view(now time.Duration) (view snapshot.Timeline) {
	t.advance(now)
	all := make([]byte, 0, snapshot.Scales*snapshot.PeriodsKept)
	for scale := range t.seconds {
		period, start := snapshot.Period(scale), len(all)
		for n := max(now/period-snapshot.PeriodsKept, 0); n < now/period; n++ {
			all = append(all, byte(min(float64(t.seconds[scale][n%places])/period.Seconds()*snapshot.WholePeriod+0.5, 255)))
		}
		view = append(view, bytes.TrimLeft(all[start:], "\x00"))
	}
	for len(view) > 0 && len(view[len(view)-1]) == 0 {
		view = view[:len(view)-1]
	}
	return view
}
