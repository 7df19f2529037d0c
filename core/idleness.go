package core

import (
	"math"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// SetProgressTimeout limits the time in which no rank finishes watched work.
func (r *Registry) SetProgressTimeout(timeout time.Duration) {
	r.progressTimeout = timeout
	r.idle = hostCall{wait: wait{since: r.now, ticket: math.MaxUint64}, kind: idleness}
}

func (r *Registry) noteProgress() {
	r.progressAt = r.now
	r.pauses.end(r.now)
	r.idle.restart(r.now)
}

// SinceProgress is the time since the process last finished watched work.
func (r *Registry) SinceProgress() time.Duration { return r.now - r.progressAt }

// PeerProgressed says that some rank of the job made progress this long ago.
func (r *Registry) PeerProgressed(ago time.Duration) {
	if at := r.now - ago; at > r.idle.since {
		r.idle.restart(at)
		r.revision++
	}
}

// progressIsDue is false for a process that has left its groups, and only works on the host,
// for an idle server, and for one whose progress may lie in work that cannot be seen.
func (r *Registry) progressIsDue() bool {
	if r.progressTimeout <= 0 || r.server != nil && r.step() == nil {
		return false
	}
	for _, group := range r.groups {
		if group.whyUnwatched() != "" {
			return false
		}
	}
	return len(r.groups) > 0 || r.AnyBusy() || r.WaitsForGPU()
}

func (r *Registry) idlenessView() *snapshot.Idleness {
	if !r.progressIsDue() {
		return nil
	}
	return &snapshot.Idleness{AgeMs: (r.now - r.idle.since).Milliseconds(), TimeoutMs: r.progressTimeout.Milliseconds()}
}
