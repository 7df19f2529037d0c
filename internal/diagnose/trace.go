package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// trace follows the waits of every stalled rank to where they end.
func (j *job) trace() {
	for m := range j.meetings {
		if m.settled {
			m.noteAbsences()
		}
		m.over = m.isOver()
	}
	for _, n := range j.nodes {
		if n.failure == DeviceFault || n.failure == "" && n.overdue() {
			j.visit(&n.vertex)
		}
	}
	j.traceHopelessWaits()
}

// overdue reports whether the rank's own work is stalled.
func (n *node) overdue() bool {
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
	if len(p.nodes) == 1 || p.Stall.Group == "" && n == p.nodes[0] {
		return true
	}
	if q := n.queued; q != nil && q.TimeoutMs != 0 && p.Stall.Group == q.ID && q.Pending[0].AgeMs > 0 {
		return true
	}
	return slices.ContainsFunc(n.waits, func(w wait) bool { return w.settled && w.seat.TimeoutMs != 0 })
}

// traceHopelessWaits finds the waits for a rank that is gone, however young they are.
func (j *job) traceHopelessWaits() {
	for _, n := range j.nodes {
		for _, w := range n.waits {
			lost := w.hopeless()
			if len(lost) == 0 {
				continue
			}
			n.stalled = true
			n.ends |= endsInTrouble | endsInProof
			if !w.meeting.proven {
				w.meeting.proven = true
				j.blameLost(w.meeting, lost)
			}
		}
	}
}

func (j *job) blameLost(m *meeting, lost []*absence) {
	if f := j.judgeLastCall(m); f != nil {
		f.proven = true
		j.record(f)
		return
	}
	for _, a := range lost {
		f := failureFinding(a.seat.node, a)
		f.proven = true
		j.record(f)
	}
}

// judgeLastCall explains a rank that is alone in a call, after all of its peers have come to the
// end of their program. It returns nil for any other meeting.
func (j *job) judgeLastCall(m *meeting) *finding {
	unexplained := func(a *absence) bool { return a.standing != notIssued || !a.seat.node.isAtItsEnd() }
	switch {
	case len(m.inside) != 1 || m.finished > 0 || len(m.absences) == 0 || slices.ContainsFunc(m.absences, unexplained):
		return nil
	case m.mismatch != nil:
		return mismatchFinding(m, m.mismatch)
	case m.isOneAgainstOne() || m.unseen > 0 || j.unfinished > 1:
		return eitherFinding(m)
	}
	return extraCallFinding(m)
}

func (n *node) isBlockedOnHost() bool { return n.process.Stall != nil && len(n.process.HostCalls) > 0 }

// isOver recognises a marked collective of a replay that some member has visibly got past.
func (m *meeting) isOver() bool {
	if m.open() || m.work.State != snapshot.Reached || m.work.Graph == "" {
		return false
	}
	return m.finished > 0 || slices.ContainsFunc(m.inside, func(s *seat) bool { return s.node.hasOpenWait() })
}

// heldInLaunch reports whether w's rank alone has not got the operation onto its GPU.
func (w wait) heldInLaunch() bool {
	m := w.meeting
	return w.work.State == snapshot.Launching && !m.open() && m.launchers == 1 && len(m.inside) > 1
}

// expandNode gives a rank its edges, or a finding if it waits for nobody.
func (j *job) expandNode(n *node) {
	switch {
	case n.failure != "":
		n.ends = j.record(failureFinding(n, n.wanted))
	case n.process.budgetLeftMs() > 0:
		n.ends = j.record(phaseFinding(n))
	case j.inPhase != nil && len(n.waits) == 0 && n.isBlockedOnHost():
		// A host call's members are not known, so any rank in a phase may be one.
		n.stalled, n.ends = true, j.record(phaseFinding(j.inPhase))
	case followError(n):
		n.stalled = true
	default:
		if f := followWaits(n); f != nil {
			n.ends = j.record(f)
		}
	}
}

// followError takes an NCCL error for the echo of a failed peer, if there is one.
func followError(n *node) bool {
	fault := n.process.ncclError()
	if fault == nil {
		return false
	}
	for _, s := range n.seats {
		if fault.Group == "" || fault.Group == s.ID {
			if m := s.failedMembers(); m.open() {
				n.out = append(n.out, &m.vertex)
			}
		}
	}
	return len(n.out) > 0
}

// failedMembers returns a meeting that lacks the group's failed ranks.
func (s *seat) failedMembers() *meeting {
	g := s.group
	if g.failures == nil {
		g.failures = s.newMeeting(&snapshot.Work{}, snapshot.Op{})
		for _, member := range g.seats {
			if member.node.failure != "" && !member.node.finishedCleanly() {
				g.failures.add(member, queued)
			}
		}
	}
	return g.failures
}

func followWaits(n *node) *finding {
	var open, full []*vertex
	var young, patient *wait
	for i, w := range n.waits {
		switch m := w.meeting; {
		case m.over || w.heldInLaunch():
		case !w.settled:
			young = &n.waits[i]
		case w.seat.TimeoutMs == 0 && n.queued == nil:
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
		return ncclErrorFinding(n, fault)
	case young != nil:
		return busyFinding(n, young, "is still making progress, now in")
	case patient != nil && len(n.process.HostCalls) == 0:
		return busyFinding(n, patient, "may be held by a wait that has no timeout:")
	}
	return judgeIdle(n)
}

// expandMeeting points a meeting to the ranks that it lacks.
func (j *job) expandMeeting(m *meeting) {
	if f := j.judgeLastCall(m); f != nil {
		m.ends = j.record(f)
		return
	}
	explained := m.mismatch != nil && m.mismatch.explainsAbsences(m)
	if m.mismatch != nil {
		m.ends |= j.record(mismatchFinding(m, m.mismatch))
	}
	if m.unseen > 0 {
		m.ends |= j.record(unseenFinding(m))
	}
	for _, a := range m.absences {
		switch {
		case explained && (a.seat.node.failure == "" || a.seat.node.finishedCleanly()):
		case a.seat.Left && a.seat.node.process.fate() == "" && a.seat.node.failure == "":
			m.ends |= j.record(failureFinding(a.seat.node, a))
		case m.mismatch == nil || a.seat.node.failure != "" || a.standing == notIssued:
			m.out = append(m.out, &a.seat.node.vertex)
		}
	}
	if m.open() {
		return
	}
	// A rank that waits elsewhere too may not really be running this.
	for _, s := range m.inside {
		if s.node.hasOpenWait() || s.node.process.budgetLeftMs() > 0 || s.node.heldInLaunchOf(m) {
			m.out = append(m.out, &s.node.vertex)
		}
	}
	if len(m.out) == 0 {
		m.ends = j.record(fullMeetingFinding(m))
	}
}

func (n *node) heldInLaunchOf(m *meeting) bool {
	return slices.ContainsFunc(n.waits, func(w wait) bool {
		return w.seat.group == m.seat.group && w.meeting.op.Seq == m.op.Seq && w.heldInLaunch()
	})
}
