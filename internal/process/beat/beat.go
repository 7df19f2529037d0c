// Package beat gives periodic loops one origin, so that they wake the process together, and a clock that skips stops.
package beat

import "time"

// origin is on a tenth of a second of the wall clock, so that all ranks sample their hosts at the
// same moments. Their heartbeats stay spread out.
var origin = func() time.Time {
	now := time.Now()
	return now.Add(now.Truncate(100 * time.Millisecond).Sub(now)) // unlike Truncate's result, this stays monotonic
}()

// UntilNext is the time to the next multiple of period since the origin.
func UntilNext(period time.Duration) time.Duration {
	return period - (time.Since(origin)%period+period)%period
}
