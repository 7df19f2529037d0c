package straggler

import (
	"math"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// A window must hold leastSteps to name a rank, and fewSteps to give its figures.
const leastSteps, fewSteps = 8, 4

// slowRanks passes over those that are less busy than a heavy stage, for which they wait anyway.
func (j *job) slowRanks(likes []*rank, heavyBusy float64) (found []snapshot.Straggler) {
	for i, r := range likes {
		known := r.known != nil && r.known.Kind == snapshot.SlowRank
		if !known && !j.isSteadilyLate(r, i) {
			continue
		}
		n := j.presentOf(r)
		if n == nil {
			if known {
				found = append(found, *r.known)
			}
			continue
		}
		if l := j.latenessOf(r, n); l.matters(0.5) && (heavyBusy == 0 || 1-n.waited(r) >= heavyBusy) {
			s := r.named(snapshot.SlowRank, l.cost, n.window)
			if s.Group, s.Side = l.in.Name, n.sideOf(r, l.cost); s.Side == snapshot.UnknownSide && known {
				s.Side = r.known.Side
			}
			found = append(found, s)
		}
	}
	return found
}

// isSteadilyLate reports whether any window shows that of r, the ith of its likes.
func (j *job) isSteadilyLate(r *rank, i int) bool {
	const deviations = 3
	for w, n := range r.norms {
		if n.steadiness[i] < leastErrors || n.total.high-n.waited(r) < deviations*n.spread {
			continue
		}
		l := j.latenessOf(r, n)
		steps := w.length().Seconds() / l.step.Seconds()
		if l.matters(1) && steps >= leastSteps && (n.steadiness[i] > beyondChance(l.replicas) || isLastTooOften(r, l, w, steps)) {
			return true
		}
	}
	return false
}

// isLastTooOften reports whether r has been last in more steps in a row than chance explains.
func isLastTooOften(r *rank, l lateness, w window, steps float64) bool {
	const odds = 100_000
	// Slack goes back only as far as the finest window.
	if !l.alwaysLast || w.scale > 0 {
		return false
	}
	// Where load is known to move by as much, a long job sooner or later has a short run by chance.
	if before := w.before(r); before.blocks > 0 && before.share(r, l.in.Waits.Timeline)-w.share(r, l.in.Waits.Timeline) > l.lead/4 {
		steps /= 2
	}
	return math.Pow(float64(l.replicas), steps) > odds
}

// presentOf is the norm of the shortest window that holds a few steps, or nil.
func (j *job) presentOf(r *rank) *norm {
	var step time.Duration
	for _, n := range r.norms {
		step = max(step, j.latenessOf(r, n).step)
	}
	w, _ := j.windowFor(fewSteps * step)
	return r.norms[w]
}
