package diagnose

import (
	"cmp"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Stuck is a GPU that stands still outside any operation. The kernel that it is in may be
// broken, or may be an all-reduce of the program's own that waits for another rank.
type Stuck struct {
	Where Where
	// Next is the operation that the GPU has yet to reach, if the rank has issued one.
	Next   *Absence
	Replay *snapshot.Replay
}

// Where is what is known of a stuck GPU's place.
type Where int

// The places.
const (
	Nowhere    Where = iota
	BeforeWork       // in whatever is ahead of Next
	InLaunch         // the launch of Next blocks, although every peer's went through
	InGraph          // in Replay, or ahead of it
	InKernel         // a thread waits for it, and no watched work explains that
)

func (j *job) whereStuck(r *Rank) Stuck {
	p := r.Process
	if at := slices.IndexFunc(r.Waits, Wait.heldInLaunch); at >= 0 {
		return Stuck{Where: InLaunch, Next: &Absence{r.Waits[at].Member, r.Waits[at].Operation, launching}}
	}
	s, work := r.firstQueued()
	// Work can be queued only behind what was issued before it.
	if p.State == snapshot.Off || slices.ContainsFunc(r.Waits, func(w Wait) bool {
		return w.isOnGPU() && (work == nil || work.Order == 0 || w.Work.Order <= work.Order)
	}) {
		return Stuck{}
	}
	var stuck Stuck
	waitsForGPU := p.GPUWait != nil && p.GPUWait.AgeMs >= j.patienceMs || j.isStepInDriver(p)
	if waitsForGPU || slices.ContainsFunc(r.Waits, func(w Wait) bool { return w.settled && w.Operation.over }) {
		stuck.Where = InKernel
	}
	if work != nil && len(work.Ops) > 0 {
		stuck.Next = &Absence{s, s.newOperation(work, work.Ops[0]), queued}
		// The clock of queued work starts again whenever something ahead of it finishes.
		if stuck.Where != Nowhere || work.AgeMs >= j.patienceMs || p.Stall != nil && len(r.Waits) == 0 && r.Background == nil {
			stuck.Where = BeforeWork
		}
	}
	for i, replay := range p.Replays {
		if (replay.Device == r.Device || len(p.Ranks) == 1) && replay.AgeMs >= j.patienceMs && stuck.Replay == nil {
			stuck.Where, stuck.Replay = InGraph, &p.Replays[i]
		}
	}
	return stuck
}

func (w Wait) isOnGPU() bool {
	return !w.isOnHost() && w.Work.State != snapshot.Launching && !w.Operation.over
}

// firstQueued returns the earliest work that the GPU has not reached, or nils.
func (r *Rank) firstQueued() (first *Member, work *snapshot.Work) {
	for _, s := range r.Members {
		for i := range s.Pending {
			w := &s.Pending[i]
			if s.progressOf(w) != queued || s.replaced() {
				continue
			}
			if work == nil || cmp.Or(cmp.Compare(w.Order-1, work.Order-1), cmp.Compare(work.AgeMs, w.AgeMs)) < 0 { // an Order of 0 goes last
				first, work = s, w
			}
			break
		}
	}
	return first, work
}
