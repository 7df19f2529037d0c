package inspected

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/evidence/ras"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Job is the hosts' inspections, joined up.
type Job struct {
	Inputs []diagnose.Input

	name      string
	spanMs    int64
	processes []*Process
	// report is the fullest of RAS's, or nil, and counted is how it came about.
	report  *ras.Report
	counted RAS
	noRAS   string
	// stalled says that some rank waits for long, and moving that none does and some has been seen to go on.
	stalled, moving bool
}

// Assemble takes the latest look at each process.
func Assemble(hosts []*Host) (*Job, error) {
	j := &Job{}
	hosts = slices.Clone(hosts)
	slices.SortStableFunc(hosts, func(a, b *Host) int { return cmp.Compare(b.TakenAt, a.TakenAt) })
	seen, byRank := map[string]bool{}, map[int]*Process{}
	var fullest *RAS
	for _, h := range hosts {
		if j.name = cmp.Or(j.name, h.Job); h.Job != "" && h.Job != j.name {
			return nil, fmt.Errorf("the inspections are of two jobs, %q and %q; name the files of one", j.name, h.Job)
		}
		before := len(j.processes)
		for _, p := range h.Processes {
			if p.ID = fmt.Sprint(p.Host, "/", p.PIDSpace, "/", p.PID); seen[p.ID] {
				continue
			}
			if rival := byRank[p.Rank]; rival != nil && p.Rank >= 0 {
				return nil, fmt.Errorf("pid %d on %s and pid %d on %s are both rank %d; name the files of one run", rival.PID, rival.Host, p.PID, p.Host, p.Rank)
			}
			seen[p.ID], byRank[p.Rank], j.processes = true, &p, append(j.processes, &p)
		}
		if len(j.processes) == before {
			continue
		}
		if j.spanMs, j.noRAS = max(j.spanMs, h.SpanMs), cmp.Or(j.noRAS, h.NoRAS); h.RAS != nil && (fullest == nil || h.RAS.Unreachable < fullest.Unreachable) {
			fullest = h.RAS
		}
	}
	if fullest != nil {
		var err error
		if j.report, err = fullest.parse(); err != nil {
			return nil, fmt.Errorf("the saved report of RAS's cannot be read: %w", err)
		}
		j.counted = *fullest
	}
	j.makeInputs()
	return j, nil
}

func (j *Job) makeInputs() {
	var counts []diagnose.Input
	if j.report != nil {
		counts = j.report.Inputs()
	}
	matches := j.match(counts)
	differ := matches != nil && slices.ContainsFunc(counts, func(in diagnose.Input) bool { return in.Snapshot.Stall != nil })
	waits := j.hasLastingWait()
	j.moving = j.counted.Grew || !waits && (!differ || !j.counted.Steady) && slices.ContainsFunc(j.processes, (*Process).hasMoved)
	if j.stalled = !j.moving && (waits || differ); !j.stalled || !differ {
		counts, matches = nil, nil
	}
	for _, p := range j.processes {
		j.Inputs = append(j.Inputs, j.inputOf(p, matches[p], counts))
	}
	taken := map[*snapshot.Snapshot]bool{}
	for _, view := range matches {
		taken[view] = true
	}
	for _, in := range counts {
		if !taken[in.Snapshot] {
			in.Origin, in.Snapshot.Job, in.Snapshot.Inspection = diagnose.Inspected, j.name, &snapshot.Inspection{NoStack: "it was not inspected"}
			j.Inputs = append(j.Inputs, in)
		}
	}
}

// hasLastingWait discounts a line that other ranks have come to or left meanwhile: a healthy job spends most of its time there.
func (j *Job) hasLastingWait() bool {
	passed := map[string]bool{}
	for _, p := range j.processes {
		if p.hasChangedLine() {
			for _, stack := range append(slices.Clip(p.Earlier), p.Inspection.Stack) {
				passed[fmt.Sprint(stack.Own())] = true
			}
		}
	}
	return slices.ContainsFunc(j.processes, func(p *Process) bool { return p.wait() != "" && !passed[fmt.Sprint(p.Inspection.Stack.Own())] })
}

// match pairs the processes with RAS's views of them, and gives its rank to one that has none. It is nil if they
// cannot be paired, since a rank would then count twice.
func (j *Job) match(counts []diagnose.Input) map[*Process]*snapshot.Snapshot {
	byPlace, byRank, matches := map[ras.Process]*snapshot.Snapshot{}, map[int]*snapshot.Snapshot{}, map[*Process]*snapshot.Snapshot{}
	for _, in := range counts {
		p := in.Snapshot.Process
		byPlace[ras.Process{Host: p.Host, PID: p.PID}], byRank[p.Rank] = in.Snapshot, in.Snapshot
	}
	for _, p := range j.processes {
		for _, address := range append([]string{"127.0.0.1"}, p.Addresses...) {
			matches[p] = cmp.Or(byPlace[ras.Process{Host: address, PID: p.OwnPID}], matches[p])
		}
		if view := matches[p]; view != nil && p.Rank < 0 {
			p.Rank, p.WorldSize = view.Process.Rank, view.Process.WorldSize
		} else if view == nil && p.Rank < 0 && j.report != nil {
			p.Rank, p.WorldSize = j.rankOfUnreachable(p)
		}
	}
	for _, p := range j.processes {
		switch view := matches[p]; {
		case view != nil && view.Process.Rank >= 0 && view.Process.Rank != p.Rank:
			return nil
		case view != nil:
		case p.Rank < 0 || byRank[snapshot.Unknown] != nil || byRank[p.Rank] != nil && p.WorldSize != j.report.GPUs:
			return nil
		default:
			matches[p] = byRank[p.Rank]
		}
	}
	return matches
}

func (j *Job) rankOfUnreachable(p *Process) (rank, size int) {
	for _, c := range j.report.Communicators {
		rank = slices.IndexFunc(c.Members, func(m ras.Member) bool {
			return m.PID == p.OwnPID && (m.Host == "127.0.0.1" || slices.Contains(p.Addresses, m.Host))
		})
		if rank >= 0 && len(c.Members) == j.report.GPUs {
			return rank, j.report.GPUs
		}
	}
	return snapshot.Unknown, 0
}

// inputOf has HiddenWaits, which allows only suspects, unless RAS's counts and the stack agree that the rank is late on its own.
func (j *Job) inputOf(p *Process, counted *snapshot.Snapshot, counts []diagnose.Input) diagnose.Input {
	view := &snapshot.Snapshot{Version: snapshot.Version, Job: j.name, State: snapshot.Running, Process: p.Process, Addresses: p.Addresses, Inspection: &p.Inspection}
	in := diagnose.Input{Snapshot: view, Origin: diagnose.Inspected, HiddenWaits: true}
	switch {
	case p.Stopped:
		in.Liveness = diagnose.Stopped
	case counted != nil:
		view.Groups, view.Stall = counted.Groups, counted.Stall
		in.HiddenWaits = !j.counted.Steady || !p.standsOnItsOwn()
	case j.report != nil && len(j.report.Unreachable) > 0:
		view.Groups = uncountedGroups(p.Rank, counts)
	}
	if call := p.wait(); call != "" && j.stalled {
		view.HostCalls, view.Stall = []snapshot.HostCall{{Name: call, AgeMs: j.spanMs}}, cmp.Or(view.Stall, &snapshot.Stall{})
	}
	view.Quiet = !j.stalled && !j.moving
	return in
}

// uncountedGroups are those of a rank that runs, and that RAS cannot reach.
func uncountedGroups(rank int, counts []diagnose.Input) (groups []snapshot.Group) {
	seen := map[string]bool{}
	for _, in := range counts {
		for _, g := range in.Snapshot.Groups {
			if seen[g.ID] {
				continue
			}
			seen[g.ID] = true
			if at := slices.Index(slices.Collect(g.Members.All), rank); at >= 0 {
				groups = append(groups, snapshot.Group{
					ID: g.ID, Name: g.Name, Size: g.Size, Members: g.Members, TimeoutMs: g.TimeoutMs,
					Rank: at, GlobalRank: rank, Device: snapshot.Unknown, Unwatched: "RAS cannot reach it",
				})
			}
		}
	}
	return groups
}
