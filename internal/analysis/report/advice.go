package report

import (
	"cmp"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
)

var adviceByKind = map[diagnose.Kind]string{
	diagnose.Absent:       "In that rank's stack, look for a branch that skips the call, a data loader or a lock.",
	diagnose.DeviceStall:  "Rerun with --gpu-dump to have the kernel named, and check the host's kernel log for Xid errors.",
	diagnose.DeviceFault:  "Rerun under compute-sanitizer to find the kernel, and check the host's kernel log for Xid errors.",
	diagnose.DeadRank:     "Read the end of that rank's log, and check the host's kernel log for the out-of-memory killer.",
	diagnose.SilentRank:   "Check that the host is up and reaches the store, and that the process is not stopped (ps -o stat PID).",
	diagnose.ExitedRank:   "Read the end of that rank's log for why it ended early; uneven input is a common cause.",
	diagnose.ExtraCall:    "Make every rank issue the same calls before it exits: look for a call under a test of the rank, or uneven input.",
	diagnose.Capturing:    "Capture on all ranks of the group at the same step, or keep this operation out of the capture.",
	diagnose.Mismatch:     "Make the ranks agree: look for a branch on the rank or on data, and for shapes or types that depend on the input.",
	diagnose.Cycle:        "Issue operations in the same order on every rank, or put sends and receives that cross in one batch.",
	diagnose.PhaseOverrun: "Give the phase a larger budget, or see in the rank's stack why it is slow.",
	diagnose.Transport:    "Check the network and NVLink between these ranks, and rerun with NCCL_DEBUG=INFO.",
}

const (
	adviceIdle           = "In the ranks' stacks, look for a data loader, a checkpoint or a lock."
	adviceOwnKernel      = "If that kernel waits for other ranks, as an all-reduce of the program's own does, look at those that are not in it: --gpu-dump names each rank's."
	adviceOnHost         = "Compare the arguments that the ranks passed, and check the network between their hosts."
	adviceTeardown       = "NCCL's teardown waits for every CUDA graph that captured the communicator: destroy those graphs first (in PyTorch, graph.reset())."
	adviceEveryoneCalled = "Compare the arguments that the ranks passed, check the network between them, and rerun with NCCL_DEBUG=INFO."
)

var adviceByReason = map[diagnose.Reason]string{
	diagnose.MayBeDeadlock:       "Compare these ranks' stacks: if all wait for the GPU, change the order of their calls.",
	diagnose.CallTooManyOrTooFew: "Compare the last steps in these ranks' logs: look for a batch that was skipped after an error, uneven input, or a call under a test of the rank.",
	diagnose.OthersMayBeMissing:  "Look for ranks that logged no timeout. To have one named, run the job under 'collwatch run', or diagnose PyTorch's Flight Recorder dumps.",
	diagnose.KernelInReplay:      "Look in that kernel for a loop or a wait that depends on its input.",
	diagnose.OddKernel:           "Look in that kernel for a loop or a wait that depends on its input.",
	diagnose.CannotTellApart:     "Rerun with COLLWATCH_EXACT=1, which marks every collective in a graph, unless a dump of the GPUs at the exit names the rank.",
	diagnose.GotNCCLError:        "Such an error often echoes a peer's death: read the logs of the group's other ranks, then check the network.",
	diagnose.CreationsCross:      "Make communicators in an order that all ranks share, or make them inside one pair of group calls.",
	diagnose.BlockedOnHost:       "Compare the ranks' stacks: creating or destroying a communicator needs every member.",
	diagnose.NoProgress:          adviceIdle,
	diagnose.Unawaited:           adviceIdle,
	diagnose.StrayCall:           adviceByKind[diagnose.Mismatch],
	diagnose.Raised:              "Mend what raised that exception. Python prints it only once the teardown returns, which needs the other ranks.",
	diagnose.NeverIssued:         adviceByKind[diagnose.Absent],
	diagnose.OverBudget:          adviceByKind[diagnose.PhaseOverrun],
}

// advise returns "" where there is nothing to say.
func advise(f *diagnose.Finding) string {
	switch {
	case f.Reason == diagnose.MembersUnseen:
		return vocabularyOf(f.Operation.Member.Owner).adviceUnseen
	case f.Reason == diagnose.GPUStuck && len(f.Culprits) == 0:
		return adviceOwnKernel
	case f.Reason == diagnose.DoesNotFinish && f.Operation.Member.OnHost:
		return adviceOnHost
	}
	return cmp.Or(adviseServer(f), adviseOnActivity(activityOf(f)), adviceByReason[f.Reason], adviceByKind[f.Kind])
}
