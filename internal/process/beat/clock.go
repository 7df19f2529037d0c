package beat

import "time"

// Clock tells a loop's running time. A much longer gap between two readings than the loop has
// planned means that the process was stopped, frozen or starved, and does not count.
type Clock struct {
	// Began is when it read 0.
	Began     time.Time
	last, now time.Duration
}

// Read takes the longest that the loop meant to sleep.
func (c *Clock) Read(planned time.Duration) time.Duration {
	const lateness = 150 * time.Millisecond
	elapsed := time.Since(c.Began)
	c.now += min(elapsed-c.last, planned+lateness)
	c.last = elapsed
	return c.now
}
