package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// A kernel that faults after waitedMs may have given up on a peer. After overdueMs that peer is as late as at a warning.
const waitedMs, overdueMs = 2000, 10_000

// vertex is a rank, an operation, or something else at which waits end. Ranks point to
// operations, and operations to the ranks that they lack.
type vertex struct {
	rank      *Rank
	operation *Operation
	end       *Finding
	// A certain edge is to what the vertex needs. A possible one is to what may explain it.
	certain, possible []*vertex

	reached bool
	// leadsTo is what the waits from here end in.
	leadsTo outcome
}

// outcome is a set of the sorts of finding.
type outcome uint8

const (
	toPhase outcome = 1 << iota
	// toDoubt: at ranks that may well be waiting too, or that nobody is known to wait for.
	toDoubt
	toTrouble
	// toProof: the wait cannot end.
	toProof
)

// graph is who waits for whom. Two shared vertices keep the possible edges linear in the size of the job.
type graph struct {
	*job
	// anyone leads to every rank, since the members of a wait that cannot be seen are not known.
	anyone vertex
	// firstToFail leads to the ranks that failed before all others.
	firstToFail vertex
	// heldOnHost leads to the ranks that an engine's step may wait for unseen.
	heldOnHost vertex
	// odd is a rank that dumps have shown to wait for nobody, or nil.
	odd *Rank
	// afterFault is one of those that had a device fault and is gone, so that a launcher may have killed the rest.
	afterFault *Process
	// lastOnHost is the time of each host's last snapshot, in a job that is over.
	lastOnHost map[string]int64
	// complete says that every rank has reported, and overdue that some wait has lasted long enough to judge a late rank by.
	complete, overdue bool
	creating          bool
}

func newGraph(j *job) *graph {
	g := &graph{job: j, lastOnHost: map[string]int64{}, complete: j.missingRanks().Count == 0, creating: j.waitInCreations(), odd: j.oddGPU()}
	over := j.isOver()
	for _, p := range j.processes {
		if g.overdue = g.overdue || p.Stall != nil; over {
			g.lastOnHost[p.Process.Host] = max(g.lastOnHost[p.Process.Host], p.TakenAt)
		}
	}
	var failed []*Rank
	for _, r := range j.Ranks {
		if r.Failure != "" && len(r.Members) > 0 && !r.finishedCleanly() {
			failed = append(failed, r)
		}
		g.overdue = g.overdue || r.Failure == DeviceFault && r.WaitedBeforeFaultMs() >= overdueMs
	}
	slices.SortStableFunc(failed, func(a, b *Rank) int { return int(a.failedAt() - b.failedAt()) })
	for _, r := range failed {
		if r.failedAt() <= failed[0].failedAt()+momentMs {
			g.firstToFail.possible = append(g.firstToFail.possible, &r.vertex)
		}
	}
	for _, r := range slices.Backward(failed) {
		if r.Failure == DeviceFault && over {
			g.afterFault = r.Process
		}
	}
	return g
}

// followWaits returns a finding for each place where the waits of the stalled ranks end.
func (j *job) followWaits() (findings []*Finding) {
	g := newGraph(j)
	var starts []*vertex
	// The progress timeout is the whole job's, whichever rank finds it passed.
	idle := slices.ContainsFunc(j.processes, func(p *Process) bool { return p.Stall != nil && p.isIdle() })
	for _, r := range j.Ranks {
		if r.Failure == DeviceFault || r.Failure == "" && (r.isOverdue() || idle && r.hasLimitedWait()) || r.isStoppedAtWork() {
			starts = append(starts, &r.vertex)
		}
	}
	hopeless, doomed := j.hopelessWaits()
	dead, abandoned := j.stepsOfTheDead()
	doomed = append(doomed, abandoned...)
	all := components(slices.Concat(starts, hopeless, dead), g.expand)
	for _, component := range all {
		findings = append(findings, g.judgeComponent(component)...)
	}
	for _, r := range doomed {
		r.Stalled, r.leadsTo = true, r.leadsTo|toTrouble|toProof
	}
	// A rank in a stalled operation waits too, although it has not passed warn itself.
	for _, r := range j.Ranks {
		for _, w := range r.Waits {
			if !r.reached && r.Failure == "" && w.Operation.reached {
				r.Stalled, r.leadsTo = true, r.leadsTo|w.Operation.leadsTo
			}
		}
	}
	return findings
}

// isOverdue reports whether the rank's own work is stalled.
func (r *Rank) isOverdue() bool {
	p := r.Process
	switch {
	case p.State == snapshot.Off || p.BudgetLeftMs() > 0 || r.isStalledInBackground():
		return false
	case p.Stall == nil || p.NCCLError() != nil:
		return p.NCCLError() != nil
	case len(p.Ranks) == 1 || p.Stall.Group == "" && r == p.Ranks[0]:
		return true
	}
	return r.Stuck.Where == BeforeWork && r.Stuck.Next.Member.TimeoutMs != 0 || r.hasLimitedWait()
}

func (r *Rank) hasLimitedWait() bool {
	return slices.ContainsFunc(r.Waits, func(w Wait) bool { return w.settled && w.Member.TimeoutMs != 0 })
}

// expand gives a vertex its edges.
func (g *graph) expand(v *vertex) []*vertex {
	switch v.reached = true; {
	case v.rank != nil:
		g.expandRank(v.rank)
		if g.expandServer(v.rank); v.rank == g.odd {
			v.possible = nil
		}
	case v == &g.heldOnHost:
		g.expandHeldOnHost()
	case v.operation != nil:
		g.expandOperation(v.operation)
	case v == &g.anyone:
		g.noteUnissued()
		// Ranks whose calls have differed are out of step in their own kernels too.
		if f := g.finishedMismatch(true); f != nil {
			v.possible = append(v.possible, &vertex{end: f})
		}
		for _, r := range g.Ranks {
			if r.mayBeAwaitedUnseen() {
				v.possible = append(v.possible, &r.vertex)
			}
		}
	}
	return slices.Concat(v.certain, v.possible)
}

func (g *graph) expandRank(r *Rank) {
	p := r.Process
	if r.Failure != "" {
		g.expandFailed(r)
		return
	}
	if p.BudgetLeftMs() > 0 {
		return
	}
	var full []*vertex
	for _, w := range r.Waits {
		switch m := w.Operation; {
		case !w.settled || m.over || w.heldInLaunch():
		case w.Member.TimeoutMs == 0 && !r.hasQueuedWork():
			if m.open() {
				r.possible = append(r.possible, &m.vertex)
			}
		case m.open() || m.isStuckInALink():
			r.certain = append(r.certain, &m.vertex)
		default:
			full = append(full, &m.vertex)
		}
	}
	// An operation that lacks nobody may not really be running on a rank that waits elsewhere too.
	if len(r.certain) == 0 {
		r.certain = full
	}
	if p.NCCLError() != nil {
		r.possible = append(r.possible, &g.firstToFail)
	}
	if r.differsIn != nil && len(r.certain) == 0 {
		r.possible = append(r.possible, &r.differsIn.vertex)
	}
	unseenWait := len(p.HostCalls) > 0 || p.Partial || r.sharesAHostWait()
	if r.Stuck.Where != Nowhere && !p.Frozen && !r.hasBrokenGPU() || len(r.certain) == 0 && unseenWait {
		r.possible = append(r.possible, &g.anyone)
	}
}

// expandFailed gives the edges of a rank whose failure may be another's doing.
func (g *graph) expandFailed(r *Rank) {
	switch p := r.Process; {
	case r.Failure == DeviceFault && r.hasBrokenGPU(), g.network.cutsOff(r):
	case r.Failure == DeviceFault && r.WaitedBeforeFaultMs() >= waitedMs, g.mayHaveLostTheStore(r):
		r.possible = append(r.possible, &g.anyone)
	case r.Failure == DeviceFault, p.vanished() && g.afterFault != nil && !g.afterFault.outlived(p):
		r.possible = append(r.possible, &g.firstToFail)
	}
}

// mayHaveLostTheStore is true of a silent rank, unless its neighbours' records went on.
func (g *graph) mayHaveLostTheStore(r *Rank) bool {
	p := r.Process
	return r.Failure == SilentRank && p.Liveness == Silent && g.lastOnHost[p.Process.Host] < p.TakenAt+3*p.IntervalMs
}

// mayBeCutOff reports whether only the host that runs the store still reports. It may be the one whose link is dead.
func (g *graph) mayBeCutOff() bool {
	return !slices.ContainsFunc(g.processes, func(p *Process) bool {
		return p.Liveness == Alive && (p.JobStore == nil || p.JobStore.Host != p.Process.Host)
	}) && !g.isOver()
}

func (g *graph) expandOperation(m *Operation) {
	endsAt := func(f *Finding) { m.certain = append(m.certain, &vertex{end: f}) }
	for _, a := range m.Absences {
		a.note()
	}
	if m.difference != nil {
		endsAt(&Finding{Operation: m, Difference: m.difference})
	}
	if m.isLastCall() {
		return
	}
	if m.Unseen > 0 {
		endsAt(&Finding{Operation: m, unseen: true})
	}
	explained := m.difference != nil && m.difference.explainsAbsences(m)
	for _, a := range m.Absences {
		switch r := a.Member.Owner; {
		case explained && (r.Failure == "" || r.finishedCleanly()):
		case a.Member.Left && r.Process.Fate() == "" && r.Failure == "" && r.Process.Exception() == "":
			endsAt(&Finding{Operation: m, Absence: a, left: true})
		case m.difference == nil || r.Failure != "" || !a.Issued():
			m.certain = append(m.certain, &r.vertex)
		}
	}
	if m.open() || m.isStuckInALink() && !slices.ContainsFunc(m.Inside, (*Member).isInPhase) {
		return
	}
	for _, s := range m.Inside {
		if r := s.Owner; r.hasOpenWait() || s.isInPhase() || r.Stuck.Where == InLaunch && r.Stuck.Next.Member.In == s.In {
			m.certain = append(m.certain, &r.vertex)
		}
	}
	// Marks do not tell a replay's collective from the kernels after it.
	if len(m.certain) == 0 && m.Work.Graph != "" && m.Work.State != snapshot.Started {
		m.possible = append(m.possible, &g.anyone)
	}
}

func (s *Member) isInPhase() bool { return s.Owner.Process.BudgetLeftMs() > 0 }

// isStuckInALink reports whether a lone operation has finished on some members, and so does run on the others.
func (m *Operation) isStuckInALink() bool {
	return !m.open() && !m.over && !m.vague && m.Finished > 0 && m.Launchers == 0 && len(m.Work.Ops) == 1
}

func (r *Rank) hasQueuedWork() bool { _, work := r.firstQueued(); return work != nil }

// sharesAHostWait is for a process with several ranks: which of them its waits on the host belong to is not known.
func (r *Rank) sharesAHostWait() bool {
	ranks := r.Process.Ranks
	return len(ranks) > 1 && (r.Wanted != nil && r.Wanted.Member.In.OnHost || slices.ContainsFunc(ranks[0].Waits, Wait.isOnHost))
}

// isStalledInBackground reports whether a side thread's wait is all that the rank's stall is.
func (r *Rank) isStalledInBackground() bool {
	p := r.Process
	return r.Background != nil && p.Stall != nil && p.Stall.Group == r.Background.ID && len(r.Waits)+len(p.HostCalls) == 0 && r.Stuck.Where == Nowhere
}

// mayBeAwaitedUnseen leaves out the ranks that have finished, are no part of the job, or are plainly getting on with their peers.
func (r *Rank) mayBeAwaitedUnseen() bool {
	if r.Wanted != nil || r.Failure != "" && !r.finishedCleanly() && len(r.Members) > 0 {
		return true
	}
	held := slices.ContainsFunc(r.Waits, func(w Wait) bool { return w.settled && !w.Work.Request })
	return !r.finishedCleanly() && (len(r.Members) > 0 || r.Number >= 0 || r.Process.HiddenWaits) && (len(r.Waits) == 0 || held)
}

// noteUnissued marks the ranks that have not issued a collective which a stuck GPU has queued. It will need them.
func (g *graph) noteUnissued() {
	seen := map[*Group]bool{}
	for _, r := range g.Ranks {
		next := r.Stuck.Next
		if r.Stuck.Where == Nowhere && r.Failure != DeviceFault || next == nil || next.Operation.Op.Kind.IsTransfer() || seen[next.Member.In] {
			continue
		}
		seen[next.Member.In] = true
		for _, s := range next.Member.In.Present {
			if s.Owner.Wanted == nil && s.collectiveProgress(next.Operation.Op.Seq) == notIssued {
				s.Owner.Wanted = &Absence{s, next.Operation, notIssued}
			}
		}
	}
}

// isLoose reports whether waits may end at the vertex, although it may have edges.
func (v *vertex) isLoose() bool {
	if v.rank != nil {
		return len(v.certain) == 0 || v.rank.Stuck.Where != Nowhere
	}
	return len(v.certain) == 0 && (v.operation != nil || v.end != nil)
}

// judgeComponent takes vertices that all lead to each other, once all else that they lead to is judged.
func (g *graph) judgeComponent(component []*vertex) (findings []*Finding) {
	var beyond outcome
	var loose []*vertex
	for _, v := range component {
		for _, next := range v.certain {
			beyond |= next.leadsTo
		}
		// A proof does not reach back along what is only possible.
		for _, next := range v.possible {
			beyond |= next.leadsTo &^ toProof
		}
		if v.rank != nil {
			v.rank.Stalled = len(v.certain) > 0
		}
		if v.isLoose() {
			loose = append(loose, v)
		}
	}
	standing := Explained
	if beyond == 0 {
		findings, standing = disagreementsIn(component, len(loose) > 0), Doubtful
		if len(findings) == 0 && len(loose) == 1 && !g.mayWaitForTheUnknown(loose[0], component) {
			standing = Sole
		}
	}
	for _, v := range loose {
		f := v.finding()
		f.Standing, findings = standing, append(findings, f)
	}
	for _, f := range findings {
		f.graph = g
		beyond |= f.judged().outcome()
	}
	if len(loose) > 0 {
		beyond &^= toProof
	}
	for _, v := range component {
		v.leadsTo = beyond
	}
	return findings
}

func (v *vertex) finding() *Finding {
	switch {
	case v.end != nil:
		return v.end
	case v.operation != nil:
		return &Finding{Operation: v.operation}
	}
	f := &Finding{Rank: v.rank, Absence: v.rank.Wanted}
	if subgroups := v.rank.differingSubgroups(); subgroups != nil {
		f.Operation, f.Difference = subgroups.Operation, subgroups.Difference
	}
	return f
}

// mayWaitForTheUnknown reports whether what explains the rank could be missing from the graph: a rank
// that has not reported, one that hangs beside its listener, or, for a kernel that gave up, one that hangs somewhere inside a replay.
func (g *graph) mayWaitForTheUnknown(v *vertex, component []*vertex) bool {
	isVague := func(v *vertex) bool { return v.operation != nil && v.operation.vague }
	gaveUp := v.rank != nil && v.rank.Failure == DeviceFault
	listens := func(other *vertex) bool { return other != v && other.rank != nil && other.rank.mayOnlyListen() }
	mayBeReachable := v.rank != nil && g.mayHaveLostTheStore(v.rank) && g.mayBeCutOff()
	return len(v.possible) > 0 && !g.complete || mayBeReachable || slices.ContainsFunc(component, listens) || gaveUp && slices.ContainsFunc(component, isVague)
}

// disagreementsIn finds the ranks that are out of step with each other in a component with no way out.
func disagreementsIn(component []*vertex, hasLoose bool) (found []*Finding) {
	switch {
	case len(component) == 1:
		return nil
	case !hasLoose:
		return []*Finding{newLoop(component).end()}
	}
	for _, inner := range components(component, (*vertex).lastWaits) {
		if len(inner) > 1 {
			found = append(found, newLoop(inner).end())
		}
	}
	if m := strayCall(component); m != nil {
		found = append(found, &Finding{Operation: m, stray: true})
	}
	return found
}
