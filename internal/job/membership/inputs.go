package membership

import (
	"cmp"
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Diagnose judges the run.
func (r Run) Diagnose() diagnose.Verdict { return r.verdictOn(r.Inputs()) }

// LookAhead judges the run as if the waits that have lasted for diagnose.QuietLookAfter had passed warn.
func (r Run) LookAhead() diagnose.Verdict {
	inputs := r.Inputs()
	for i := range inputs {
		in := &inputs[i]
		if group, age := in.Snapshot.LongestNCCLWait(); age >= diagnose.QuietLookAfter && in.Snapshot.Stall == nil && in.Liveness == diagnose.Alive {
			in.Snapshot = new(*in.Snapshot)
			in.Snapshot.Stall = &snapshot.Stall{Group: group.ID, AgeMs: age.Milliseconds()}
		}
	}
	return r.verdictOn(inputs)
}

func (r Run) verdictOn(inputs []diagnose.Input) diagnose.Verdict {
	verdict := report.Verdict(diagnose.Diagnose(inputs))
	if r.Contested {
		verdict.Advice = append(verdict.Advice, "Several running processes claim the same rank in one group. "+
			"If they belong to different jobs, give each its own COLLWATCH_JOB.")
	}
	return verdict
}

// Inputs returns what the diagnosis may believe of each member. It changes no snapshot.
func (r Run) Inputs() []diagnose.Input {
	inputs := make([]diagnose.Input, len(r.Members))
	var known *progress
	for i, m := range r.Members {
		in := &inputs[i]
		in.Snapshot, in.Liveness = m.Snapshot, m.Liveness()
		switch {
		case m.ExitCode != nil && *m.ExitCode == 0 && m.Presence == Alive:
			// Its later exit handlers are running, and may yet make calls.
			in.Snapshot = new(*m.Snapshot)
			in.Snapshot.ExitCode = nil
		case in.Liveness == diagnose.Silent:
			if known == nil {
				known = progressOf(r.Members)
			}
			*in = known.inputOfSilent(m)
		}
	}
	return inputs
}

// progress is how far a run is known to have come.
type progress struct {
	now int64
	// running says that some member still reports.
	running  bool
	finished map[channel]milestone
}

// channel is the transfers from one rank of a group to another; or, with both unknown, its collectives.
type channel struct {
	group    string
	from, to int
}

// milestone is an operation that needed its peers to have begun it, and had finished by a time.
type milestone struct {
	seq uint64
	by  int64
}

func progressOf(members []*Member) *progress {
	p := &progress{finished: map[channel]milestone{}}
	for _, m := range members {
		p.now, p.running = max(p.now, m.TakenAt), p.running || m.Reports()
		for i := range m.Groups {
			if !m.Groups[i].OnHost { // whose counts show only what was issued
				p.noteGroup(m.Snapshot, &m.Groups[i])
			}
		}
	}
	return p
}

func (p *progress) noteGroup(snap *snapshot.Snapshot, g *snapshot.Group) {
	note := func(c channel, seq uint64, by int64) {
		if best := p.finished[c]; cmp.Or(cmp.Compare(seq, best.seq), cmp.Compare(best.by, by)) > 0 {
			p.finished[c] = milestone{seq, by}
		}
	}
	collectives, listed := channel{g.ID, snapshot.Unknown, snapshot.Unknown}, false
	for _, e := range snap.Recent {
		switch {
		case e.Group != g.ID:
		case e.Op.Kind == snapshot.Recv:
			note(channel{g.ID, e.Op.Peer, g.Rank}, e.Op.Seq, e.FinishedAt)
		case diagnose.NeedsEveryone(e.Op.Kind):
			note(collectives, e.Op.Seq, e.FinishedAt)
		}
		listed = listed || e.Group == g.ID && !e.Op.Kind.IsTransfer() && e.Op.Seq == g.Finished
	}
	// Replays and older work are only counted. They ended before the present wait began.
	_, waited := snap.LongestWait()
	by := snap.TakenAt - waited.Milliseconds()
	if !listed {
		note(collectives, g.Finished, by)
	}
	for _, link := range g.Links {
		note(channel{g.ID, link.Peer, g.Rank}, link.RecvsFinished, by)
	}
}

// lastSign returns when peers last finished work that a process had not begun in its snapshot.
func (p *progress) lastSign(snap *snapshot.Snapshot) (at int64, found bool) {
	check := func(c channel, begun uint64) {
		if m := p.finished[c]; m.seq > begun {
			at, found = max(at, m.by), true
		}
	}
	for i := range snap.Groups {
		g := &snap.Groups[i]
		begun := g.Finished
		for _, work := range g.Pending {
			if work.State == snapshot.Queued {
				continue
			}
			if work.OpsOmitted > 0 {
				begun = g.Issued
			}
			for _, op := range work.Ops {
				if !op.Kind.IsTransfer() {
					begun = max(begun, op.Seq)
				}
			}
		}
		check(channel{g.ID, snapshot.Unknown, snapshot.Unknown}, begun)
		for _, link := range g.Links {
			check(channel{g.ID, g.Rank, link.Peer}, link.SendsIssued)
		}
	}
	return at, found
}

// inputOfSilent tells a process that may have died from one that has only lost the store. Its
// snapshot may be a heartbeat older than its death, so only later progress shows that it ran on.
func (p *progress) inputOfSilent(m *Member) diagnose.Input {
	snap, excuse := *m.Snapshot, m.Excuse
	if at, outdated := p.lastSign(&snap); outdated {
		snap.Stall, snap.HostCalls, snap.GPUWait, snap.Replays, snap.Groups = nil, nil, nil, nil, slices.Clone(snap.Groups)
		for i := range snap.Groups {
			snap.Groups[i].Pending, snap.Groups[i].Issued = nil, snap.Groups[i].Finished
			snap.Groups[i].Meetings = slices.DeleteFunc(slices.Clone(snap.Groups[i].Meetings), func(m snapshot.Meeting) bool { return m.Open })
		}
		if at > snap.TakenAt+snap.IntervalMs*3/2+1000 {
			excuse = cmp.Or(excuse, "it ran on after it stopped reporting")
		}
	}
	if snap.Phase != nil && p.running {
		snap.Phase = new(*snap.Phase)
		if snap.Phase.ElapsedMs += p.now - snap.TakenAt; snap.Phase.ElapsedMs < snap.Phase.BudgetMs {
			return diagnose.Input{Snapshot: &snap, Liveness: diagnose.Unobserved} // a budget that was heard stands
		}
		snap.Phase = nil
	}
	if excuse != "" {
		snap.Mute(excuse)
	}
	return diagnose.Input{Snapshot: &snap, Liveness: diagnose.Silent}
}
