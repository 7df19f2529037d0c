package jobgen

import (
	"math/rand/v2"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// FaultKind is what goes wrong on a rank.
type FaultKind string

// The faults. Each strikes at one step of the rank's program.
const (
	HostHang         FaultKind = "host hang"         // the host never issues the step
	Capture          FaultKind = "capture"           // the same: it records the step into a graph instead
	Overrun          FaultKind = "overrun"           // the same, in a phase past its budget
	Crash            FaultKind = "crash"             // the process exits with code 1 instead
	Kill             FaultKind = "kill"              // it is killed, and its last snapshot is out of date
	Stop             FaultKind = "stop"              // it is stopped, likewise
	KernelHang       FaultKind = "kernel hang"       // the stream never reaches the step
	KernelFault      FaultKind = "kernel fault"      // the GPU runs nothing more, and CUDA reports an error
	WrongCall        FaultKind = "wrong call"        // the step has another kind, count, type or root
	WrongSize        FaultKind = "wrong size"        // a send or receive has another count
	ExtraCall        FaultKind = "extra call"        // a collective comes before it that no peer issues
	SkippedCall      FaultKind = "skipped call"      // it is a collective, and is left out
	WrongOrder       FaultKind = "wrong order"       // it is swapped with the next
	SkippedPass      FaultKind = "skipped pass"      // an iteration's backward pass and gradients are left out
	SkippedTransfers FaultKind = "skipped transfers" // it is a send, a receive or a batch of them, and is left out
	WrongGraph       FaultKind = "wrong graph"       // a graph for another size is replayed
	Phase            FaultKind = "phase"             // no fault: the host is in a phase, within its budget
	BrokenLink       FaultKind = "broken link"       // it never finishes, on any member
)

// Fault is one planted fault.
type Fault struct {
	Kind FaultKind
	Rank int
	// At is how far through the rank's program it strikes, from 0 up to 1.
	At float64
}

var stoppers = []FaultKind{HostHang, Capture, Overrun, Crash, Kill, Stop, KernelHang, KernelFault}

func randomFaults(random *rand.Rand, size int) []Fault {
	if random.IntN(5) < 2 {
		return []Fault{{pick(random, WrongCall, WrongSize, ExtraCall, SkippedCall, WrongOrder, BrokenLink), random.IntN(size), random.Float64()}}
	}
	// Faults that strike together are the hard case: otherwise the first hides the rest.
	at := random.Float64()
	var faults []Fault
	for _, rank := range random.Perm(size)[:min(size-1, pick(random, 1, 1, 1, 2, 2, 3))] {
		faults = append(faults, Fault{pick(random, stoppers...), rank, pick(random, at, at, random.Float64())})
	}
	return faults
}

// variedFaults has wrong calls come after two iterations, once there is a pattern to leave.
func variedFaults(random *rand.Rand, l Layout) []Fault {
	faults := randomFaults(random, l.Size())
	if f := &faults[0]; !slices.Contains(stoppers, f.Kind) {
		f.At = 0.5 + f.At/2
		further := []FaultKind{SkippedPass}
		if l.Pipeline > 1 || l.Plugin && l.Expert > 1 {
			further = append(further, SkippedTransfers)
		}
		if l.Graphs {
			further = append(further, WrongGraph)
		}
		if random.IntN(3) == 0 {
			f.Kind = pick(random, further...)
		}
	} else if rank := random.IntN(l.Size()); random.IntN(8) == 0 && !slices.ContainsFunc(faults, func(f Fault) bool { return f.Rank == rank }) {
		faults = append(faults, Fault{Phase, rank, pick(random, f.At, random.Float64())})
	}
	return faults
}

func (r *rank) plant(f Fault, random *rand.Rand) {
	at := int(f.At * float64(len(r.steps)))
	r.fault = f.Kind
	switch f.Kind {
	case KernelHang, KernelFault:
		r.deviceLimit = at
	case WrongCall:
		at = r.next(at, isEagerCollective)
		spoil(&r.steps[at].ops[0], random)
	case WrongSize:
		at = r.next(at, isTransfer)
		ops := r.steps[at].ops
		ops[random.IntN(len(ops))].Count *= 2
	case ExtraCall:
		at = r.next(at, isEagerCollective)
		extra := &step{membership: r.steps[at].membership, ops: []snapshot.Op{collective(snapshot.AllReduce, 7)}, stream: 1}
		r.steps = slices.Insert(r.steps, at, extra)
		r.hostLimit, r.deviceLimit = len(r.steps), len(r.steps)
	case WrongGraph:
		if at = r.next(at, func(s *step) bool { return s.replay != nil }); r.steps[at].replay != nil {
			r.steps[at].replay.graph = "larger layer"
			for _, s := range r.steps[at].replay.steps {
				if !s.own {
					s.ops[0].Count *= 2
				}
			}
		}
	case SkippedPass:
		r.struck = r.steps[at]
		r.steps = slices.DeleteFunc(r.steps, func(s *step) bool { return s.backward && s.iteration == r.struck.iteration })
		r.hostLimit, r.deviceLimit = len(r.steps), len(r.steps)
		return
	case SkippedCall, SkippedTransfers:
		at = r.next(at, map[FaultKind]func(*step) bool{SkippedCall: isEagerCollective, SkippedTransfers: isTransfer}[f.Kind])
		r.steps[at].finished = true // for a step that joins it
		r.struck, r.steps = r.steps[at], slices.Delete(r.steps, at, at+1)
		r.hostLimit, r.deviceLimit = len(r.steps), len(r.steps)
		return
	case WrongOrder:
		for at = min(at, len(r.steps)-2); at > 0 && !swappable(r.steps[at], r.steps[at+1]); {
			at--
		}
		if a, b := r.steps[at], r.steps[at+1]; swappable(a, b) {
			r.steps[at], r.steps[at+1] = b, a
		}
	case BrokenLink:
		// Inside a replay or a kernel of the program's own, nothing tells this from a hung kernel.
		at = r.next(at, func(s *step) bool { return !s.own && s.replay == nil })
	default:
		// A host issues a whole replay or none of it.
		for r.steps[at].replay != nil && r.steps[at].replay.steps[0] != r.steps[at] {
			at--
		}
		r.hostLimit = at
	}
	r.struck = r.steps[at]
}

// next returns the first such step from at, or else the program's last, which is an eager collective.
func (r *rank) next(at int, such func(*step) bool) int {
	for at < len(r.steps)-1 && !such(r.steps[at]) {
		at++
	}
	return at
}

func isTransfer(s *step) bool        { return s.ops[0].Kind.IsTransfer() }
func isEagerCollective(s *step) bool { return !isTransfer(s) && !s.own && s.replay == nil }

func swappable(a, b *step) bool {
	return a.membership != b.membership && !a.async && !b.async && !a.drains && !b.drains && !a.own && !b.own && a.replay == nil && b.replay == nil
}

func spoil(op *snapshot.Op, random *rand.Rand) {
	switch choice := random.IntN(4); {
	case choice == 0 && op.Kind != snapshot.AllToAll:
		op.Count *= 2
	case choice == 1 && op.Kind.HasRoot():
		op.Peer = 1
	case choice == 2:
		op.Type = "float32"
	default:
		op.Kind, op.Peer = snapshot.Reduce, 0
	}
}
