package timing

import (
	"math"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// budget is the most launches that a process should time in a second.
	budget    = 256
	maxStride = 16
)

// IsDue reports whether it is time for Review: once in a period, and sooner in a flood of samples.
func (p *Process) IsDue(now time.Duration) bool {
	return now-p.reviewedAt >= snapshot.Period(0) || p.samples > 4*budget && now > p.reviewedAt
}

// Review takes the number of operations that have finished so far, and shares the budget out among the groups.
func (p *Process) Review(now time.Duration, finished int64, groups []*Group) {
	for len(p.counts) > 1 && now-p.counts[0].at > window {
		p.counts = p.counts[1:]
	}
	p.counts = append(p.counts, count{now, finished})

	var inUse float64
	for _, g := range groups {
		if g.launches > 0 || g.Stride > 0 {
			inUse++
		}
	}
	for _, g := range groups {
		excess := g.launches / (now - p.reviewedAt).Seconds() * inUse / budget
		// It is slow to fall, since launches come in bursts.
		g.Stride, g.launches = max(int(min(math.Ceil(math.Log2(max(excess, 1))), maxStride)), g.Stride-1), 0
	}
	p.reviewedAt, p.samples = now, 0
}
