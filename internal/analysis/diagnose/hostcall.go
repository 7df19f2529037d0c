package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// explainHostCall says who is in the call and who is not. Its members are not known, so those
// outside it are only mentioned.
func (j *job) explainHostCall(v *Verdict, name string) {
	if j.waitInCreations() {
		j.explainCreations(v)
		return
	}
	var inside, outside []*worker
	var held snapshot.HostCall
	for _, n := range j.workers {
		calls := n.process.HostCalls
		if at := slices.IndexFunc(calls, func(call snapshot.HostCall) bool { return call.Name == name }); at < 0 {
			outside = append(outside, n)
		} else if inside = append(inside, n); held.Graphs == nil {
			held = calls[at]
		}
	}
	v.Summary = fmt.Sprintf("host call %q does not return on %s", name, nameAll(inside))
	v.Advice = []string{adviceHostCall}
	everyone := len(outside) == 0 && j.missingRanks().Count == 0
	if everyone && len(inside) > 1 {
		v.Summary += ", although every rank has called it"
		v.Advice = []string{adviceEveryoneCalled}
	}
	if len(held.Graphs) > 0 {
		v.Summary += ": " + held.DescribeGraphs()
		v.Graph = cmp.Or(v.Graph, held.Graphs[0])
	}
	if len(held.Graphs) > 0 || everyone && held.IsTeardown() {
		v.Advice = []string{adviceTeardown}
	}
	if len(outside) > 0 {
		v.Summary += "; not in that call: " + nameAll(outside)
	}
}

// explainCreations has only suspects: some ranks may merely wait for those on the cycle.
func (j *job) explainCreations(v *Verdict) {
	v.Kind, v.Advice = Cycle, []string{adviceCreations}
	v.Summary = nameAll(j.workers) + " wait for each other: each is making a communicator whose other members are making another"
	for _, n := range j.workers[:min(len(j.workers), maxEvidence)] {
		s := n.members[slices.IndexFunc(n.members, (*member).isCreating)]
		v.Evidence = append(v.Evidence, fmt.Sprintf("%s is making %s, which has %d of its %d members", n.name(), s.group.title(), len(s.group.members), s.Size))
	}
	f := &cause{}
	for _, n := range j.workers {
		f.suspects = append(f.suspects, blame{worker: n, why: "may be on the cycle"})
	}
	v.Suspects = nil
	j.listSuspects(v, []*cause{f})
}
