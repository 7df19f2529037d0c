package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxStacks bounds the different stacks of culprits or suspects, and maxDetailed those that carry their own.
const maxStacks, maxDetailed = 4, 64

// stackOf makes do with a recorded call, which is all that PyTorch's dumps have.
func stackOf(p *diagnose.Process) diagnose.SharedStack {
	found := p.Inspected()
	pending := slices.IndexFunc(found.Calls, func(call snapshot.Call) bool { return call.Pending })
	switch {
	case len(found.Stack) > 0:
		return diagnose.SharedStack{Frames: found.Stack}
	case pending >= 0:
		return diagnose.SharedStack{Of: "the unfinished call", Frames: found.Calls[pending].Stack}
	case len(found.Calls) > 0:
		return diagnose.SharedStack{Of: "the last call", Frames: found.Calls[len(found.Calls)-1].Stack}
	case found.NoStack != "":
		return diagnose.SharedStack{Missing: found.NoStack}
	case p.Fate() == diagnose.DeadRank || p.Fate() == diagnose.ExitedRank:
		return diagnose.SharedStack{Missing: "the process is gone"}
	case p.Fate() == diagnose.SilentRank:
		return diagnose.SharedStack{Missing: "the process does not answer"}
	}
	return diagnose.SharedStack{Missing: "none was recorded"}
}

func byStack(ranks []*diagnose.Rank) [][]*diagnose.Rank {
	return diagnose.Alike(ranks, func(r *diagnose.Rank) string {
		s := stackOf(r.Process)
		return fmt.Sprint(s.Of, s.Frames.Own(), s.Missing)
	})
}

func listStacks(v *diagnose.Verdict, d *diagnose.Diagnosis) {
	for i := maxDetailed; i < len(v.Culprits); i++ {
		v.Culprits[i].Stack, v.Culprits[i].Device = nil, nil
	}
	if d.Findings[0].Reason == diagnose.FinishedDifferently {
		return // the ranks have moved on
	}
	add := func(ranks []*diagnose.Rank, role diagnose.Role, withOthers bool) {
		main := stackOf(ranks[0].Process)
		main.Ranks, main.Role = setOf(ranks), role
		v.Stacks = append(v.Stacks, main)
		for _, other := range ranks[0].Process.Inspected().Others {
			if withOthers {
				v.Stacks = append(v.Stacks, diagnose.SharedStack{Ranks: setOf(ranks[:1]), Role: role, Of: other.Name, Frames: other.Stack})
			}
		}
	}
	role, named, suspects := diagnose.AtFault, blamed(d.Culprits), blamed(d.Suspects)
	if len(named) == 0 {
		role, named = diagnose.Suspected, suspects
	}
	for i, set := range byStack(named) {
		if i < maxStacks {
			add(set, role, true)
		}
	}
	waiting := slices.DeleteFunc(slices.Clone(d.Ranks), func(r *diagnose.Rank) bool {
		return !r.Stalled && !d.Quiet || r.Named != nil || slices.Contains(suspects, r) || r.Process.Schedules() || len(stackOf(r.Process).Frames) == 0
	})
	// Where nobody is named, no one stack stands for the rest.
	for i, set := range byStack(waiting) {
		if i == 0 || len(named) == 0 && i < maxStacks {
			add(set, diagnose.Waits, len(named) == 0 && i == 0)
		}
	}
}

func listKernels(v *diagnose.Verdict, ranks []*diagnose.Rank) {
	dumped := slices.DeleteFunc(slices.Clone(ranks), func(r *diagnose.Rank) bool { return r.Process.GPUDump == nil || r.Process.Schedules() })
	for _, set := range diagnose.Alike(dumped, func(r *diagnose.Rank) string { return fmt.Sprint(*r.Process.GPUDump) }) {
		if dump := set[0].Process.GPUDump; len(v.Kernels) < maxListed {
			v.Kernels = append(v.Kernels, diagnose.Running{Ranks: setOf(set), Names: dump.Kernels, Missing: dump.Error})
		}
	}
}

// findPartingFrames compares each side with the largest, and that with the next.
func findPartingFrames(sides []diagnose.Side) {
	for i := range sides {
		var other snapshot.Stack
		for k := range sides {
			if k != i && other == nil {
				other = sides[k].Stack
			}
		}
		sides[i].CalledAt = partingFrame(sides[i].Stack, other)
	}
}

// isOnEveryCallsWay is true of collwatch's wrappers, and of torch.distributed's own entry points.
func isOnEveryCallsWay(f snapshot.Frame) bool {
	return f.IsCollwatch() || strings.HasSuffix(f.File, "/torch/distributed/distributed_c10d.py") || strings.HasSuffix(f.File, "/torch/distributed/c10d_logger.py")
}

// partingFrame is the first frame that the other stack lacks, inside those that both have; or else the program's innermost.
func partingFrame(stack, other snapshot.Stack) *snapshot.Frame {
	cut := len(stack) >= snapshot.MaxFrames
	if stack = slices.DeleteFunc(slices.Clone(stack), isOnEveryCallsWay); len(stack) == 0 {
		return nil
	}
	// Deep stacks have lost outer frames, and not the same ones. So a function that both are in goes first.
	var parting *snapshot.Frame
	shared := false
	for i, f := range slices.Backward(stack) {
		inBoth := slices.ContainsFunc(other, func(o snapshot.Frame) bool { return o.File == f.File && o.Function == f.Function })
		switch {
		case slices.Contains(other, f):
			shared = true
		case inBoth && (parting == nil || cut):
			return &stack[i]
		case shared && parting == nil:
			parting = &stack[i]
		}
	}
	return cmp.Or(parting, &stack.Own()[0])
}
