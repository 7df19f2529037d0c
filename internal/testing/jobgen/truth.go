package jobgen

import (
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
)

// Culprits are the ranks that should be named: their fault has struck, and it keeps them from a
// rank that waits. A fault that another has hidden is not among them.
func (j *Job) Culprits() (ranks []int) {
	awaited := j.awaited()
	for _, f := range j.Faults {
		guilty := j.Hangs() && f.Kind != BrokenLink && f.Kind != Phase
		if slices.Contains(stoppers, f.Kind) {
			guilty = awaited[f.Rank] && j.ranks[f.Rank].reachedFault()
		}
		if guilty {
			ranks = append(ranks, f.Rank)
		}
	}
	return ranks
}

// HasStruck reports whether a fault was planted in the rank, and the rank has come as far as that.
func (j *Job) HasStruck(global int) bool {
	r := j.ranks[slices.Index(j.numbers, global)]
	hostHasStopped := r.issued == r.hostLimit && r.issued < len(r.steps) && !r.waitsForGPU()
	return r.fault != "" && r.fault != BrokenLink && r.fault != Phase && (hostHasStopped || r.reachedFault() || !slices.Contains(stoppers, r.fault))
}

// Innocents returns the culprits of a verdict that no fault has struck.
func (j *Job) Innocents(v diagnose.Verdict) (ranks []int) {
	for _, c := range v.Culprits {
		if !j.HasStruck(*c.Rank) {
			ranks = append(ranks, *c.Rank)
		}
	}
	return ranks
}

// Named returns a verdict's culprits, or else its first suspect.
func Named(v diagnose.Verdict) (ranks []int) {
	for _, c := range slices.Concat(v.Culprits, v.Suspects[:min(len(v.Suspects), 1)]) {
		ranks = append(ranks, *c.Rank)
	}
	return ranks
}

// Hangs reports whether some rank has work that will never finish.
func (j *Job) Hangs() bool {
	return slices.ContainsFunc(j.ranks, func(r *rank) bool { return r.settled < r.issued })
}

// reachedFault reports whether the rank would move on but for its fault.
func (r *rank) reachedFault() bool {
	at := min(r.hostLimit, r.deviceLimit)
	return at < len(r.steps) && r.issued >= at && !r.behind(at, streamOrder) && !r.behind(at, communicatorOrder) && (at == 0 || !r.steps[at-1].drains || r.settled >= at)
}

// awaited has the ranks that some running work lacks.
func (j *Job) awaited() map[int]bool {
	lacked := map[int]bool{}
	for _, r := range j.ranks {
		for _, s := range r.steps[r.settled:r.issued] {
			for _, op := range s.ops {
				if !s.started || s.finished {
					continue
				}
				o := j.operation(s, op)
				for _, member := range o.members {
					lacked[member] = lacked[member] || !slices.Contains(o.arrived, member)
				}
			}
		}
	}
	return lacked
}
