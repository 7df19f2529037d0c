package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// This file decides when a stall is proven, which ends a job before its timeout.

// departed reports whether the member's process has ended without issuing the operation. One
// that has only left the group, or shut collwatch down, may still issue it unwatched.
func (a *absence) departed() bool {
	p := a.member.worker.process
	ended := p.ExitCode != nil || p.liveness == Dead && (p.State == snapshot.Exited || a.member.Left)
	return a.progress == notIssued && !a.member.assumed && ended
}

// hopeless returns the members for which w is certain to wait in vain.
func (w wait) hopeless() []*absence {
	if w.isOnHost() || w.member.TimeoutMs == 0 || w.member.group.unwatched || w.member.worker.failure != "" {
		return nil
	}
	l := w.operation.lost()
	outlived := l.dead != nil && w.member.worker.process.outlived(l.dead)
	if !outlived && len(l.departed) == 0 {
		return nil
	}
	// Counts can miss a rank's last work: it was unwatched, unnumbered, or too recent for the
	// record. So, short of a crash, the wait must also last, with nothing else to explain it.
	lasts := w.member.age(w.work) >= momentMs
	switch {
	case !l.crashed && (!lasts || w.hasOtherCause()):
		return nil
	case outlived && lasts:
		return l.all
	}
	return l.departed
}

// hasOtherCause reports whether w could stand still even if the lost ranks had done their part.
func (w wait) hasOtherCause() bool {
	m := w.operation
	switch {
	case w.work.State == snapshot.Replaying || w.work.State == snapshot.Reached:
		return true // the GPU may be in another kernel
	case NeedsEveryone(m.op.Kind):
		return false
	case w.work.State == snapshot.Launching:
		return true // the host may be held by a full queue
	}
	return slices.ContainsFunc(w.member.worker.waits, func(other wait) bool {
		lacking := other.operation
		return other.work == w.work && (lacking.unseen > 0 || lacking.vague || len(lacking.lost().all) < len(lacking.absences))
	})
}

// NeedsEveryone reports whether no member can finish the operation before all have begun it.
func NeedsEveryone(kind snapshot.OpKind) bool {
	return kind == snapshot.AllReduce || kind == snapshot.AllGather || kind == snapshot.ReduceScatter ||
		kind == snapshot.AllToAll || kind == snapshot.Barrier
}

// loss is the part of an operation's absences that will never come.
type loss struct {
	all, departed []*absence
	// dead is the last of them to die.
	dead *process
	// crashed says that one of them exited with an error.
	crashed bool
}

func (m *operation) lost() *loss {
	if m.loss != nil {
		return m.loss
	}
	l := &loss{}
	troubled := false
	for _, a := range m.absences {
		n := a.member.worker
		switch {
		case a.departed() && n.failure != "":
			l.departed = append(l.departed, a)
			troubled = troubled || !a.member.Left && !n.finishedCleanly() || n.process.crashed()
		case n.failure == DeadRank || n.failure == ExitedRank && n.process.crashed():
			if l.dead == nil || n.process.TakenAt > l.dead.TakenAt {
				l.dead = n.process
			}
		default:
			continue
		}
		l.all, l.crashed = append(l.all, a), l.crashed || n.process.crashed()
	}
	// While other members are still on their way, out or in, a clean exit blames nobody yet.
	if !troubled && len(l.departed) < len(m.absences) {
		l.departed = nil
	}
	m.loss = l
	return l
}

// isProven reports whether each rank of the loop is held in the very group where it is
// missed. A group's work runs in order. Work of another group may be on another stream,
// behind a long kernel, or be issued by another thread.
func (l loop) isProven() bool {
	for _, n := range l.workers {
		if n.process.Stall == nil || n.process.liveness != Alive || slices.ContainsFunc(n.waits, wait.mayClear) {
			return false
		}
	}
	g := l.operations[0].member.group
	return !g.unwatched && l.oneWaitEach() && !slices.ContainsFunc(l.operations, func(m *operation) bool { return m.member.group != g })
}

// mayClear reports whether something other than a missing peer may be what holds w.
func (w wait) mayClear() bool {
	if w.work.State == snapshot.Launching {
		// Only a first transfer is sure to block on its peer; a later one may be held by a full queue.
		connected := slices.ContainsFunc(w.member.Links, func(l snapshot.Link) bool { return l.SendsFinished+l.RecvsFinished > 0 })
		return connected || !w.operation.op.Kind.IsTransfer() || w.member.TimeoutMs == 0
	}
	return w.work.State != snapshot.Started || !w.operation.open() || w.member.TimeoutMs == 0
}
