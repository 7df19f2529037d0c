package jobgen

import (
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
)

// Truth is the right answer for a job that has been run.
type Truth struct {
	// Culprits must be named: their fault has struck, and it alone keeps them from a rank
	// that waits. A fault that another has hidden is not among them.
	Culprits []int
	// Excusable may be named: the ranks with a fault, the other side of a mismatch between two
	// ranks, and the members of a wait cycle. Every other rank is innocent.
	Excusable []int
}

// Truth works out the answer from the planted faults and the job's final state.
func (j *Job) Truth() Truth {
	var t Truth
	waitsFor := j.waitsFor()
	for _, f := range j.Faults {
		r := j.ranks[f.Rank]
		guilty := false
		switch f.Kind {
		case BrokenLink:
			continue
		case WrongCall, WrongSize, ExtraCall, SkippedCall, WrongOrder:
			for _, o := range j.operations {
				if o.differs && len(o.members) == 2 {
					t.Excusable = append(t.Excusable, o.members...)
				}
				guilty = guilty || o.differs && j.Hangs()
			}
			for other := range reachable(waitsFor, r.number) {
				if reachable(waitsFor, other)[r.number] {
					t.Excusable, guilty = append(t.Excusable, other), guilty || f.Kind == WrongOrder
				}
			}
		default:
			awaited := slices.ContainsFunc(waitsFor, func(ranks []int) bool { return slices.Contains(ranks, r.number) })
			guilty = awaited && r.reachedFault()
		}
		t.Excusable = append(t.Excusable, f.Rank)
		if guilty {
			t.Culprits = append(t.Culprits, f.Rank)
		}
	}
	return t
}

// Innocents returns the culprits of a verdict that it had no right to name.
func (j *Job) Innocents(v diagnose.Verdict) (ranks []int) {
	excusable := j.Truth().Excusable
	for _, c := range v.Culprits {
		rank := slices.Index(j.numbers, *c.Rank)
		party := (c.Kind == diagnose.Mismatch || c.Kind == diagnose.Cycle) && slices.Contains(excusable, rank)
		if !party && !slices.ContainsFunc(j.Faults, func(f Fault) bool { return f.Rank == rank && f.Kind != BrokenLink }) {
			ranks = append(ranks, *c.Rank)
		}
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

// waitsFor lists, for each rank, the ranks that its running work lacks.
func (j *Job) waitsFor() [][]int {
	waits := make([][]int, len(j.ranks))
	for _, r := range j.ranks {
		for _, s := range r.steps[r.settled:r.issued] {
			if !s.started || s.finished {
				continue
			}
			for _, op := range s.ops {
				o := j.operation(s, op)
				for _, member := range o.members {
					if !slices.Contains(o.arrived, member) {
						waits[r.number] = append(waits[r.number], member)
					}
				}
			}
		}
	}
	return waits
}

func reachable(waitsFor [][]int, from int) map[int]bool {
	seen := map[int]bool{}
	for queue := []int{from}; len(queue) > 0; queue = queue[1:] {
		for _, next := range waitsFor[queue[0]] {
			if !seen[next] {
				seen[next] = true
				queue = append(queue, next)
			}
		}
	}
	return seen
}
