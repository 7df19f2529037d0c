package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxEvidence bounds the lines of evidence and of advice, and maxClauses those of the summary.
const maxEvidence, maxClauses = 6, 3

// Verdict puts a diagnosis into words.
func Verdict(d *diagnose.Diagnosis) diagnose.Verdict {
	v := d.Verdict
	v.Culprits, v.Evidence, v.Advice = []diagnose.Culprit{}, []string{}, []string{}
	for _, b := range d.Culprits {
		v.Culprits = append(v.Culprits, culprit(b, b.Finding.Kind))
	}
	for _, b := range d.Suspects {
		v.Suspects = append(v.Suspects, culprit(b, diagnose.Unknown))
	}
	for _, rank := range d.Missing[:min(len(d.Missing), diagnose.MaxSuspects-len(d.Suspects))] {
		v.Suspects = append(v.Suspects, diagnose.Culprit{Rank: &rank, Kind: diagnose.Unknown, Why: "is waited for, and " + vocabularyOf(d.Ranks[0]).missing})
	}
	if d.NoStall {
		explainHealth(&v, d)
		return v
	}
	locate(&v, d.Findings[0])
	explain(&v, d)
	explainNetwork(&v, d)
	addStoreHost(&v, d.StoreHost)
	addServerEvidence(&v, d)
	listStacks(&v, d)
	listKernels(&v, d.Ranks)
	return v
}

func known(value int) *int {
	if value < 0 {
		return nil
	}
	return &value
}

func culprit(b diagnose.Blame, kind diagnose.Kind) diagnose.Culprit {
	r, p := b.Rank, b.Rank.Process
	c := diagnose.Culprit{
		Rank: known(r.Number), Host: p.Process.Host, PID: p.Process.PID, GPU: known(r.Device), Process: p.Process.ID,
		Kind: kind, Why: why(b), LastWork: lastWork(r, b.Member), Stack: p.Inspected().Stack, Device: r.GPU(), Activity: activityOf(b.Finding),
	}
	if b.Member != nil {
		c.Group, c.GroupRank, c.Operation = b.Member.Name, known(b.Member.Rank), describe(b.Member, b.Op)
	}
	if b.Version != nil && b.Op.Kind == "" {
		c.Operation = differingCall(b.Finding)
	}
	if p.Phase != nil {
		c.Phase = p.Phase.Name
	}
	return c
}

func locate(v *diagnose.Verdict, f *diagnose.Finding) {
	if m := f.Place(); m != nil {
		v.Group, v.Operation, v.Graph, v.Replay = m.Member.Name, describe(m.Member, m.Op), m.Work.Graph, m.Work.Replay
	} else if replay := f.Rank.Stuck.Replay; replay != nil {
		v.Graph, v.Replay = replay.Graph, replay.Number
	}
	d := f.Difference
	if d == nil || len(d.Sides) == 0 {
		return
	}
	switch {
	case f.Reason == diagnose.FinishedDifferently || d.From != 0:
		v.Operation = differingCall(f)
	case f.Cycle == nil:
		v.Operation = describe(d.Sides[0].Members[0], d.Sides[0].Op)
	}
	var recorded []snapshot.Call
	if d.From != 0 {
		if recorded = d.PartingCalls(); recorded == nil {
			return // digests do not say what the calls were
		}
	}
	for i, side := range d.Sides {
		stack := side.CallSite()
		if recorded != nil {
			side.Op, stack = recorded[i].Op, recorded[i].Stack
		}
		words := describeVersion(side)
		if f.Cycle != nil {
			words += " in " + title(side.Members[0].In)
		}
		if len(v.Sides) < maxSides {
			v.Sides = append(v.Sides, diagnose.Side{Operation: words, Ranks: setOf(diagnose.Owners(side.Members)), Stack: stack})
		}
	}
	findPartingFrames(v.Sides)
}

// maxSides is more than a mismatch has. A cycle may have as many as it has groups.
const maxSides = 65

// merged words the findings, so that ranks which did the same thing share a clause.
func merged(findings []*diagnose.Finding) (clauses []string) {
	var order []clause
	ranks := map[clause][]*diagnose.Rank{}
	for _, f := range findings {
		c := wordFinding(f)
		if _, seen := ranks[c]; !seen {
			order = append(order, c)
		}
		if f.Rank != nil {
			ranks[c] = append(ranks[c], f.Rank)
		} else {
			ranks[c] = append(ranks[c], blamed(f.Culprits)...)
		}
	}
	for _, c := range order {
		clauses = append(clauses, c.about(ranks[c]))
	}
	return clauses
}

func those(findings []*diagnose.Finding, that func(*diagnose.Finding) bool) []*diagnose.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f *diagnose.Finding) bool { return !that(f) })
}

func addLine(lines []string, line string) []string {
	if line == "" || len(lines) == maxEvidence || slices.Contains(lines, line) {
		return lines
	}
	return append(lines, line)
}

// explain writes the summary, evidence and advice. Findings that name nobody are left out where
// there is a culprit, since they are then most often its side effects.
func explain(v *diagnose.Verdict, d *diagnose.Diagnosis) {
	first := d.Findings[0]
	main := those(d.Findings, func(f *diagnose.Finding) bool {
		if len(d.Culprits) > 0 {
			return slices.ContainsFunc(f.Culprits, func(b diagnose.Blame) bool { return b.Rank.Named == f })
		}
		return f == first || f.Rank != nil && f.Reason == first.Reason && f.Standing == first.Standing && f.Kind != diagnose.InPhase
	})
	clauses := merged(main)
	victims := those(d.Findings, func(f *diagnose.Finding) bool { return f.Standing == diagnose.Explained && !isScheduler(f) })
	if len(clauses) > maxClauses && len(d.Culprits) > 0 {
		clauses = []string{fmt.Sprintf("%s hold up the job in %d places", nameAll(blamed(d.Culprits)), len(clauses))}
	}
	clauses = clauses[:min(len(clauses), maxClauses)]
	for i, words := range merged(victims) {
		if len(d.Culprits) == 0 && first.Rank != nil && first.Kind != diagnose.InPhase && i == 0 {
			clauses = append(clauses, words)
		} else if i < maxClauses {
			v.Evidence = addLine(v.Evidence, "probably as a result, "+words)
		}
	}
	if len(d.Culprits) > 0 && v.Unseen.Count > 0 {
		clauses = append(clauses, fmt.Sprintf("nothing is known of %s, which may be at fault too", v.Unseen))
	}
	v.Summary = strings.Join(clauses, "; ")

	for _, f := range d.Findings {
		if len(v.Evidence) < maxEvidence && f.Kind == diagnose.Mismatch && len(f.Culprits) == 0 && len(d.Culprits) > 0 {
			v.Evidence = addLine(v.Evidence, wordMismatch(f).before)
		}
	}
	if len(d.Culprits) == 0 {
		main = those(d.Findings, func(f *diagnose.Finding) bool { return f.Kind == v.Kind && f.Standing != diagnose.Explained })
	}
	addEvidence(v, main)
	for _, f := range main {
		v.Advice = addLine(v.Advice, advise(f))
	}
	if first.Reason == diagnose.BlockedOnHost {
		explainHostCall(v, d)
	}
}

func addEvidence(v *diagnose.Verdict, findings []*diagnose.Finding) {
	described := map[*snapshot.Work]bool{}
	for _, f := range findings {
		for _, m := range append([]*diagnose.Operation{f.Place()}, f.Cycle...) {
			if m != nil && !described[m.Work] && len(m.Inside) > 0 && len(v.Evidence) < maxEvidence {
				described[m.Work], v.Evidence = true, addLine(v.Evidence, describeWait(m))
			}
		}
		if r := f.Rank; f.Reason == diagnose.CreationsCross {
			s := r.Members[slices.IndexFunc(r.Members, (*diagnose.Member).IsCreating)]
			v.Evidence = addLine(v.Evidence, fmt.Sprintf("%s is making %s, which has %d of its %d members", name(r), title(s.In), len(s.In.Present), s.Size))
		}
	}
}

// explainHostCall adds what may hold up a call that lacks no known member.
func explainHostCall(v *diagnose.Verdict, d *diagnose.Diagnosis) {
	held, everyone := d.Findings[0].Rank.Process.HostCalls[0], v.Unseen.Count == 0
	for _, r := range d.Ranks {
		calls := r.Process.HostCalls
		at := slices.IndexFunc(calls, func(call snapshot.HostCall) bool { return call.Name == held.Name })
		if everyone = everyone && at >= 0; at >= 0 && held.Graphs == nil {
			held = calls[at]
		}
	}
	if everyone && len(d.Ranks) > 1 {
		v.Summary, v.Advice = v.Summary+", although "+vocabularyOf(d.Ranks[0]).everyRank+" has called it", []string{adviceEveryoneCalled}
	}
	if len(held.Graphs) > 0 {
		v.Summary, v.Graph = v.Summary+": "+held.DescribeGraphs(), cmp.Or(v.Graph, held.Graphs[0])
	}
	if len(held.Graphs) > 0 || everyone && held.IsTeardown() {
		v.Advice = []string{adviceTeardown}
	}
}

func explainHealth(v *diagnose.Verdict, d *diagnose.Diagnosis) {
	reasons := merged(d.Findings)
	if v.Unseen.Count > 0 {
		reasons = append(reasons, "nothing is known of "+v.Unseen.String())
	}
	switch shown := min(len(reasons), maxClauses); {
	case len(d.Ranks) == 0:
		v.Summary = "no rank has reported"
	case shown == 0:
		v.Summary = "no stall among " + plural(len(d.Ranks), "rank")
	default:
		v.Summary = "no stall is seen, but " + strings.Join(reasons[:shown], "; ")
		v.Evidence = reasons[shown:min(len(reasons), shown+maxEvidence)]
	}
	if d.Quiet {
		v.Advice = []string{adviceIdle}
		listStacks(v, d)
	}
	if d.Finished != nil {
		v.Evidence = append(v.Evidence, wordMismatch(d.Finished).before)
	}
}
