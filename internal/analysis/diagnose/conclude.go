package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxEvidence bounds the lines of evidence, and maxCauses the causes in the summary.
const (
	maxEvidence = 6
	maxCauses   = 3
	maxSuspects = 8
)

func (j *job) verdict() Verdict {
	v := Verdict{Kind: Healthy, Culprits: []Culprit{}, Evidence: []string{}, Advice: []string{}, Expecting: j.expecting()}
	if len(j.causes) == 0 {
		j.describeHealth(&v)
		return v
	}
	j.settleUnsure()
	j.settleSilence()
	for _, f := range j.causes {
		f.settleByKernels()
	}
	slices.SortStableFunc(j.causes, func(a, b *cause) int {
		return cmp.Compare(a.lightness(), b.lightness())
	})
	first := j.causes[0]
	v.Kind = first.kind
	first.locate(&v)
	j.listCulprits(&v)
	j.listWaiting(&v)
	j.listUnseen(&v)
	j.listSuspects(&v, j.causes)
	j.explain(&v)
	j.suspectOddStacks(&v)
	j.listStacks(&v)
	j.listKernels(&v)
	v.Remedy = j.remedy(&v)
	return v
}

// lightness puts mere idleness after the other causes of its kind.
func (f *cause) lightness() int {
	if f.idle {
		return 2*slices.Index(gravity, f.kind) + 1
	}
	return 2 * slices.Index(gravity, f.kind)
}

// settleUnsure withdraws the blame from ranks that may be waiting for someone else.
func (j *job) settleUnsure() {
	if len(j.causes) == 1 && j.everyoneElseWaits() {
		return
	}
	alike, first := map[string][]*worker{}, map[string]*cause{}
	for _, f := range j.causes {
		if f.unsure {
			b := f.blamed[0]
			b.worker.stalled = true
			f.kind, f.suspects, f.blamed = Unknown, f.blamed, nil
			alike[b.why], first[b.why] = append(alike[b.why], b.worker), cmp.Or(first[b.why], f)
		}
	}
	for why, f := range first {
		f.summary = nameAll(alike[why]) + " " + why + ", and may be waiting for others"
	}
}

func (j *job) everyoneElseWaits() bool {
	idle := 0
	for _, n := range j.workers {
		if len(n.waits) == 0 {
			idle++
		}
	}
	return idle <= 1 && len(j.processes) >= j.processes[0].Process.WorldSize
}

func (f *cause) locate(v *Verdict) {
	if m := f.operation; m != nil {
		v.Group, v.Graph, v.Replay = m.member.Name, m.work.Graph, m.work.Replay
		v.Operation = m.describeFor(m.member)
	} else if f.replay != nil {
		v.Graph, v.Replay = f.replay.Graph, f.replay.Number
	}
	if f.mismatch != nil {
		first := f.mismatch.sides[0]
		v.Operation = first.members[0].describe(first.op)
		for _, s := range f.mismatch.sides {
			v.Sides = append(v.Sides, Side{s.description, setOf(workersOf(s.members)), s.callSite()})
		}
	}
}

func (j *job) listCulprits(v *Verdict) {
	for _, f := range j.causes {
		v.Proven = v.Proven || f.proven
		for _, b := range f.blamed {
			if b.worker.blamedBy == nil {
				b.worker.blamedBy = f
				v.Culprits = append(v.Culprits, b.culprit(f.kind))
			}
		}
	}
	slices.SortStableFunc(v.Culprits, byRank)
}

// listSuspects lists none where there is a culprit, or where they are too many to be of help.
func (j *job) listSuspects(v *Verdict, causes []*cause) {
	if len(v.Culprits) > 0 {
		return
	}
	suspects := map[*worker]blame{}
	unseen := map[int]bool{}
	for _, f := range causes {
		for _, b := range f.suspects {
			suspects[b.worker] = b
		}
		for i := 0; f.unseen && v.Unseen.Count <= maxSuspects && i < len(f.operation.unseenRanks); i++ {
			unseen[f.operation.unseenRanks[i]] = true
		}
	}
	for _, n := range j.workers {
		if b, suspected := suspects[n]; suspected && len(suspects) <= maxSuspects {
			v.Suspects = append(v.Suspects, b.culprit(Unknown))
		}
	}
	for rank := range unseen {
		if rank >= 0 && j.byRank[rank] == nil {
			v.Suspects = append(v.Suspects, Culprit{Rank: &rank, Kind: Unknown, Why: "is waited for, and left no evidence: it may have failed, or its file may be mislaid"})
		}
	}
	slices.SortStableFunc(v.Suspects, byRank)
}

func byRank(a, b Culprit) int {
	if a.Rank == nil || b.Rank == nil {
		return cmp.Compare(rankOr(b.Rank), rankOr(a.Rank)) // unnumbered ones last
	}
	return cmp.Compare(*a.Rank, *b.Rank)
}

func rankOr(rank *int) int {
	if rank == nil {
		return snapshot.Unknown
	}
	return *rank
}

func known(value int) *int {
	if value < 0 {
		return nil
	}
	return &value
}

func (b blame) culprit(kind Kind) Culprit {
	n, p := b.worker, b.worker.process
	c := Culprit{
		Rank: known(n.rank), Host: p.Process.Host, PID: p.Process.PID, GPU: known(n.device), Process: p.Process.ID,
		Kind: kind, Why: b.why, LastWork: n.lastWork(b.member), Stack: p.inspection().Stack, Device: n.gpu(),
	}
	if b.member != nil {
		c.Group, c.GroupRank, c.Operation = b.member.Name, known(b.member.Rank), b.operation.describeFor(b.member)
	}
	if p.Phase != nil {
		c.Phase = p.Phase.Name
	}
	return c
}

func (j *job) listWaiting(v *Verdict) {
	j.spreadToYoungWaits()
	var waiting []*worker
	for _, p := range j.processes {
		var all ends
		for _, n := range p.workers {
			if n.stalled {
				all |= n.ends
			}
			if n.stalled && n.blamedBy == nil {
				waiting = append(waiting, n)
			}
		}
		if all != 0 {
			v.Stalled = append(v.Stalled, p.Process.ID)
		}
		if all&endsInProof != 0 {
			v.Doomed = append(v.Doomed, p.Process.ID)
		}
		if all&^endsInSilence == endsInPhase {
			v.Held = append(v.Held, p.Process.ID)
		}
	}
	v.Waiting = setOf(waiting)
	for _, f := range j.causes {
		if f.kind == InPhase && len(v.Held) > 0 {
			v.Budgets = append(v.Budgets, Budget{f.subject.process.Process.ID, f.holdMs})
		}
	}
	slices.SortFunc(v.Budgets, func(a, b Budget) int {
		return cmp.Or(cmp.Compare(b.LeftMs, a.LeftMs), cmp.Compare(a.Process, b.Process))
	})
	if v.Budgets = slices.Compact(v.Budgets); v.Kind == InPhase && len(v.Budgets) > 0 {
		v.HoldMs = v.Budgets[len(v.Budgets)-1].LeftMs
	}
}

// spreadToYoungWaits counts as waiting the ranks that are in a stalled operation but have not
// passed warn themselves.
func (j *job) spreadToYoungWaits() {
	for _, n := range j.workers {
		if n.visited() || n.failure != "" {
			continue
		}
		for _, w := range n.waits {
			if w.operation.visited() {
				n.stalled = true
				n.ends |= w.operation.ends
			}
		}
	}
}

func (j *job) listUnseen(v *Verdict) {
	ranks := ranksOf(j.silent)
	unnumbered := 0
	for _, f := range j.causes {
		if f.unseen {
			_, numbered := rankRuns(f.operation.unseenRanks)
			ranks = append(ranks, f.operation.unseenRanks...)
			// Members without numbers may be the same ranks in every group.
			unnumbered = max(unnumbered, f.operation.unseen-numbered)
		}
	}
	runs, numbered := rankRuns(ranks)
	v.Unseen = RankSet{numbered + unnumbered, strings.Join(runs, ",")}
}

// explain writes the summary, evidence and advice. Findings without a culprit are left out
// when there is one, since they are then most often its side effects.
func (j *job) explain(v *Verdict) {
	causes := j.causes
	if len(v.Culprits) > 0 {
		causes = slices.DeleteFunc(slices.Clone(causes), func(f *cause) bool {
			return !slices.ContainsFunc(f.blamed, func(b blame) bool { return b.worker.blamedBy == f })
		})
	}
	if name := causes[0].hostCall; name != "" {
		j.explainHostCall(v, name)
		return
	}
	if causes[0].stuckGPU {
		j.explainStuckGPUs(v)
		return
	}
	v.Summary = summarise(causes)
	if len(v.Culprits) > 0 && v.Unseen.Count > 0 {
		v.Summary += fmt.Sprintf("; nothing is known of %s, which may be at fault too", v.Unseen)
	}
	add := func(lines []string, line string) []string {
		if line == "" || len(lines) == maxEvidence || slices.Contains(lines, line) {
			return lines
		}
		return append(lines, line)
	}
	described := map[*operation]bool{}
	for _, f := range causes {
		for _, line := range f.evidence {
			v.Evidence = add(v.Evidence, line)
		}
		if m := f.operation; m != nil && len(m.inside) > 0 && !described[m] && len(v.Evidence) < maxEvidence {
			described[m] = true
			v.Evidence = add(v.Evidence, m.describeWait())
		}
		if f.kind == v.Kind || len(f.blamed) > 0 {
			v.Advice = add(v.Advice, cmp.Or(f.advice, advice[f.kind]))
		}
	}
}

func summarise(causes []*cause) string {
	first := causes[0]
	if len(first.blamed) == 0 {
		return first.summary
	}
	// Ranks that did the same thing share a clause.
	var clauses []string
	var everyone []*worker
	ranks := map[string][]*worker{}
	for _, f := range causes {
		clause := cmp.Or(f.summary, f.blamed[0].why)
		if _, known := ranks[clause]; !known {
			clauses = append(clauses, clause)
			ranks[clause] = nil
		}
		for _, b := range f.blamed {
			if f.summary == "" {
				ranks[clause] = append(ranks[clause], b.worker)
			}
			if b.worker.blamedBy == f {
				everyone = append(everyone, b.worker)
			}
		}
	}
	if len(clauses) > maxCauses {
		return fmt.Sprintf("%s hold up the job in %d places", nameAll(everyone), len(clauses))
	}
	for i, clause := range clauses {
		if len(ranks[clause]) > 0 {
			clauses[i] = nameAll(ranks[clause]) + " " + clause
		}
	}
	return strings.Join(clauses, "; ")
}
