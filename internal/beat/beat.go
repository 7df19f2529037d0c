// Package beat gives periodic loops one origin, so that they wake the process together.
package beat

import "time"

var origin = time.Now()

// UntilNext is the time to the next multiple of period since the origin.
func UntilNext(period time.Duration) time.Duration {
	return period - (time.Since(origin)%period+period)%period
}
