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
	if len(j.findings) == 0 {
		j.describeHealth(&v)
		return v
	}
	j.settleUnsure()
	j.settleSilence()
	slices.SortStableFunc(j.findings, func(a, b *finding) int {
		return cmp.Compare(slices.Index(gravity, a.kind), slices.Index(gravity, b.kind))
	})
	first := j.findings[0]
	v.Kind = first.kind
	first.locate(&v)
	j.listCulprits(&v)
	j.listWaiting(&v)
	j.listUnseen(&v)
	j.listSuspects(&v, j.findings)
	j.explain(&v)
	return v
}

// settleUnsure withdraws the blame from ranks that may be waiting for someone else.
func (j *job) settleUnsure() {
	if len(j.findings) == 1 && j.everyoneElseWaits() {
		return
	}
	alike, first := map[string][]*node{}, map[string]*finding{}
	for _, f := range j.findings {
		if f.unsure {
			b := f.blamed[0]
			b.node.stalled = true
			f.kind, f.suspects, f.blamed = Unknown, f.blamed, nil
			alike[b.why], first[b.why] = append(alike[b.why], b.node), cmp.Or(first[b.why], f)
		}
	}
	for why, f := range first {
		f.summary = nameAll(alike[why]) + " " + why + ", and may be waiting for others"
	}
}

func (j *job) everyoneElseWaits() bool {
	idle := 0
	for _, n := range j.nodes {
		if len(n.waits) == 0 {
			idle++
		}
	}
	return idle <= 1 && len(j.processes) >= j.processes[0].Process.WorldSize
}

func (f *finding) locate(v *Verdict) {
	if m := f.meeting; m != nil {
		v.Group, v.Graph, v.Replay = m.seat.Name, m.work.Graph, m.work.Replay
		v.Operation = m.operationFor(m.seat)
	} else if f.replay != nil {
		v.Graph, v.Replay = f.replay.Graph, f.replay.Number
	}
	if f.mismatch != nil {
		first := f.mismatch.sides[0]
		v.Operation = first.seats[0].describe(first.op)
		for _, s := range f.mismatch.sides {
			v.Sides = append(v.Sides, Side{s.operation, setOf(nodesOf(s.seats))})
		}
	}
}

func (j *job) listCulprits(v *Verdict) {
	for _, f := range j.findings {
		v.Proven = v.Proven || f.proven
		for _, b := range f.blamed {
			if b.node.blamedBy == nil {
				b.node.blamedBy = f
				v.Culprits = append(v.Culprits, b.culprit(f.kind))
			}
		}
	}
	slices.SortStableFunc(v.Culprits, byRank)
}

// listSuspects lists none where there is a culprit, or where they are too many to be of help.
func (j *job) listSuspects(v *Verdict, findings []*finding) {
	if len(v.Culprits) > 0 {
		return
	}
	suspects := map[*node]blame{}
	unseen := map[int]bool{}
	for _, f := range findings {
		for _, b := range f.suspects {
			suspects[b.node] = b
		}
		for i := 0; f.unseen && v.Unseen.Count <= maxSuspects && i < len(f.meeting.unseenRanks); i++ {
			unseen[f.meeting.unseenRanks[i]] = true
		}
	}
	for _, n := range j.nodes {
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
	n, p := b.node, b.node.process
	c := Culprit{
		Rank: known(n.rank), Host: p.Process.Host, PID: p.Process.PID, GPU: known(n.device), Process: p.Process.ID,
		Kind: kind, Why: b.why, LastWork: n.lastWork(b.seat),
	}
	if b.seat != nil {
		c.Group, c.GroupRank, c.Operation = b.seat.Name, known(b.seat.Rank), b.meeting.operationFor(b.seat)
	}
	if p.Phase != nil {
		c.Phase = p.Phase.Name
	}
	return c
}

func (j *job) listWaiting(v *Verdict) {
	j.spreadToYoungWaits()
	var waiting []*node
	for _, p := range j.processes {
		var all ends
		for _, n := range p.nodes {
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
	for _, f := range j.findings {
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
	for _, n := range j.nodes {
		if n.visited() || n.failure != "" {
			continue
		}
		for _, w := range n.waits {
			if w.meeting.visited() {
				n.stalled = true
				n.ends |= w.meeting.ends
			}
		}
	}
}

func (j *job) listUnseen(v *Verdict) {
	ranks := ranksOf(j.silent)
	unnumbered := 0
	for _, f := range j.findings {
		if f.unseen {
			_, numbered := rankRuns(f.meeting.unseenRanks)
			ranks = append(ranks, f.meeting.unseenRanks...)
			// Members without numbers may be the same ranks in every group.
			unnumbered = max(unnumbered, f.meeting.unseen-numbered)
		}
	}
	runs, numbered := rankRuns(ranks)
	v.Unseen = RankSet{numbered + unnumbered, strings.Join(runs, ",")}
}

// explain writes the summary, evidence and advice. Findings without a culprit are left out
// when there is one, since they are then most often its side effects.
func (j *job) explain(v *Verdict) {
	findings := j.findings
	if len(v.Culprits) > 0 {
		findings = slices.DeleteFunc(slices.Clone(findings), func(f *finding) bool {
			return !slices.ContainsFunc(f.blamed, func(b blame) bool { return b.node.blamedBy == f })
		})
	}
	if name := findings[0].hostCall; name != "" {
		j.explainHostCall(v, name)
		return
	}
	v.Summary = summarise(findings)
	if len(v.Culprits) > 0 && v.Unseen.Count > 0 {
		v.Summary += fmt.Sprintf("; nothing is known of %s, which may be at fault too", v.Unseen)
	}
	add := func(lines []string, line string) []string {
		if line == "" || len(lines) == maxEvidence || slices.Contains(lines, line) {
			return lines
		}
		return append(lines, line)
	}
	described := map[*meeting]bool{}
	for _, f := range findings {
		for _, line := range f.evidence {
			v.Evidence = add(v.Evidence, line)
		}
		if m := f.meeting; m != nil && len(m.inside) > 0 && !described[m] && len(v.Evidence) < maxEvidence {
			described[m] = true
			v.Evidence = add(v.Evidence, m.describeWait())
		}
		if f.kind == v.Kind || len(f.blamed) > 0 {
			v.Advice = add(v.Advice, cmp.Or(f.advice, advice[f.kind]))
		}
	}
}

func summarise(findings []*finding) string {
	first := findings[0]
	if len(first.blamed) == 0 {
		return first.summary
	}
	// Ranks that did the same thing share a clause.
	var causes []string
	var everyone []*node
	ranks := map[string][]*node{}
	for _, f := range findings {
		cause := cmp.Or(f.summary, f.blamed[0].why)
		if _, known := ranks[cause]; !known {
			causes = append(causes, cause)
			ranks[cause] = nil
		}
		for _, b := range f.blamed {
			if f.summary == "" {
				ranks[cause] = append(ranks[cause], b.node)
			}
			if b.node.blamedBy == f {
				everyone = append(everyone, b.node)
			}
		}
	}
	if len(causes) > maxCauses {
		return fmt.Sprintf("%s hold up the job in %d places", nameAll(everyone), len(causes))
	}
	for i, cause := range causes {
		if len(ranks[cause]) > 0 {
			causes[i] = nameAll(ranks[cause]) + " " + cause
		}
	}
	return strings.Join(causes, "; ")
}
