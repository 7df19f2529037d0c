package jobgen

import (
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	now          = 1_800_000_000_000
	warnMs       = 60_000
	intervalMs   = 5_000
	worksShown   = 8
	recentShown  = 128
	ranksPerHost = 8
)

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

// Inputs returns what the ranks report once they have stood still past warn.
func (j *Job) Inputs() []diagnose.Input {
	inputs := make([]diagnose.Input, len(j.ranks))
	for i := range j.ranks {
		inputs[i] = j.Input(i, warnMs+j.random.Int64N(intervalMs))
	}
	return inputs
}

// Input returns what a rank reports after standing still for ageMs.
func (j *Job) Input(number int, ageMs int64) diagnose.Input {
	r := j.ranks[number]
	view := &snapshot.Snapshot{
		Version: snapshot.Version, Job: "generated", Serial: 1, TakenAt: now + ageMs, IntervalMs: intervalMs, State: snapshot.Running,
		Process: snapshot.Process{
			ID: fmt.Sprintf("%016x", number), Host: fmt.Sprintf("node%04d", number/ranksPerHost), PID: 1000 + number,
			Rank: number, WorldSize: len(j.ranks), StartedAt: now - 3_600_000,
		},
	}
	input := diagnose.Input{Snapshot: view, Liveness: diagnose.Alive}
	steps := r.steps[:r.issued]
	if r.fault != "" && r.reachedFault() {
		steps = r.showFault(&input)
		ageMs = view.TakenAt - now
	} else if r.settled == len(r.steps) {
		view.State, view.ExitCode = snapshot.Exited, new(0)
	}
	for _, s := range r.seats.all() {
		group := j.groupView(r, s, steps, ageMs)
		view.Groups = append(view.Groups, group)
		if len(group.Pending) > 0 && ageMs >= warnMs && (view.Stall == nil || group.Pending[0].State == snapshot.Started) {
			view.Stall = &snapshot.Stall{Group: group.ID, Message: "no progress", AgeMs: ageMs}
		}
	}
	for _, s := range steps {
		for _, op := range s.ops {
			if s.finished {
				view.Recent = append(view.Recent, snapshot.Entry{Group: s.seat.group.ID, Op: op, FinishedAt: now})
			}
		}
	}
	view.Recent = view.Recent[max(0, len(view.Recent)-recentShown):]
	return input
}

// showFault adds the fault's symptoms, and returns the steps as the last snapshot saw them.
func (r *rank) showFault(input *diagnose.Input) []*step {
	view, steps := input.Snapshot, r.steps[:r.issued]
	switch r.fault {
	case Capture:
		view.OpenCaptures = 1
	case Overrun:
		view.Phase = &snapshot.Phase{Name: "checkpoint", BudgetMs: warnMs / 2, ElapsedMs: warnMs}
	case KernelFault:
		view.Faults = []snapshot.Fault{{Kind: snapshot.DeviceFault, Device: r.number % ranksPerHost, Message: "an illegal memory access"}}
	case Crash:
		view.State, view.ExitCode, view.TakenAt = snapshot.Exited, new(1), now
	case Kill, Stop:
		input.Liveness, view.TakenAt = diagnose.Dead, now
		if r.fault == Stop {
			input.Liveness = diagnose.Stopped
		}
		steps = slices.Clone(steps[:max(0, len(steps)-r.staleBy)])
		if last := len(steps) - 1; last >= 0 && r.staleBy > 0 {
			earlier := *steps[last]
			earlier.finished = false
			steps[last] = &earlier
		}
	default:
	}
	return steps
}

func (j *Job) groupView(r *rank, s seat, steps []*step, ageMs int64) snapshot.Group {
	g := snapshot.Group{
		ID: s.group.ID, Name: s.group.Name, Size: len(s.group.Members), Rank: s.rank,
		GlobalRank: r.number, Device: r.number % ranksPerHost, TimeoutMs: 9 * warnMs,
	}
	if !j.Layout.Plugin {
		g.Members = s.group.packed
	}
	for _, step := range steps {
		if step.seat != s {
			continue
		}
		for _, op := range step.ops {
			done, issued := counters(&g, op)
			*issued++
			if step.finished {
				*done++
			}
		}
		if !step.finished && len(g.Pending) < worksShown {
			work := snapshot.Work{State: snapshot.Queued, Ops: step.ops}
			if step.started {
				work.State = snapshot.Started
			}
			if len(g.Pending) == 0 {
				work.AgeMs = ageMs
			}
			g.Pending = append(g.Pending, work)
		}
	}
	return g
}

func counters(g *snapshot.Group, op snapshot.Op) (done, issued *uint64) {
	if !op.Kind.IsTransfer() {
		return &g.Finished, &g.Issued
	}
	at := slices.IndexFunc(g.Links, func(link snapshot.Link) bool { return link.Peer == op.Peer })
	if at < 0 {
		at, g.Links = len(g.Links), append(g.Links, snapshot.Link{Peer: op.Peer})
	}
	if op.Kind == snapshot.Send {
		return &g.Links[at].SendsFinished, &g.Links[at].SendsIssued
	}
	return &g.Links[at].RecvsFinished, &g.Links[at].RecvsIssued
}

// Launch is one step that a rank has issued.
type Launch struct {
	Group             *Group
	GroupRank         int
	Ops               []snapshot.Op
	Started, Finished bool
}

// Launches lists what a rank has issued, for writing the job in other formats.
func (j *Job) Launches(number int) []Launch {
	r := j.ranks[number]
	launches := make([]Launch, r.issued)
	for i, s := range r.steps[:r.issued] {
		launches[i] = Launch{s.seat.group, s.seat.rank, s.ops, s.started, s.finished}
	}
	return launches
}
