package torchlog

import (
	"cmp"
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Hang is the last one in a job's logs.
type Hang struct {
	Inputs []diagnose.Input
	// Notes sum up the log's own words, for the reader to judge what they do not prove.
	Notes []string
	// Crashes are by rank.
	Crashes map[int]*Crash
	// Waiting are the ranks that are seen to wait themselves.
	Waiting map[int]bool
	// Folded says that Ray has left lines out.
	Folded bool
	// Bare says that no line names any work.
	Bare bool
}

// Assemble uses the lines up. It returns nil if none shows a hang.
func Assemble(lines []*Line) *Hang {
	lines, dropped := lastHang(mergeRepeats(lines))
	j := newJob(lines)
	if !slices.ContainsFunc(inOrder(j.ranks), (*rank).waits) {
		return nil
	}
	groups := inOrder(j.groups)
	for _, g := range groups {
		g.measure()
		j.size = max(j.size, g.size)
	}
	for _, g := range groups {
		j.number(g)
		j.takeReports(g)
	}
	h := &Hang{Notes: j.notes(), Crashes: map[int]*Crash{}, Waiting: map[int]bool{}, Folded: j.thinned, Bare: len(groups) == 0}
	if slices.ContainsFunc(lines, func(l *Line) bool { return l.cutShort }) {
		h.Notes = append(h.Notes, errDamaged.Error())
	}
	if dropped {
		h.Notes = append(h.Notes, "the log also holds earlier timeouts, which are left out")
	}
	for _, g := range groups {
		if g.isStalled() {
			j.admitTheRest(g)
		}
	}
	j.admitTheSilent()
	views := map[*rank]*view{}
	for _, r := range j.ranks {
		if views[r], h.Waiting[r.number] = j.newView(r), r.waits(); r.crash != nil {
			h.Crashes[r.number] = r.crash
		}
	}
	explained := false
	for _, g := range groups {
		explained = g.addTo(views) || explained
	}
	h.Inputs = j.settle(views, explained)
	j.doubtCycles(h.Inputs)
	return h
}

// view is a rank's snapshot in the making.
type view struct {
	diagnose.Input
	// hidden says that it waits in work that the snapshot does not show.
	hidden bool
}

func (j *job) newView(r *rank) *view {
	s := &snapshot.Snapshot{Version: snapshot.Version, State: snapshot.Running, Process: snapshot.Process{Rank: r.number, WorldSize: j.size}}
	s.Inspection = &snapshot.Inspection{}
	switch crash := r.crash; {
	case crash != nil && crash.onDevice:
		s.Faults = []snapshot.Fault{{Kind: snapshot.DeviceFault, Device: snapshot.Unknown, Message: crash.Error}}
	case crash != nil:
		s.State, s.ExitCode, s.Inspection.Stack = snapshot.Exited, new(1), crash.Stack
	case r.waits():
		// The age only says that it has stood still, which comparing digests needs.
		s.Stall, s.SinceProgressMs = &snapshot.Stall{Message: r.describeWait(), TimedOut: true}, defaultTimeoutMs
	}
	return &view{Input: diagnose.Input{Snapshot: s, Origin: diagnose.Logged, Partial: true}, hidden: r.alarmed && !slices.ContainsFunc(r.positions, (*position).waits)}
}

// addTo reports whether the group's lines show what its members wait for.
func (g *group) addTo(views map[*rank]*view) (explained bool) {
	c, inside := g.collectives(), 0
	for _, p := range inOrder(g.members) {
		v, m := views[p.rank], g.part(p, c)
		m.ID, m.Name, m.Size, m.Device, m.TimeoutMs = g.name, cmp.Or(g.name, "unnamed"), g.size, snapshot.Unknown, snapshot.NoLimitMs
		if m.Rank, m.GlobalRank = p.groupRank, p.rank.number; g.ranks != nil {
			m.Members = snapshot.Ranks{{First: g.ranks.First, Step: g.ranks.Step, Count: g.size}}
		}
		if len(m.Pending) > 0 && v.Snapshot.Stall != nil {
			v.Snapshot.Stall.Group = g.name
		}
		if m.Issued >= c.first {
			inside++
		}
		if p.stack != nil {
			calls := &v.Snapshot.Inspection.Calls
			*calls = append(*calls, snapshot.Call{Op: p.timeout.op(), Seqs: []uint64{p.timeout.seq}, Pending: true, Stack: p.stack})
		}
		v.hidden, v.HiddenWaits = v.hidden || m.hidden, v.HiddenWaits || m.unsure
		v.Snapshot.Groups = append(v.Snapshot.Groups, m.Group)
	}
	return c.first != 0 && (inside < g.size && g.ranks != nil || c.bySeq[c.first] == nil || c.split != 0 || len(c.bySeq) > 1)
}

// settle says which ranks may wait for which, where the groups do not. A Partial rank that is in no operation may wait for any other.
func (j *job) settle(views map[*rank]*view, explained bool) (inputs []diagnose.Input) {
	var waiting, idle, crashed, hidden int
	for r, v := range views {
		switch {
		case r.crash != nil:
			crashed++
		case !r.waits():
			idle++
		default:
			waiting, hidden = waiting+1, hidden+boolToInt(v.hidden)
		}
	}
	// The others may only have been slower to time out, so an idle rank stands out only among few.
	standsOut := idle > 0 && idle <= max(1, waiting/3) && crashed == 0
	blurred, arrived := !explained && (standsOut || crashed > 0), j.allArrived()
	for _, r := range inOrder(j.ranks) {
		v := views[r]
		for i := range v.Snapshot.Groups {
			if g := &v.Snapshot.Groups[i]; blurred && len(g.Pending) > 0 {
				g.Pending, v.hidden = nil, true
			}
		}
		switch {
		case v.hidden:
			placed := slices.ContainsFunc(v.Snapshot.Groups, func(g snapshot.Group) bool { return len(g.Pending) > 0 })
			v.HiddenWaits, v.Partial = true, standsOut || crashed > 0 || placed
		case !r.waits() && standsOut && (blurred || hidden > 0):
			v.HiddenWaits, v.Partial = true, false
		case arrived:
			v.Partial = false
		}
		inputs = append(inputs, v.Input)
	}
	return inputs
}

// doubtCycles keeps one from resting on a line that is missing: its rank may have been about to time out in that group too.
func (j *job) doubtCycles(inputs []diagnose.Input) {
	if len(j.groups) < 2 || !slices.ContainsFunc(diagnose.Diagnose(inputs).Findings, func(f *diagnose.Finding) bool { return f.Cycle != nil }) {
		return
	}
	for _, input := range inputs {
		for i, g := range input.Snapshot.Groups {
			if p := j.groups[g.ID].members[g.GlobalRank]; !p.isTold() && !p.inFold && p.rank.waits() {
				input.Snapshot.Groups[i].Unwatched = "the log has no line of its own about that group"
			}
		}
	}
}

// allArrived reports whether the job is one group of a known size, whose every member has timed out or begun what timed out.
func (j *job) allArrived() bool {
	stalled := slices.DeleteFunc(inOrder(j.groups), func(g *group) bool { return !g.isStalled() })
	return len(stalled) == 1 && stalled[0].sized && stalled[0].size == j.size && !j.thinned &&
		!slices.ContainsFunc(inOrder(stalled[0].members), func(p *position) bool { return !p.waits() })
}
