package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// trace follows the waits of every stalled rank to where they end.
func (j *job) trace() {
	for m := range j.operations {
		if m.settled {
			m.noteAbsences()
		}
		m.over = m.isOver()
	}
	for _, n := range j.workers {
		if n.failure == DeviceFault || n.failure == "" && n.overdue() {
			j.visit(&n.vertex)
		}
	}
	j.traceHopelessWaits()
}

// overdue reports whether the rank's own work is stalled.
func (n *worker) overdue() bool {
	p := n.process
	if p.State == snapshot.Off || p.budgetLeftMs() > 0 {
		return false
	}
	if p.ncclError() != nil {
		return true
	}
	if p.Stall == nil {
		return false
	}
	if len(p.workers) == 1 || p.Stall.Group == "" && n == p.workers[0] {
		return true
	}
	if q := n.queued; q != nil && q.TimeoutMs != 0 && p.Stall.Group == q.ID && q.Pending[0].AgeMs > 0 {
		return true
	}
	return slices.ContainsFunc(n.waits, func(w wait) bool { return w.settled && w.member.TimeoutMs != 0 })
}

// traceHopelessWaits finds the waits for a rank that is gone, however young they are.
func (j *job) traceHopelessWaits() {
	for _, n := range j.workers {
		for _, w := range n.waits {
			lost := w.hopeless()
			if len(lost) == 0 {
				continue
			}
			n.stalled = true
			n.ends |= endsInTrouble | endsInProof
			if !w.operation.proven {
				w.operation.proven = true
				j.blameLost(w.operation, lost)
			}
		}
	}
}

func (j *job) blameLost(m *operation, lost []*absence) {
	if f := j.judgeLastCall(m); f != nil {
		f.proven = true
		j.record(f)
		return
	}
	for _, a := range lost {
		f := failureCause(a.member.worker, a)
		f.proven = true
		j.record(f)
	}
}

// judgeLastCall explains a rank that is alone in a call, after all of its peers have come to the
// end of their program. It returns nil for any other operation.
func (j *job) judgeLastCall(m *operation) *cause {
	unexplained := func(a *absence) bool { return a.progress != notIssued || !a.member.worker.isAtItsEnd() }
	switch {
	case len(m.inside) != 1 || m.finished > 0 || len(m.absences) == 0 || slices.ContainsFunc(m.absences, unexplained):
		return nil
	case m.mismatch != nil:
		return mismatchCause(m, m.mismatch)
	case m.isOneAgainstOne() || m.unseen > 0 || j.unfinished > 1:
		return eitherCause(m)
	}
	return extraCallCause(m)
}

func (n *worker) isBlockedOnHost() bool {
	return n.process.Stall != nil && len(n.process.HostCalls) > 0
}

// isOver recognises a marked collective of a replay that some member has visibly got past.
func (m *operation) isOver() bool {
	if m.open() || m.work.State != snapshot.Reached || m.work.Graph == "" {
		return false
	}
	return m.finished > 0 || slices.ContainsFunc(m.inside, func(s *member) bool { return s.worker.hasOpenWait() })
}

// heldInLaunch reports whether w's rank alone has not got the operation onto its GPU.
func (w wait) heldInLaunch() bool {
	m := w.operation
	return w.settled && w.work.State == snapshot.Launching && !m.open() && m.launchers == 1 && len(m.inside) > 1
}

// expandWorker gives a rank its edges, or a cause if it waits for nobody.
func (j *job) expandWorker(n *worker) {
	switch {
	case n.failure != "":
		n.ends = j.record(failureCause(n, n.wanted))
	case n.process.budgetLeftMs() > 0:
		n.ends = j.record(phaseCause(n))
	case j.inPhase != nil && len(n.waits) == 0 && n.isBlockedOnHost():
		// A host call's members are not known, so any rank in a phase may be one.
		n.stalled, n.ends = true, j.record(phaseCause(j.inPhase))
	case followError(n):
		n.stalled = true
	default:
		if f := followWaits(n); f != nil {
			n.ends = j.record(f)
		}
	}
}

// followError takes an NCCL error for the echo of a failed peer, if there is one.
func followError(n *worker) bool {
	fault := n.process.ncclError()
	if fault == nil {
		return false
	}
	for _, s := range n.members {
		if fault.Group == "" || fault.Group == s.ID {
			if m := s.failedMembers(); m.open() {
				n.out = append(n.out, &m.vertex)
			}
		}
	}
	return len(n.out) > 0
}

// failedMembers returns an operation that lacks the group's failed ranks.
func (s *member) failedMembers() *operation {
	g := s.group
	if g.failures == nil {
		g.failures = s.newOperation(&snapshot.Work{}, snapshot.Op{})
		for _, member := range g.members {
			if member.worker.failure != "" && !member.worker.finishedCleanly() {
				g.failures.add(member, queued)
			}
		}
	}
	return g.failures
}

func followWaits(n *worker) *cause {
	var open, full []*vertex
	var young, patient *wait
	for i, w := range n.waits {
		switch m := w.operation; {
		case m.over || w.heldInLaunch():
		case !w.settled:
			young = &n.waits[i]
		case w.member.TimeoutMs == 0 && n.queued == nil:
			patient = &n.waits[i]
		case m.open():
			open = append(open, &m.vertex)
		default:
			full = append(full, &m.vertex)
		}
	}
	if n.out = open; len(open) == 0 {
		n.out = full
	}
	n.stalled = len(n.out) > 0
	switch fault := n.process.ncclError(); {
	case n.stalled:
		return nil
	case fault != nil:
		n.stalled = true
		return ncclErrorCause(n, fault)
	case young != nil:
		return busyCause(n, young, "is still making progress, now in")
	case patient != nil && len(n.process.HostCalls) == 0:
		return busyCause(n, patient, "may be held by a wait that has no timeout:")
	}
	return judgeIdle(n)
}

// expandOperation points an operation to the ranks that it lacks.
func (j *job) expandOperation(m *operation) {
	if f := j.judgeLastCall(m); f != nil {
		m.ends = j.record(f)
		return
	}
	explained := m.mismatch != nil && m.mismatch.explainsAbsences(m)
	if m.mismatch != nil {
		m.ends |= j.record(mismatchCause(m, m.mismatch))
	}
	if m.unseen > 0 {
		m.ends |= j.record(unseenCause(m))
	}
	for _, a := range m.absences {
		switch {
		case explained && (a.member.worker.failure == "" || a.member.worker.finishedCleanly()):
		case a.member.Left && a.member.worker.process.fate() == "" && a.member.worker.failure == "":
			m.ends |= j.record(failureCause(a.member.worker, a))
		case m.mismatch == nil || a.member.worker.failure != "" || a.progress == notIssued:
			m.out = append(m.out, &a.member.worker.vertex)
		}
	}
	if m.open() {
		return
	}
	// A rank that waits elsewhere too may not really be running this.
	for _, s := range m.inside {
		if s.worker.hasOpenWait() || s.worker.process.budgetLeftMs() > 0 || s.worker.heldInLaunchOf(m) {
			m.out = append(m.out, &s.worker.vertex)
		}
	}
	if len(m.out) == 0 {
		m.ends = j.record(fullOperationCause(m))
	}
}

func (n *worker) heldInLaunchOf(m *operation) bool {
	return slices.ContainsFunc(n.waits, func(w wait) bool {
		return w.member.group == m.member.group && w.operation.op.Seq == m.op.Seq && w.heldInLaunch()
	})
}
