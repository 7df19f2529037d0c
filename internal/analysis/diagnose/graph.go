package diagnose

// vertex is a rank or an operation in the wait graph. Ranks point to operations, and operations to
// the ranks that they lack.
type vertex struct {
	worker    *worker
	operation *operation
	out       []*vertex

	order, low int
	onStack    bool
	// ends is what the waits from here lead to. It is complete once the vertex is off the stack.
	ends ends
}

// ends is a set of the sorts of cause.
type ends uint8

const (
	endsInPhase ends = 1 << iota
	// endsInSilence: at ranks that do not report, which may well be waiting too.
	endsInSilence
	endsInTrouble
	endsInProof
)

// search is the state of Tarjan's algorithm for strongly connected components.
type search struct {
	count int
	stack []*vertex
}

func (v *vertex) visited() bool { return v.order != 0 }

// visit follows every wait from v, and records a cause wherever they end.
func (j *job) visit(v *vertex) {
	if v.visited() {
		return
	}
	s := &j.search
	s.count++
	v.order, v.low, v.onStack = s.count, s.count, true
	base := len(s.stack)
	s.stack = append(s.stack, v)

	if v.worker != nil {
		j.expandWorker(v.worker)
	} else {
		j.expandOperation(v.operation)
	}
	for _, next := range v.out {
		j.visit(next)
		if next.onStack {
			v.low = min(v.low, next.low)
		}
	}
	if v.low == v.order {
		j.closeComponent(s.stack[base:])
		s.stack = s.stack[:base]
	}
}

func (j *job) closeComponent(component []*vertex) {
	var all ends
	for _, v := range component {
		all |= v.ends
		for _, next := range v.out {
			all |= next.ends
		}
	}
	// A loop with a way out is waiting like anyone else.
	if all == 0 && len(component) > 1 {
		all = j.record(j.judgeLoop(component))
	}
	for _, v := range component {
		v.ends, v.onStack = all, false
	}
}
