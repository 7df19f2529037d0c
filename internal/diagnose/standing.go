package diagnose

import "github.com/collwatch/collwatch/internal/snapshot"

// standing is how far one member has come with one operation.
type standing int

const (
	notIssued standing = iota
	queued             // issued, and behind other work
	launching
	running
	perhapsRunning // somewhere in a stretch of work that holds it
	finished
	untracked
)

// standingOf reads a work's state. A launch behind the rank's own running work is taken to
// be held by that work, and not by the peers of the launch.
func (s *seat) standingOf(work *snapshot.Work) standing {
	switch work.State {
	case snapshot.Started, snapshot.Reached:
		return running
	case snapshot.Replaying:
		return perhapsRunning
	case snapshot.Launching:
		if work == &s.Pending[0] && !s.node.hasStartedWork() {
			return launching
		}
	case snapshot.Queued:
	}
	return queued
}

func (n *node) hasStartedWork() bool {
	for _, s := range n.seats {
		if s.TimeoutMs != 0 && len(s.Pending) > 0 && s.Pending[0].State == snapshot.Started {
			return true
		}
	}
	return false
}

func (s *seat) collectiveStanding(seq uint64) standing {
	done := s.Finished
	for i := range s.Pending {
		for _, op := range s.Pending[i].Ops {
			switch {
			case op.Kind.IsTransfer():
			case op.Seq == seq:
				return s.trusted(s.standingOf(&s.Pending[i]))
			case op.Seq < seq:
				done++ // Finished is a count, and work on another stream may be seen to finish first
			}
		}
	}
	return s.trusted(s.countedStanding(seq, min(done, s.Issued), s.Issued))
}

// countedStanding places an operation that Pending does not list.
func (s *seat) countedStanding(seq, done, issued uint64) standing {
	switch {
	case seq <= done:
		return finished
	case seq > issued:
		return notIssued
	case len(s.Pending) == 0 || s.Pending[0].OpsOmitted > 0 && s.standingOf(&s.Pending[0]) != queued:
		return perhapsRunning
	}
	return queued
}

// trusted discounts what a rank says where it may have lost count.
func (s *seat) trusted(st standing) standing {
	off := s.node.process.State == snapshot.Off
	if off && st != finished || s.Unwatched != "" && st <= queued {
		return untracked
	}
	return st
}

// reached is the last collective that the member may have begun.
func (s *seat) reached() uint64 {
	last := s.Finished
	for i := range s.Pending {
		if work := &s.Pending[i]; s.standingOf(work) != queued {
			_, end := collectiveSpan(work)
			last = max(last, end)
		}
	}
	return last
}

// collectiveSpan returns zeros for work without collectives.
func collectiveSpan(work *snapshot.Work) (first, last uint64) {
	for _, op := range work.Ops {
		if !op.Kind.IsTransfer() {
			if first == 0 || op.Seq < first {
				first = op.Seq
			}
			last = max(last, op.Seq)
		}
	}
	return first, last
}
