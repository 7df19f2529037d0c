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
	HostHang    FaultKind = "host hang"    // the host never issues the step
	Capture     FaultKind = "capture"      // the same, with a capture open
	Overrun     FaultKind = "overrun"      // the same, in a phase past its budget
	Crash       FaultKind = "crash"        // the process exits with code 1 instead
	Kill        FaultKind = "kill"         // it is killed, and its last snapshot is out of date
	Stop        FaultKind = "stop"         // it is stopped, likewise
	KernelHang  FaultKind = "kernel hang"  // the stream never reaches the step
	KernelFault FaultKind = "kernel fault" // the GPU runs nothing more, and CUDA reports an error
	WrongCall   FaultKind = "wrong call"   // the step has another kind, count, type or root
	WrongSize   FaultKind = "wrong size"   // a send or receive has another count
	ExtraCall   FaultKind = "extra call"   // a collective comes before it that no peer issues
	SkippedCall FaultKind = "skipped call" // it is a collective, and is left out
	WrongOrder  FaultKind = "wrong order"  // it is swapped with the next
	BrokenLink  FaultKind = "broken link"  // it never finishes, on any member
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

func (r *rank) plant(f Fault, random *rand.Rand) {
	at := int(f.At * float64(len(r.steps)))
	r.fault = f.Kind
	switch f.Kind {
	case KernelHang, KernelFault:
		r.deviceLimit = at
	case WrongCall:
		at = r.nextCollective(at)
		spoil(&r.steps[at].ops[0], random)
	case WrongSize:
		for at < len(r.steps)-1 && !r.steps[at].ops[0].Kind.IsTransfer() {
			at++
		}
		ops := r.steps[at].ops
		ops[random.IntN(len(ops))].Count *= 2
	case ExtraCall:
		at = r.nextCollective(at)
		extra := &step{membership: r.steps[at].membership, ops: []snapshot.Op{collective(snapshot.AllReduce, 7)}, stream: 1}
		r.steps = slices.Insert(r.steps, at, extra)
		r.hostLimit, r.deviceLimit = len(r.steps), len(r.steps)
	case SkippedCall:
		at = r.nextCollective(at)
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
	default:
		r.hostLimit = at
	}
	r.struck = r.steps[at]
}

// nextCollective always finds one, since a program ends with one.
func (r *rank) nextCollective(at int) int {
	return at + slices.IndexFunc(r.steps[at:], func(s *step) bool { return !s.ops[0].Kind.IsTransfer() })
}

func swappable(a, b *step) bool {
	return a.membership != b.membership && !a.async && !b.async && !a.drains && !b.drains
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
