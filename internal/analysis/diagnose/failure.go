package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// findFailures marks the ranks that stopped before anything had kept them waiting. One that
// stopped only afterwards is judged by its last view.
func (j *job) findFailures() {
	witness, crash := j.lastWitness(), (*Process)(nil)
	for _, r := range j.Ranks {
		if p := r.Process; p.crashed() && !j.wasKeptWaiting(r, witness) && (crash == nil || p.TakenAt < crash.TakenAt) {
			crash = p
		}
	}
	for _, r := range j.Ranks {
		if r.DeviceFault() != nil {
			r.Failure = DeviceFault
		} else if fate := r.Process.Fate(); fate != "" && !j.wasKeptWaiting(r, witness) && !r.wasEndedAfter(crash) {
			r.Failure = fate
		}
		if !r.isAtItsEnd() {
			j.unfinished++
		}
	}
	// What a failed rank had begun, it will not finish.
	for m := range j.operations {
		m.Inside = slices.DeleteFunc(m.Inside, func(s *Member) bool {
			if s.Owner.Failure != "" {
				m.Absences = append(m.Absences, &Absence{s, m, running})
			}
			return s.Owner.Failure != ""
		})
	}
}

// Fate is empty for a process that runs on, or that collwatch ended.
func (p *Process) Fate() Kind {
	switch {
	case p.State == snapshot.Exited:
		return ExitedRank
	case p.State != snapshot.Running:
		return ""
	case p.Liveness == Dead:
		return DeadRank
	case p.Liveness == Silent || p.Liveness == Stopped:
		return SilentRank
	}
	return ""
}

// vanished reports whether the process may have been killed.
func (p *Process) vanished() bool {
	return p.State == snapshot.Running && (p.Liveness == Dead || p.Liveness == Silent)
}

func (p *Process) crashed() bool { return p.ExitCode != nil && *p.ExitCode != 0 }

// outlived reports whether p's view is from after other should have published again.
func (p *Process) outlived(other *Process) bool { return p.TakenAt > other.TakenAt+other.IntervalMs }

// isOver reports whether the whole job is gone.
func (j *job) isOver() bool {
	return !slices.ContainsFunc(j.processes, func(p *Process) bool {
		return p.State == snapshot.Running && !p.late && (p.Liveness == Alive || p.Liveness == Unobserved)
	})
}

// lastWitness returns the last process to report a stall, in a job that is over.
func (j *job) lastWitness() (last *Process) {
	if !j.isOver() {
		return nil
	}
	for _, p := range j.processes {
		if p.Stall != nil && (last == nil || p.TakenAt > last.TakenAt) {
			last = p
		}
	}
	return last
}

func (j *job) wasKeptWaiting(r *Rank, lastWitness *Process) bool {
	p := r.Process
	if p.Stall != nil && (len(r.Waits) > 0 || j.whereStuck(r).Where != Nowhere) || p.NCCLError() != nil {
		return true
	}
	if p.vanished() && lastWitness != nil && !lastWitness.outlived(p) && p.TakenAt > lastWitness.TakenAt-j.patienceMs {
		return true // it went down with the job, well after the stall began
	}
	kept := max(j.patienceMs, momentMs)
	if p.Liveness == Silent {
		kept = momentMs // the store may be lost at any time
	}
	return slices.ContainsFunc(r.Waits, func(w Wait) bool {
		gone := w.Operation.firstGone()
		return w.Member.Age(w.Work) >= kept && w.Operation.open() && w.Member.TimeoutMs != 0 ||
			gone != nil && (p.outlived(gone) || p.State == snapshot.Exited && p.TakenAt > gone.TakenAt)
	})
}

// wasEndedAfter recognises a launcher's work: once a rank has exited with an error, it kills
// the others, often before any has waited long.
func (r *Rank) wasEndedAfter(crash *Process) bool {
	return crash != nil && r.Process.vanished() && !crash.outlived(r.Process) &&
		slices.ContainsFunc(r.Waits, func(w Wait) bool { return w.Operation.open() })
}

// firstGone returns the first to vanish of the processes that the operation lacks.
func (m *Operation) firstGone() *Process {
	if !m.goneKnown {
		m.goneKnown = true
		for _, a := range m.Absences {
			if p := a.Member.Owner.Process; p.Fate() != "" && (m.gone == nil || p.TakenAt < m.gone.TakenAt) {
				m.gone = p
			}
		}
	}
	return m.gone
}

// DeviceFault returns the rank's, or nil.
func (r *Rank) DeviceFault() *snapshot.Fault {
	p := r.Process
	for i, fault := range p.Faults {
		if fault.Kind == snapshot.DeviceFault && (fault.Device == r.Device || len(p.Ranks) == 1) {
			return &p.Faults[i]
		}
	}
	return nil
}

// NCCLError returns the process's first, or nil.
func (p *Process) NCCLError() *snapshot.Fault {
	for i, fault := range p.Faults {
		if fault.Kind == snapshot.NCCLError {
			return &p.Faults[i]
		}
	}
	return nil
}

// Exception is one that a teardown holds up, or "".
func (p *Process) Exception() string {
	for _, call := range p.HostCalls {
		if exception := call.Exception(); exception != "" {
			return exception
		}
	}
	return ""
}

// failedAt is the earliest that the rank's failure can have come.
func (r *Rank) failedAt() int64 {
	if fault := r.DeviceFault(); fault != nil {
		return r.Process.TakenAt - fault.AgeMs
	}
	return r.Process.TakenAt
}

// WaitedBeforeFaultMs is how long the rank's GPU had stood still when it faulted.
func (r *Rank) WaitedBeforeFaultMs() int64 {
	stood := int64(-1)
	for _, s := range r.Members {
		if len(s.Pending) > 0 && !s.OnHost {
			stood = max(stood, s.Pending[0].AgeMs)
		}
	}
	for _, replay := range r.Process.Replays {
		stood = max(stood, replay.AgeMs)
	}
	if stood < 0 {
		stood = r.Process.SinceProgressMs
	}
	return stood - r.DeviceFault().AgeMs
}

// finishedCleanly reports whether the rank has come to the end of its program.
func (r *Rank) finishedCleanly() bool {
	p := r.Process
	if len(p.Faults) > 0 || p.Stall != nil || p.crashed() || p.Exception() != "" {
		return false
	}
	stays := func(s *Member) bool { return !s.Left }
	return p.State == snapshot.Exited || len(r.Members) > 0 && !slices.ContainsFunc(r.Members, stays)
}

// isAtItsEnd is finishedCleanly, or held only in tearing its communicators down.
func (r *Rank) isAtItsEnd() bool {
	p := r.Process
	return r.finishedCleanly() || r.Failure == "" && len(p.Faults) == 0 && len(r.Waits) == 0 && p.Exception() == "" &&
		slices.ContainsFunc(p.HostCalls, snapshot.HostCall.IsTeardown)
}

// isLastCall reports whether one rank is alone in the operation, after all of its peers have come to the end of their program.
func (m *Operation) isLastCall() bool {
	mayYetCome := func(a *Absence) bool { return a.Issued() || !a.Member.Owner.isAtItsEnd() }
	return len(m.Inside) == 1 && m.Finished == 0 && len(m.Absences) > 0 && !slices.ContainsFunc(m.Absences, mayYetCome)
}
