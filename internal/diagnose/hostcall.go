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
