package diagnose

import (
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// This file decides when a stall is proven, which ends a job before its timeout.

// departed reports whether the member's process has ended without issuing the operation. One
// that has only left the group, or shut collwatch down, may still issue it unwatched.
func (a *Absence) departed() bool {
	p := a.Member.Owner.Process
	ended := p.ExitCode != nil || p.Liveness == Dead && (p.State == snapshot.Exited || a.Member.Left)
	return a.progress == notIssued && !a.Member.assumed && ended
}

// hopeless returns the members for which w is certain to wait in vain.
func (w Wait) hopeless() []*Absence {
	if w.isOnHost() || w.Member.TimeoutMs == 0 || w.Member.In.unwatched || w.Member.Owner.Failure != "" {
		return nil
	}
	l := w.Operation.lost()
	outlived := l.dead != nil && w.Member.Owner.Process.outlived(l.dead)
	if !outlived && len(l.departed) == 0 {
		return nil
	}
	// Counts can miss a rank's last work: it was unwatched, unnumbered, or too recent for the
	// record. So, short of a crash, the wait must also last, with nothing else to explain it.
	lasts := w.Member.Age(w.Work) >= momentMs
	switch {
	case !l.crashed && (!lasts || w.hasOtherCause()):
		return nil
	case outlived && lasts:
		return l.all
	}
	return l.departed
}

// QuietLookAfter is how long a wait stands still before it is looked at for a proof, ahead of any warning.
const QuietLookAfter = 10 * time.Second

// differsForGood reports whether w is in calls that differ, which every member has begun.
// An earlier difference proves nothing, since the job has got over that one.
func (w Wait) differsForGood() bool {
	lacksSomeone := func(other Wait) bool {
		o := other.Operation
		return other.Work == w.Work && (len(o.Absences)+o.Unseen > 0 || o.vague)
	}
	// Calls that differ may block in NCCL's launch, as it connects for another algorithm.
	begun := w.Work.State == snapshot.Started || w.Work.State == snapshot.Launching
	return w.Operation.differs && begun && w.Member.TimeoutMs != 0 && w.Member.Owner.Failure == "" && !slices.ContainsFunc(w.Member.Owner.Waits, lacksSomeone)
}

// mayYetFinish has the calls that differ, and that some member has only lately begun.
func (j *job) mayYetFinish() map[*Operation]bool {
	young := map[*Operation]bool{}
	for _, r := range j.Ranks {
		for _, w := range r.Waits {
			if w.Operation.differs && w.Member.Age(w.Work) < QuietLookAfter.Milliseconds() {
				young[w.Operation] = true
			}
		}
	}
	return young
}

// hasOtherCause reports whether w could stand still even if the lost ranks had done their part.
func (w Wait) hasOtherCause() bool {
	m := w.Operation
	switch {
	case w.Work.State == snapshot.Replaying || w.Work.State == snapshot.Reached:
		return true // the GPU may be in another kernel
	case NeedsEveryone(m.Op.Kind):
		return false
	case w.Work.State == snapshot.Launching:
		return true // the host may be held by a full queue
	}
	return slices.ContainsFunc(w.Member.Owner.Waits, func(other Wait) bool {
		lacking := other.Operation
		return other.Work == w.Work && (lacking.Unseen > 0 || lacking.vague || len(lacking.lost().all) < len(lacking.Absences))
	})
}

// NeedsEveryone reports whether no member can finish the operation before all have begun it.
func NeedsEveryone(kind snapshot.OpKind) bool {
	return kind == snapshot.AllReduce || kind == snapshot.AllGather || kind == snapshot.ReduceScatter ||
		kind == snapshot.AllToAll || kind == snapshot.Barrier
}

// loss is the part of an operation's absences that will never come.
type loss struct {
	all, departed []*Absence
	// dead is the last of them to die.
	dead *Process
	// crashed says that one of them exited with an error.
	crashed bool
}

func (m *Operation) lost() *loss {
	if m.loss != nil {
		return m.loss
	}
	l := &loss{}
	troubled := false
	for _, a := range m.Absences {
		r := a.Member.Owner
		switch {
		case a.departed() && r.Failure != "":
			l.departed = append(l.departed, a)
			troubled = troubled || !a.Member.Left && !r.finishedCleanly() || r.Process.crashed()
		case r.Failure == DeadRank || r.Failure == ExitedRank && r.Process.crashed():
			if l.dead == nil || r.Process.TakenAt > l.dead.TakenAt {
				l.dead = r.Process
			}
		default:
			continue
		}
		l.all, l.crashed = append(l.all, a), l.crashed || r.Process.crashed()
	}
	// While other members are still on their way, out or in, a clean exit blames nobody yet.
	if !troubled && len(l.departed) < len(m.Absences) {
		l.departed = nil
	}
	m.loss = l
	return l
}

// isProven reports whether each rank of the loop is held in the very group where it is
// missed. A group's work runs in order. Work of another group may be on another stream,
// behind a long kernel, or be issued by another thread.
func (l *loop) isProven() bool {
	for _, r := range l.ranks {
		if r.Process.Stall == nil || r.Process.Liveness != Alive || slices.ContainsFunc(r.Waits, Wait.mayClear) {
			return false
		}
	}
	g := l.operations[0].Member.In
	return !g.unwatched && l.oneWaitEach() && !slices.ContainsFunc(l.ranks, l.couldGoOn) &&
		!slices.ContainsFunc(l.operations, func(m *Operation) bool { return m.Member.In != g })
}

// mayClear reports whether something other than a missing peer may be what holds w.
func (w Wait) mayClear() bool {
	if w.Work.State == snapshot.Launching {
		// Only a first transfer is sure to block on its peer; a later one may be held by a full queue.
		connected := slices.ContainsFunc(w.Member.Links, func(l snapshot.Link) bool { return l.SendsFinished+l.RecvsFinished > 0 })
		return connected || !w.Operation.Op.Kind.IsTransfer() || w.Member.TimeoutMs == 0
	}
	return w.Work.State != snapshot.Started || !w.Operation.open() || w.Member.TimeoutMs == 0
}

// hopelessWaits finds the waits for a rank that is gone, or in calls that differ, before any warning. It returns where they end, and whose they are.
func (j *job) hopelessWaits() (ends []*vertex, doomed []*Rank) {
	seen, young := map[*Operation]bool{}, j.mayYetFinish()
	for _, r := range j.Ranks {
		for _, w := range r.Waits {
			lost, m := w.hopeless(), w.Operation
			if len(lost) == 0 && (young[m] || !w.differsForGood()) {
				continue
			}
			if doomed = append(doomed, r); seen[m] {
				continue
			}
			if seen[m] = true; len(lost) == 0 || m.isLastCall() || m.difference != nil && m.difference.explainsAbsences(m) {
				ends = append(ends, &m.vertex)
				continue
			}
			for _, a := range lost {
				a.note()
				ends = append(ends, &a.Member.Owner.vertex)
			}
		}
	}
	return ends, doomed
}
