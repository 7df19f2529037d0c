package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Alike sorts ranks by a key, with the largest set first.
func Alike(ranks []*Rank, keyOf func(*Rank) string) (sets [][]*Rank) {
	at := map[string]int{}
	for _, r := range ranks {
		key := keyOf(r)
		if _, known := at[key]; !known {
			at[key], sets = len(sets), append(sets, nil)
		}
		sets[at[key]] = append(sets[at[key]], r)
	}
	slices.SortStableFunc(sets, func(a, b []*Rank) int { return cmp.Compare(len(b), len(a)) })
	return sets
}

// oddStacks is for a verdict that names nobody else. It leaves out libraries' frames, which
// differ from moment to moment in a thread that spins.
func (j *job) oddStacks() (suspects []Blame) {
	if slices.ContainsFunc(j.processes, func(p *Process) bool { return len(p.Inspected().Stack) == 0 }) {
		return nil
	}
	sets := Alike(j.Ranks, func(r *Rank) string { return fmt.Sprint(r.Process.Inspection.Stack.Own()) })
	if odd := len(j.Ranks) - len(sets[0]); odd > MaxSuspects || 3*odd > len(j.Ranks) {
		return nil
	}
	for _, r := range slices.Concat(sets[1:]...) {
		suspects = append(suspects, Blame{Rank: r, Finding: &Finding{Rank: r, Reason: OddStack, Kind: Unknown}})
	}
	slices.SortStableFunc(suspects, compareRanks)
	return suspects
}

// CallSite is where a rank of the side issued its version, or nil.
func (v Version) CallSite() snapshot.Stack {
	for _, s := range v.Members[:min(len(v.Members), MaxSuspects)] {
		if stack := s.callSite(v); stack != nil {
			return stack
		}
	}
	return nil
}

// callSite goes by the kind and the size first, since a framework may number its calls otherwise. It gives up if that leaves a choice.
func (s *Member) callSite(v Version) snapshot.Stack {
	found := s.Owner.Process.Inspected()
	at := slices.IndexFunc(s.Owner.Waits, func(w Wait) bool {
		return w.Member == s && (w.Operation.Op.Seq == v.Op.Seq || v.Batch || v.Op.Kind.IsTransfer())
	})
	// The host is still inside such a call.
	if at >= 0 && len(found.Stack) > 0 {
		if work := s.Owner.Waits[at].Work; work.State == snapshot.Launching || work.State == snapshot.Blocked && len(s.Pending) <= 1 {
			return found.Stack
		}
	}
	calls := slices.DeleteFunc(slices.Concat(found.Calls, s.disputedCalls()), func(call snapshot.Call) bool { return call.OnHost != s.OnHost || !v.isCalledBy(call.Op) })
	if numbered := slices.IndexFunc(calls, func(call snapshot.Call) bool { return slices.Contains(call.Seqs, v.Op.Seq) }); numbered >= 0 && !v.Batch && !v.Op.Kind.IsTransfer() {
		return calls[numbered].Stack
	}
	unfinished := at >= 0 || v.Op.Kind.IsTransfer() || s.collectiveProgress(v.Op.Seq) != finished
	if first := slices.IndexFunc(calls, func(call snapshot.Call) bool { return call.Pending }); unfinished && first >= 0 {
		return calls[first].Stack
	}
	differs := func(call snapshot.Call) bool { return !slices.Equal(call.Stack.Own(), calls[0].Stack.Own()) }
	if len(calls) > 0 && !slices.ContainsFunc(calls, differs) {
		return calls[0].Stack
	}
	return nil
}

func (s *Member) disputedCalls() []snapshot.Call {
	if disputed := s.Owner.Process.Disputed; disputed != nil && disputed.Group == s.Name {
		return disputed.Calls
	}
	return nil
}

// PartingCalls has each side's version of the first call that differs by the framework's record, or is nil.
// It is for a difference that only the digests show.
func (d *Difference) PartingCalls() []snapshot.Call {
	numbered := make([]map[uint64]snapshot.Call, len(d.Sides))
	for i, side := range d.Sides {
		numbered[i] = map[uint64]snapshot.Call{}
		for _, s := range side.Members {
			for _, call := range s.disputedCalls() {
				for _, seq := range call.Seqs {
					numbered[i][seq] = call
				}
			}
		}
	}
	for seq := d.From; ; seq++ {
		var calls []snapshot.Call
		for _, side := range numbered {
			call, known := side[seq]
			if !known {
				return nil // this may have been the one
			}
			calls = append(calls, call)
		}
		if slices.ContainsFunc(calls, func(call snapshot.Call) bool { return difference(call.Op, calls[0].Op) != "" }) {
			return calls
		}
	}
}

func (v Version) isCalledBy(call snapshot.Op) bool {
	switch op := v.Op; {
	case v.Batch || op.Kind.IsTransfer():
		return call.Kind == snapshot.AllToAll || call.Kind == op.Kind && call.Kind.IsTransfer() || v.Batch && call.Kind.IsTransfer()
	case call.Kind == snapshot.Barrier && op.Kind == snapshot.AllReduce:
		return op.Count == 1
	default:
		return call.Kind == op.Kind && (call.Count == op.Count || call.Count == 0 || op.Count == 0)
	}
}
