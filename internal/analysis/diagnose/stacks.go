package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxStacks bounds the different stacks of culprits or suspects, and maxDetailed those that carry their own.
const maxStacks, maxDetailed = 4, 64

func (p *process) inspection() *snapshot.Inspection {
	if p.Inspection == nil {
		return &snapshot.Inspection{}
	}
	return p.Inspection
}

// stack makes do with a recorded call, which is all that PyTorch's dumps have.
func (p *process) stack() SharedStack {
	found := p.inspection()
	pending := slices.IndexFunc(found.Calls, func(call snapshot.Call) bool { return call.Pending })
	switch {
	case len(found.Stack) > 0:
		return SharedStack{Frames: found.Stack}
	case pending >= 0:
		return SharedStack{Of: "the unfinished call", Frames: found.Calls[pending].Stack}
	case len(found.Calls) > 0:
		return SharedStack{Of: "the last call", Frames: found.Calls[len(found.Calls)-1].Stack}
	case found.NoStack != "":
		return SharedStack{Missing: found.NoStack}
	case p.fate() == DeadRank || p.fate() == ExitedRank:
		return SharedStack{Missing: "the process is gone"}
	case p.fate() == SilentRank:
		return SharedStack{Missing: "the process does not answer"}
	}
	return SharedStack{Missing: "none was recorded"}
}

// alike is the ranks that have something in common.
type alike struct {
	key     string
	workers []*worker
}

// sortAlike has the largest set first.
func sortAlike(workers []*worker, keyOf func(*worker) string) (sets []alike) {
	at := map[string]int{}
	for _, n := range workers {
		key := keyOf(n)
		if _, known := at[key]; !known {
			at[key], sets = len(sets), append(sets, alike{key: key})
		}
		sets[at[key]].workers = append(sets[at[key]].workers, n)
	}
	slices.SortStableFunc(sets, func(a, b alike) int { return cmp.Compare(len(b.workers), len(a.workers)) })
	return sets
}

// stackKey leaves out libraries' frames, which differ from moment to moment in a thread that spins.
func stackKey(n *worker) string {
	s := n.process.stack()
	return fmt.Sprint(s.Of, s.Frames.Own(), s.Missing)
}

// suspectOddStacks is for a verdict that names nobody.
func (j *job) suspectOddStacks(v *Verdict) {
	if v.Kind != Unknown || len(v.Culprits)+len(v.Suspects)+v.Unseen.Count > 0 ||
		slices.ContainsFunc(j.processes, func(p *process) bool { return len(p.inspection().Stack) == 0 }) {
		return
	}
	sets := sortAlike(j.workers, stackKey)
	if odd := len(j.workers) - len(sets[0].workers); odd > maxSuspects || 3*odd > len(j.workers) {
		return
	}
	for _, set := range sets[1:] {
		for _, n := range set.workers {
			v.Suspects = append(v.Suspects, blame{worker: n, why: "has a stack unlike the others'"}.culprit(Unknown))
		}
	}
	slices.SortStableFunc(v.Suspects, byRank)
}

func (j *job) listStacks(v *Verdict) {
	for i := maxDetailed; i < len(v.Culprits); i++ {
		v.Culprits[i].Stack, v.Culprits[i].Device = nil, nil
	}
	role := AtFault
	if len(v.Culprits) == 0 {
		role = Suspected
	}
	var named, waiting []*worker
	for _, n := range j.workers {
		isSuspect := func(c Culprit) bool { return c.Process == n.process.Process.ID && rankOr(c.Rank) == n.rank }
		if n.blamedBy != nil || slices.ContainsFunc(v.Suspects, isSuspect) {
			named = append(named, n)
		} else if n.stalled && len(n.process.stack().Frames) > 0 {
			waiting = append(waiting, n)
		}
	}
	for i, set := range sortAlike(named, stackKey) {
		if i < maxStacks {
			v.addStacks(set.workers, role, true)
		}
	}
	if sets := sortAlike(waiting, stackKey); len(sets) > 0 {
		v.addStacks(sets[0].workers, Waits, len(named) == 0)
	}
}

func (v *Verdict) addStacks(workers []*worker, role Role, withOthers bool) {
	main := workers[0].process.stack()
	main.Ranks, main.Role = setOf(workers), role
	v.Stacks = append(v.Stacks, main)
	for _, other := range workers[0].process.inspection().Others {
		if withOthers {
			v.Stacks = append(v.Stacks, SharedStack{Ranks: setOf(workers[:1]), Role: role, Of: other.Name, Frames: other.Stack})
		}
	}
}

// callSite is where a rank of the side issued its version. Calls are not numbered as NCCL's
// operations are, so it goes by the kind and the size, and gives up if that leaves a choice.
func (s side) callSite() snapshot.Stack {
	for _, member := range s.members[:min(len(s.members), maxSuspects)] {
		found := member.worker.process.inspection()
		if member.worker.inLaunch() && len(found.Stack) > 0 && member.collectiveProgress(s.op.Seq) == launching {
			return found.Stack
		}
		unfinished := s.op.Kind.IsTransfer() || member.collectiveProgress(s.op.Seq) != finished
		calls := slices.DeleteFunc(slices.Clone(found.Calls), func(call snapshot.Call) bool { return !isCallOf(call.Op, s.op) })
		if at := slices.IndexFunc(calls, func(call snapshot.Call) bool { return call.Pending }); unfinished && at >= 0 {
			return calls[at].Stack
		}
		differs := func(call snapshot.Call) bool { return !slices.Equal(call.Stack.Own(), calls[0].Stack.Own()) }
		if len(calls) > 0 && !slices.ContainsFunc(calls, differs) {
			return calls[0].Stack
		}
	}
	return nil
}

func isCallOf(call, op snapshot.Op) bool {
	switch {
	case call.Kind == snapshot.Barrier && op.Kind == snapshot.AllReduce:
		return op.Count == 1
	case call.Kind == snapshot.AllToAll && op.Kind.IsTransfer():
		return true
	}
	return call.Kind == op.Kind && (call.Count == op.Count || call.Count == 0 || op.Count == 0)
}
