package jobgen

import "slices"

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
		case WrongCall:
			guilty = r.struck.started
			if members := r.struck.seat.group.Members; len(members) == 2 {
				t.Excusable = append(t.Excusable, members...)
			}
		case WrongOrder:
			for other := range reachable(waitsFor, r.number) {
				if reachable(waitsFor, other)[r.number] {
					t.Excusable, guilty = append(t.Excusable, other), true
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

// reachedFault reports whether the rank would move on but for its fault.
func (r *rank) reachedFault() bool {
	at := min(r.hostLimit, r.deviceLimit)
	return at < len(r.steps) && r.issued >= at && !r.blocked(at) && (at == 0 || !r.steps[at-1].drains || r.settled >= at)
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
