package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// These are the facts and edges that come from an inference engine's steps.

// raisedSoonBeforeMs is how long before a stall an exception may have come and be its cause. The
// steps that were queued behind it still run.
const raisedSoonBeforeMs = 10_000

// CaughtException is one that has ended a step of the rank's, or nil.
func (r *Rank) CaughtException() *snapshot.Raised {
	if r.Process.Server == nil {
		return nil
	}
	return r.Process.Server.Raised
}

// hasDroppedAStep reports whether a worker raised an exception as the stall began, and not because it was kept waiting.
func (g *graph) hasDroppedAStep(r *Rank) bool {
	raised := r.CaughtException()
	return raised != nil && !r.Process.Schedules() && raised.AfterMs < waitedMs && raised.AgeMs <= 2*g.patienceMs+raisedSoonBeforeMs
}

// isHeldInStep reports whether the rank's step stands still, and no watched wait explains that.
func (g *graph) isHeldInStep(r *Rank) bool {
	step := r.Process.Step()
	return step != nil && step.AgeMs >= g.patienceMs && r.Stuck.Where == Nowhere && len(r.Process.HostCalls) == 0 &&
		!slices.ContainsFunc(r.Waits, Wait.holds)
}

// isStepInDriver reports whether a step stands still inside CUDA. A launch does so behind a stuck kernel, if the
// queue is full or its own kernel has yet to be loaded. A start spends long there by itself.
func (j *job) isStepInDriver(p *Process) bool {
	step, inside := p.Step(), p.Inspected().InDriver
	return j.stepsSampled && step != nil && !step.Starting && step.AgeMs >= j.patienceMs && inside != nil && *inside && len(p.HostCalls) == 0
}

// hasUnsampledStep is true of a worker that may be in the driver too, and must not be taken for the one that is not.
func (p *Process) hasUnsampledStep() bool {
	return p.Step() != nil && !p.Schedules() && p.Inspected().InDriver == nil
}

// maySpinInDriver is for a step whose thread uses the CPU, as a blocked launch does, and could not be sampled.
func maySpinInDriver(b Blame) bool {
	p := b.Rank.Process
	seen := p.Inspected().Activity
	return b.Finding.Reason == HeldInStep && p.hasUnsampledStep() && seen != nil && seen.Own == snapshot.Computing
}

// isStoppedAtWork needs nobody to wait for it: the requests that it was serving do.
func (r *Rank) isStoppedAtWork() bool {
	p := r.Process
	return r.Failure == SilentRank && p.Liveness == Stopped && p.Server != nil && p.Server.Busy
}

// workersOf returns the ranks to which a process hands its steps.
func (j *job) workersOf(scheduler *Process) []*Rank {
	return slices.DeleteFunc(slices.Clone(j.Ranks), func(r *Rank) bool {
		s := r.Process.Server
		return s == nil || s.Schedules || s.ID != scheduler.Server.ID || s.Replica != scheduler.Server.Replica
	})
}

// stepsOfTheDead is hopelessWaits for steps that were handed to a worker which has died.
func (j *job) stepsOfTheDead() (ends []*vertex, doomed []*Rank) {
	for _, r := range j.Ranks {
		if age, waits := r.Process.WaitForWorkers(); !waits || age.Milliseconds() < momentMs || r.Failure != "" {
			continue
		}
		for _, worker := range j.workersOf(r.Process) {
			if worker.Failure == DeadRank {
				ends, doomed = append(ends, &worker.vertex), append(doomed, r)
			}
		}
	}
	return ends, doomed
}

// expandServer amends the edges of a rank that is part of an engine.
func (g *graph) expandServer(r *Rank) {
	switch p := r.Process; {
	case p.Server == nil || r.Failure == "" && p.BudgetLeftMs() > 0:
	case r.Failure == DeadRank: // an engine that has lost a worker kills the others
		r.possible = append(r.possible, &g.firstToFail)
	case r.Failure != "":
	case g.hasDroppedAStep(r): // whatever it has waited in since, it is a step ahead of its peers
		r.certain, r.possible = nil, []*vertex{&g.firstToFail}
	case p.Schedules():
		for _, worker := range g.workersOf(p) {
			if worker.Process.Step() != nil || len(worker.Waits) > 0 || worker.Stuck.Where != Nowhere || g.isAtFaultUnseen(worker) {
				r.possible = append(r.possible, &worker.vertex)
			}
		}
	case g.isHeldInStep(r):
		r.possible = append(r.possible, &g.heldOnHost)
	}
}

// expandHeldOnHost leads to all that a step may be waiting for unseen, as in a launch behind the engine's own
// all-reduce. A peer whose GPU is stuck is not among them: the rank's would be too, and its work queued.
func (g *graph) expandHeldOnHost() {
	for _, r := range g.Ranks {
		if r.Process.Server != nil && !r.Process.Schedules() && g.isAtFaultUnseen(r) {
			g.heldOnHost.possible = append(g.heldOnHost.possible, &r.vertex)
		}
	}
}

func (g *graph) isAtFaultUnseen(r *Rank) bool {
	return r.Failure != "" && !r.finishedCleanly() || g.hasDroppedAStep(r) || g.isHeldInStep(r) || r.Process.Phase != nil
}

// When the rules about steps apply.

func isHeldInStep(f *Finding) bool { return f.graph.isHeldInStep(f.Rank) }
func isInStep(f *Finding) bool     { return f.Rank.Process.Step() != nil }

// hasDroppedAStep takes an older exception too where the rank is missed, and idle: it has been a step ahead until its work ran out.
func hasDroppedAStep(f *Finding) bool {
	r := f.Rank
	isIdle := r.Process.Step() == nil && r.Stuck.Where == Nowhere && len(r.Waits) == 0
	return f.graph.hasDroppedAStep(r) || r.CaughtException() != nil && f.Absence != nil && isIdle
}

// isHeldScheduler names only a suspect, since a worker may be stuck outside the functions that are watched.
func isHeldScheduler(f *Finding) bool { return f.Rank.Process.Schedules() && isHeldInStep(f) }

// isStuckAlone is for a replica of one worker, whose kernels have nobody to wait for.
func isStuckAlone(f *Finding) bool {
	r := f.Rank
	return r.Process.Server != nil && r.Stuck.Where != Nowhere && r.Process.JobSize() <= 1
}
