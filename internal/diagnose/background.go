package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// noteAbsences tells each missing rank that it is waited for.
func (m *meeting) noteAbsences() {
	var background map[transferRole]bool
	for _, a := range m.absences {
		n := a.seat.node
		if n.process.halted && a.standing == notIssued && !n.outrun {
			n.outrun, n.wanted = true, a
		}
		if len(n.waits) > 0 && !n.process.halted && !m.op.Kind.IsTransfer() && !m.vague && m.work.State == snapshot.Started {
			if background == nil {
				background = m.backgroundTransfers()
			}
			if n.waitsOnlyIn(background) && !n.mayWaitInQueuedWork() {
				n.outrun, n.wanted = true, a
			}
		}
		if n.wanted == nil || !n.outrun && m.moreTellingThan(n.wanted.meeting) {
			n.wanted = a
		}
	}
}

// moreTellingThan prefers the meeting that more ranks wait in first, for each that it lacks.
func (m *meeting) moreTellingThan(other *meeting) bool {
	mine, theirs := m.firstWaits*len(other.absences), other.firstWaits*len(m.absences)
	return mine > theirs || mine == theirs && m.firstWaits > other.firstWaits
}

// transferRole is equal for the transfers that parallel pipelines make at the same step.
type transferRole struct {
	kind             snapshot.OpKind
	seq              uint64
	size, rank, peer int
}

func (s *seat) roleOf(op snapshot.Op) transferRole {
	if s.Size == s.node.process.Process.WorldSize {
		// In the world group, parallel pipelines are shifted against each other.
		return transferRole{op.Kind, op.Seq, s.Size, 0, op.Peer - s.Rank}
	}
	return transferRole{op.Kind, op.Seq, s.Size, s.Rank, op.Peer}
}

// backgroundTransfers are those that ranks in the collective have left unfinished beside it.
// Such a transfer did not keep them from the collective, so it excuses no other rank either.
func (m *meeting) backgroundTransfers() map[transferRole]bool {
	roles := map[transferRole]bool{}
	for _, inside := range m.inside {
		for _, s := range inside.node.seats {
			if s == inside || len(s.Pending) == 0 || s.standingOf(&s.Pending[0]) != running {
				continue
			}
			for _, work := range s.Pending {
				for _, op := range work.Ops {
					if op.Kind.IsTransfer() && op.Seq != 0 {
						roles[s.roleOf(op)] = true
					}
				}
			}
		}
	}
	return roles
}

// waitsOnlyIn reports whether the rank's running work, and all that is queued directly behind
// it, is among the given transfers.
func (n *node) waitsOnlyIn(roles map[transferRole]bool) bool {
	return len(roles) > 0 && !slices.ContainsFunc(n.waits, func(w wait) bool {
		return slices.ContainsFunc(w.seat.Pending, func(work snapshot.Work) bool {
			return slices.ContainsFunc(work.Ops, func(op snapshot.Op) bool {
				return !roles[w.seat.roleOf(op)]
			})
		})
	})
}

// mayWaitInQueuedWork reports whether a dump's next collective lacks a member. With timing off,
// what a dump shows as queued behind a background transfer may be running.
func (n *node) mayWaitInQueuedWork() bool {
	return n.process.liveness == Unobserved && slices.ContainsFunc(n.seats, func(s *seat) bool {
		if len(s.Pending) == 0 {
			return false
		}
		first, _ := collectiveSpan(&s.Pending[0])
		return first != 0 && (s.group.unseen > 0 || slices.ContainsFunc(s.group.seats, func(member *seat) bool { return member.Issued < first }))
	})
}
