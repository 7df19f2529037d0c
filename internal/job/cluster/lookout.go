package cluster

import (
	"sync"
	"time"
)

// lookout keeps the last answer to a question that takes long, or may block, so that a snapshot need not wait for it.
type lookout[T any] struct {
	mu      sync.Mutex
	found   T
	foundAt time.Time
	looking bool
}

// latest returns the last answer, and looks again once that is older than maxAge.
func (l *lookout[T]) latest(s *source, maxAge time.Duration, look func() T) T {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.looking && time.Since(l.foundAt) >= maxAge {
		l.looking = true
		s.local.Go(func() {
			found := look()
			l.mu.Lock()
			l.found, l.foundAt, l.looking = found, time.Now(), false
			l.mu.Unlock()
			s.changed()
		})
	}
	return l.found
}

// forget is for an answer that is no longer wanted, and will be out of date when it is again.
func (l *lookout[T]) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	var nothing T
	l.found, l.foundAt = nothing, time.Time{}
}
