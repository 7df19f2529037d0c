package diagnose

import "github.com/collwatch/collwatch/internal/snapshot"

// progress is how far one member has come with one operation.
type progress int

const (
	notIssued progress = iota
	queued             // issued, and behind other work
	launching
	running
	perhapsRunning // somewhere in a stretch of work that holds it
	finished
	untracked
)

// progressOf reads a work's state. A launch behind the rank's own running work is taken to
// be held by that work, and not by the peers of the launch.
func (s *Member) progressOf(work *snapshot.Work) progress {
	switch work.State {
	case snapshot.Started, snapshot.Reached, snapshot.Blocked:
		return running
	case snapshot.Replaying:
		return perhapsRunning
	case snapshot.Launching:
		if work == &s.Pending[0] && !s.Owner.hasStartedWork() {
			return launching
		}
	case snapshot.Queued:
	}
	return queued
}

func (r *Rank) hasStartedWork() bool {
	for _, s := range r.Members {
		if s.TimeoutMs != 0 && len(s.Pending) > 0 && s.Pending[0].State == snapshot.Started {
			return true
		}
	}
	return false
}

func (s *Member) collectiveProgress(seq uint64) progress {
	done := s.Finished
	for i := range s.Pending {
		for _, op := range s.Pending[i].Ops {
			switch {
			case op.Kind.IsTransfer():
			case op.Seq == seq:
				return s.trusted(s.progressOf(&s.Pending[i]))
			case op.Seq < seq:
				done++ // Finished is a count, and work on another stream may be seen to finish first
			}
		}
	}
	return s.trusted(s.countedProgress(seq, min(done, s.Issued), s.Issued))
}

// countedProgress places an operation that Pending does not list.
func (s *Member) countedProgress(seq, done, issued uint64) progress {
	switch {
	case seq <= done:
		return finished
	case seq > issued:
		return notIssued
	case len(s.Pending) == 0 || s.Pending[0].OpsOmitted > 0 && s.progressOf(&s.Pending[0]) != queued:
		return perhapsRunning
	}
	return queued
}

// trusted discounts what a rank says where it may have lost count.
func (s *Member) trusted(st progress) progress {
	off := s.Owner.Process.State == snapshot.Off
	if off && st != finished || (s.Unwatched != "" || s.Ceded) && st <= queued {
		return untracked
	}
	return st
}

// reached is the last collective that the member may have begun.
func (s *Member) reached() uint64 {
	last := s.Finished
	for i := range s.Pending {
		if work := &s.Pending[i]; s.progressOf(work) != queued {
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
