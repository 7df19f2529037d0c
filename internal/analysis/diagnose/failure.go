package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// findFailures marks the ranks that stopped for a reason of their own. One that stopped only
// after it had been kept waiting is left to be judged by its last view.
func (j *job) findFailures() {
	last := j.lastWitness()
	j.lastOnHost = map[string]int64{}
	for _, p := range j.processes {
		if last != nil {
			j.lastOnHost[p.Process.Host] = max(j.lastOnHost[p.Process.Host], p.TakenAt)
		}
	}
	for _, n := range j.workers {
		if n.deviceFault() != nil {
			n.failure = DeviceFault
		} else if fate := n.process.fate(); fate != "" && !j.stoppedAsVictim(n, last) {
			n.failure = fate
		}
	}
	j.excuseThoseEndedAfterACrash()
	for _, n := range j.workers {
		if !n.isAtItsEnd() {
			j.unfinished++
		}
	}
	// What a failed rank had begun, it will not finish.
	for m := range j.operations {
		m.inside = slices.DeleteFunc(m.inside, func(s *member) bool {
			if s.worker.failure != "" {
				m.absences = append(m.absences, &absence{s, running, m})
			}
			return s.worker.failure != ""
		})
	}
}

// excuseThoseEndedAfterACrash follows the waits back from each rank that exited with an error.
// A launcher ends the others then, often before any has waited long.
func (j *job) excuseThoseEndedAfterACrash() {
	var queue []*worker
	crashes := map[*worker]*process{}
	for _, n := range j.workers {
		if n.failure == ExitedRank && n.process.crashed() {
			queue, crashes[n] = append(queue, n), n.process
		}
	}
	if len(queue) == 0 {
		return
	}
	lackedBy, seen := j.lackedBy(), map[*operation]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		crash := crashes[queue[0]]
		for _, m := range lackedBy[queue[0]] {
			if seen[m] {
				continue
			}
			seen[m] = true
			for _, n := range m.waiters() {
				killed := (n.failure == DeadRank || n.failure == SilentRank) && n.process.liveness != Stopped
				if crashes[n] == nil && (n.failure == "" || killed && !crash.outlived(n.process)) {
					n.failure, crashes[n], queue = "", crash, append(queue, n)
				}
			}
		}
	}
}

// fate is empty for a process that runs on, or that collwatch ended.
func (p *process) fate() Kind {
	switch {
	case p.State == snapshot.Exited:
		return ExitedRank
	case p.State != snapshot.Running:
		return ""
	case p.liveness == Dead:
		return DeadRank
	case p.liveness == Silent || p.liveness == Stopped:
		return SilentRank
	}
	return ""
}

// lastWitness returns the last process to report a stall, if the whole job is gone.
func (j *job) lastWitness() *process {
	var last *process
	for _, p := range j.processes {
		if p.State == snapshot.Running && !p.late && (p.liveness == Alive || p.liveness == Unobserved) {
			return nil
		}
		if p.Stall != nil && (last == nil || p.TakenAt > last.TakenAt) {
			last = p
		}
	}
	return last
}

func (j *job) stoppedAsVictim(n *worker, lastWitness *process) bool {
	p := n.process
	exited := p.State == snapshot.Exited
	if p.Stall != nil && len(n.waits) > 0 || p.ncclError() != nil {
		return true
	}
	if !exited && p.liveness != Stopped && lastWitness != nil && !lastWitness.outlived(p) && p.TakenAt > lastWitness.TakenAt-j.patienceMs {
		return true // it went down with the job, well after the stall began
	}
	kept := max(j.patienceMs, momentMs)
	if p.liveness == Silent {
		kept = momentMs // the store may be lost at any time
	}
	for _, w := range n.waits {
		if w.member.age(w.work) >= kept && w.operation.open() && w.member.TimeoutMs != 0 {
			return true
		}
		if gone := w.operation.firstGone(); gone != nil && (p.outlived(gone) || exited && p.TakenAt > gone.TakenAt) {
			return true
		}
	}
	return false
}

// firstGone returns the first to vanish of the processes that the operation lacks.
func (m *operation) firstGone() *process {
	if !m.goneKnown {
		m.goneKnown = true
		for _, a := range m.absences {
			if p := a.member.worker.process; p.fate() != "" && (m.gone == nil || p.TakenAt < m.gone.TakenAt) {
				m.gone = p
			}
		}
	}
	return m.gone
}

// outlived reports whether p's view is from after other should have published again.
func (p *process) outlived(other *process) bool {
	return p.TakenAt > other.TakenAt+other.IntervalMs
}

func (n *worker) deviceFault() *snapshot.Fault {
	p := n.process
	for i, fault := range p.Faults {
		if fault.Kind == snapshot.DeviceFault && (fault.Device == n.device || len(p.workers) == 1) {
			return &p.Faults[i]
		}
	}
	return nil
}

func (p *process) ncclError() *snapshot.Fault {
	for i, fault := range p.Faults {
		if fault.Kind == snapshot.NCCLError {
			return &p.Faults[i]
		}
	}
	return nil
}

// budgetLeftMs is positive inside a phase that has not overrun.
func (p *process) budgetLeftMs() int64 {
	if p.Phase == nil {
		return 0
	}
	return p.Phase.BudgetMs - p.Phase.ElapsedMs
}

// finishedCleanly reports whether the rank has come to the end of its program.
func (n *worker) finishedCleanly() bool {
	p := n.process
	if len(p.Faults) > 0 || p.Stall != nil || p.crashed() {
		return false
	}
	stays := func(s *member) bool { return !s.Left }
	return p.State == snapshot.Exited || len(n.members) > 0 && !slices.ContainsFunc(n.members, stays)
}

// isAtItsEnd is finishedCleanly, or held only in tearing its communicators down.
func (n *worker) isAtItsEnd() bool {
	p := n.process
	return n.finishedCleanly() || n.failure == "" && len(p.Faults) == 0 && len(n.waits) == 0 && slices.ContainsFunc(p.HostCalls, snapshot.HostCall.IsTeardown)
}

func (p *process) crashed() bool { return p.ExitCode != nil && *p.ExitCode != 0 }
