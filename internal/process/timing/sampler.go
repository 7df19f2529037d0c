package timing

import "time"

// Eager launches are timed from the host, by asking at random moments which of them the GPU is
// in. Any mark that kept the time behind a launch would make other streams wait for that launch.

const (
	// meanInterval is that between samples while launches come and go.
	meanInterval = 15 * time.Millisecond
	// A long wait or gap needs less precision, so the interval grows to this part of the quiet time.
	quietShare = 50
	// From longestInterval on, the looks that keep deadlines are enough.
	longestInterval = 100 * time.Millisecond
	// A sample asks about every group and stream in use, so beyond this many the interval grows with them.
	usualQueues = 8
	// mostCalls bounds the different launches that are told apart between two samples.
	mostCalls = 8
)

// Launch is what is known of an eager one.
type Launch struct {
	// Call is the same for launches with the same arguments, and 0 for small ones.
	Call uint32
	// Blocking says that it was on a default stream, and Idle that it waited for a server's next request.
	Blocking, Idle bool
}

type launches struct {
	Launch
	count float64
}

// Finish takes a launch that has ended since the last sample.
func (g *Group) Finish(launch Launch) {
	for i := range g.finished {
		if g.finished[i].Launch == launch || i == mostCalls-1 {
			g.finished[i].count++
			return
		}
	}
	g.finished = append(g.finished, launches{launch, 1})
}

// Sampler times the groups of one GPU. It starts zeroed.
type Sampler struct {
	sampledAt, changedAt time.Duration
	changed              bool
	// inUse counts the groups of this sample that have changed lately.
	inUse int
}

// Sample takes whether the GPU is now inside one of g's launches. What has changed since the last
// sample is taken to have done so halfway. A short launch thus lasts 0 or a whole interval, which
// is right on average.
func (s *Sampler) Sample(g *Group, now time.Duration, inside bool) {
	if g.ended > 0 && now-g.ended < quietShare*longestInterval {
		s.inUse++
	}
	if inside == g.inside && len(g.finished) == 0 {
		return
	}
	s.changed, s.changedAt = true, now
	// A GPU with no work is not sampled.
	halfway := now - min(now-s.sampledAt, 2*longestInterval)/2
	if !g.inside {
		g.began = halfway
	}
	for _, l := range g.finished {
		if g.ended == 0 {
			g.ended = g.began
		}
		if !l.Idle {
			g.add(halfway, entry{launches: l, length: halfway - g.began, gap: g.began - g.ended, blur: now - s.sampledAt + g.beganWithin})
		}
		g.began, g.ended = halfway, halfway
	}
	g.inside, g.finished, g.beganWithin = inside, g.finished[:0], now-s.sampledAt
}

// Next ends a sample of all the groups, which have work on so many streams. It gives the time
// until the next, from a random number in [0, 1), or 0 if none is needed.
func (s *Sampler) Next(now time.Duration, streams int, random float64) time.Duration {
	mean := max(meanInterval*time.Duration(max(s.inUse, streams, usualQueues))/usualQueues, (now-s.changedAt)/quietShare)
	s.sampledAt, s.inUse = now, 0
	if !s.changed || mean >= longestInterval {
		return 0
	}
	return time.Duration(float64(mean) * (0.5 + random))
}
