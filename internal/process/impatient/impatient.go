// Package impatient puts a time limit on calls that cannot be cancelled, such as those to a disk that hangs.
package impatient

import (
	"fmt"
	"time"

	"go.uber.org/atomic"
)

// Caller makes the calls to one thing. While one of them is overdue, the others fail at once, so
// that threads do not pile up, and no write lands after a later one.
type Caller struct {
	// Go starts a goroutine. If it is nil, calls are made in line, with no limit.
	Go      func(task func())
	overdue atomic.Int32
}

// Call returns within limit.
func Call[T any](c *Caller, limit time.Duration, call func() (T, error)) (value T, err error) {
	if c.Go == nil {
		return call()
	}
	type result struct {
		value T
		err   error
	}
	if c.overdue.Load() == 0 {
		done := make(chan result, 1)
		c.Go(func() {
			value, err := call()
			done <- result{value, err}
		})
		select {
		case r := <-done:
			return r.value, r.err
		case <-time.After(limit):
			c.overdue.Inc()
			c.Go(func() {
				<-done
				c.overdue.Dec()
			})
		}
	}
	return value, fmt.Errorf("it has not answered for %s", limit)
}
