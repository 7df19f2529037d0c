package jobgen

import (
	"fmt"
	"slices"
	"time"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const heartbeat = 10 * time.Second

// epoch is when every generated job comes to a stop.
var epoch = time.UnixMilli(1_700_000_000_000)

// Stalled returns the snapshots of a job of n ranks in which rank StalledCulprit(n) alone has
// stopped issuing work, and everyone else waits.
func Stalled(n int) []diagnose.Input {
	divisor := func(of int) int {
		d := 8
		for of%d != 0 {
			d--
		}
		return d
	}
	l := Layout{Tensor: divisor(n), Expert: 1, Iterations: 2, Microbatches: 2, Layers: 2}
	l.Pipeline = divisor(n / l.Tensor)
	l.Data = n / l.Tensor / l.Pipeline
	return New(l, 0, Fault{HostHang, StalledCulprit(n), 0.6}).Run().Inputs()
}

// StalledCulprit is the rank at fault in Stalled(n).
func StalledCulprit(n int) int { return n * 5 / 8 }

// Inputs returns what the ranks report once they have stood still past Warn.
func (j *Job) Inputs() []diagnose.Input {
	inputs := make([]diagnose.Input, len(j.ranks))
	for i, r := range j.ranks {
		inputs[i] = j.Input(i, max(0, Warn+time.Duration(j.random.Int64N(int64(time.Second)))-r.stood))
	}
	return inputs
}

// Ended returns what the ranks leave behind once collwatch has ended them at their Timeout.
func (j *Job) Ended() []*snapshot.Snapshot {
	views := make([]*snapshot.Snapshot, len(j.ranks))
	for i, r := range j.ranks {
		input := j.Input(i, Timeout-r.stood)
		if views[i] = input.Snapshot; input.Liveness == diagnose.Alive && views[i].State == snapshot.Running {
			views[i].State = snapshot.Ended
		}
	}
	return views
}

// Input returns what a rank reports after standing still for d more.
func (j *Job) Input(number int, d time.Duration) diagnose.Input {
	r := j.ranks[number]
	r.poll(0)
	input := j.report(r, d)
	view := input.Snapshot
	view.Version, view.Job, view.Serial, view.IntervalMs = snapshot.Version, "generated", 1, heartbeat.Milliseconds()
	global := j.numbers[number]
	view.Process = snapshot.Process{
		ID: fmt.Sprintf("%016x", global), Host: fmt.Sprintf("node%04d", global/ranksPerHost), PID: 1000 + global,
		Rank: global, WorldSize: len(j.ranks), StartedAt: epoch.Add(-time.Hour).UnixMilli(),
	}
	view.Groups = slices.Clone(view.Groups)
	for i, s := range r.groups {
		if !j.Layout.Plugin {
			view.Groups[i].Members = j.packed(s.group)
		}
	}
	for i := range view.Groups {
		view.Groups[i].GlobalRank = global
	}
	return input
}

// report shows the rank with its fault's symptoms, if that has struck.
func (j *Job) report(r *rank, d time.Duration) diagnose.Input {
	var fault FaultKind
	if r.fault != "" && r.reachedFault() {
		fault = r.fault
	}
	if r.issued < len(r.steps) && r.issued == r.hostLimit && !r.waitsForGPU() {
		r.capture(r.steps[r.issued].iteration)
	}
	switch fault {
	case Kill, Stop:
		view := r.snapshot()
		if r.lastRecord != nil {
			view = new(*r.lastRecord)
		}
		view.TakenAt = epoch.UnixMilli()
		return diagnose.Input{Snapshot: view, Liveness: map[FaultKind]diagnose.Liveness{Kill: diagnose.Dead, Stop: diagnose.Stopped}[fault]}
	case Crash:
		return r.exit(1)
	case Capture:
		r.registry.SetOpenCaptures(1)
		r.record("instead", r.steps[r.hostLimit:r.hostLimit+1])
	case Phase:
		if r.stood == 0 {
			r.registry.BeginPhase(1, "compile", 2*Timeout)
		}
	case Overrun:
		if r.stood == 0 {
			r.registry.BeginPhase(1, "checkpoint", Warn/2)
		}
	case KernelFault:
		if r.stood == 0 {
			r.registry.FailDevice(r.device, "an illegal memory access")
		}
	default:
		if r.settled == len(r.steps) {
			return r.exit(0)
		}
	}
	if j.Layout.Preload {
		r.observeHost()
	}
	if after, traps := j.trapsAfter(r); traps && r.stood < after && after < r.stood+d {
		d -= after - r.stood
		r.poll(after - r.stood)
		r.stood = after
		r.registry.FailDevice(r.device, "unspecified launch failure")
	}
	r.stood += d
	r.poll(d)
	view := r.snapshot()
	view.TakenAt = epoch.Add(r.stood).UnixMilli()
	return diagnose.Input{Snapshot: view, Liveness: diagnose.Alive}
}

// observeHost begins or ends the wait for the GPU.
func (r *rank) observeHost() {
	if (r.gpuWaits%2 == 1) != r.waitsForGPU() {
		r.gpuWaits++
	}
	r.registry.ObserveGPUWait(0, core.GPUWait{Serial: r.gpuWaits, Name: "cuStreamSynchronize"})
}

// trapsAfter says whether a peer makes the rank's kernel fault, and how long after the job has come to a stop.
func (j *Job) trapsAfter(r *rank) (after time.Duration, traps bool) {
	// No program gives up on a peer that is within its budget.
	if !j.Layout.Traps || r.fault == KernelFault && r.reachedFault() || slices.ContainsFunc(j.Faults, func(f Fault) bool { return f.Kind == Phase }) {
		return 0, false
	}
	for _, s := range r.steps[r.settled:r.issued] {
		if !s.started || s.finished {
			continue
		}
		if slices.ContainsFunc(j.operation(s, s.ops[0]).members, func(peer int) bool { return j.ranks[peer].fault == Kill && j.ranks[peer].reachedFault() }) {
			return pollEvery, true
		}
		traps = traps || s.own
	}
	return Warn / 2, traps
}

func (r *rank) exit(code int) diagnose.Input {
	view := r.snapshot()
	view.State, view.ExitCode, view.TakenAt = snapshot.Exited, &code, epoch.Add(r.stood).UnixMilli()
	return diagnose.Input{Snapshot: view, Liveness: diagnose.Alive}
}

// Renumber gives the ranks other global ranks, and changes nothing else.
func (j *Job) Renumber(numbers []int) {
	j.numbers = numbers
	clear(j.members)
}

func (j *Job) globalRanks(g *Group) []int {
	ranks := make([]int, len(g.Members))
	for i, member := range g.Members {
		ranks[i] = j.numbers[member]
	}
	return ranks
}

func (j *Job) packed(g *Group) snapshot.Ranks {
	if j.members[g] == nil {
		j.members[g] = snapshot.PackRanks(j.globalRanks(g))
	}
	return j.members[g]
}
