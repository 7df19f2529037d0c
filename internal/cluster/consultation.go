package cluster

import (
	"sync"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// consultation is a call of Consult that is waiting.
type consultation struct {
	deadline time.Time
	limit    time.Duration
	done     chan struct{}
}

func (c *consultation) isHalfOver() bool { return time.Until(c.deadline) < c.limit/2 }

type consultations struct {
	mu      sync.Mutex
	waiting []*consultation
}

func (c *consultations) add(request *consultation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropExpired()
	c.waiting = append(c.waiting, request)
}

func (c *consultations) first() *consultation {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dropExpired(); len(c.waiting) == 0 {
		return nil
	}
	return c.waiting[0]
}

func (c *consultations) dropExpired() {
	for len(c.waiting) > 0 && time.Now().After(c.waiting[0].deadline) {
		c.waiting = c.waiting[1:]
	}
}

func (c *consultations) finish() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, request := range c.waiting {
		close(request.done)
	}
	c.waiting = nil
}

// isAdvised reports whether a hurried diagnosis could add anything to what this process knows.
func (l *link) isAdvised() bool {
	switch held := !l.budgetEnds.IsZero(); {
	case l.ordered.Load() || l.view.isExtended() || l.mood.state != snapshot.Running:
		return true
	case held:
		return time.Now().Before(l.view.heldUntil.Load())
	case l.wanted > l.resultNumber:
		return false
	}
	request, known := l.consultations.first(), l.standing.Load()
	return request == nil || known != nil && known.Text != "" || l.resultSeen.After(request.deadline.Add(-request.limit))
}

func (l *link) serveConsultations() {
	if l.consultations.first() != nil && l.isAdvised() {
		l.consultations.finish()
	}
}
