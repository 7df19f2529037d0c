package diagnose

// gravity orders the kinds: the first one found gives the verdict its kind.
var gravity = []Kind{
	DeviceFault, DeadRank, SilentRank, ExitedRank, ExtraCall, Mismatch, Cycle,
	DeviceStall, Capturing, PhaseOverrun, Absent, Transport, Unknown, InPhase,
}

var advice = map[Kind]string{
	Absent:       "In that rank's stack, look for a branch that skips the call, a data loader or a lock.",
	DeviceStall:  "Rerun with --gpu-dump to have the kernel named, and check the host's kernel log for Xid errors.",
	DeviceFault:  "Rerun under compute-sanitizer to find the kernel, and check the host's kernel log for Xid errors.",
	DeadRank:     "Read the end of that rank's log, and check the host's kernel log for the out-of-memory killer.",
	SilentRank:   "Check that the host is up and reaches the store, and that the process is not stopped (ps -o stat PID).",
	ExitedRank:   "Read the end of that rank's log for why it ended early; uneven input is a common cause.",
	ExtraCall:    "Make every rank issue the same calls before it exits: look for a call under a test of the rank, or uneven input.",
	Capturing:    "Capture on all ranks of the group at the same step, or keep this operation out of the capture.",
	Mismatch:     "Make the ranks agree: look for a branch on the rank or on data, and for shapes or types that depend on the input.",
	Cycle:        "Issue operations in the same order on every rank, or put sends and receives that cross in one batch.",
	PhaseOverrun: "Give the phase a larger budget, or see in the rank's stack why it is slow.",
	Transport:    "Check the network and NVLink between these ranks, and rerun with NCCL_DEBUG=INFO.",
}

const (
	adviceExact          = "Rerun with COLLWATCH_EXACT=1, which marks every collective in a graph, or with --gpu-dump: either can name the rank."
	adviceKernel         = "Look in that kernel for a loop or a wait that depends on its input."
	adviceUnseen         = "Look at those ranks first. If they are running, check that they are watched and that their records reach the same place."
	adviceNCCLError      = "Such an error often echoes a peer's death: read the logs of the group's other ranks, then check the network."
	adviceUndecided      = "Compare these ranks' stacks: if all wait for the GPU, change the order of their calls."
	adviceEither         = "Compare the last steps in these ranks' logs: look for a batch that was skipped after an error, uneven input, or a call under a test of the rank."
	advicePartial        = "Look for ranks that logged no timeout. To have one named, run the job under 'collwatch run', or diagnose PyTorch's Flight Recorder dumps."
	adviceTeardown       = "NCCL's teardown waits for every CUDA graph that captured the communicator: destroy those graphs first (in PyTorch, graph.reset())."
	adviceEveryoneCalled = "Compare the arguments that the ranks passed, check the network between them, and rerun with NCCL_DEBUG=INFO."
	adviceOwnKernel      = "If that kernel waits for other ranks, as a custom all-reduce does, read the stacks of those that are not stuck."
	adviceIdle           = "In the ranks' stacks, look for a data loader, a checkpoint or a lock."
	adviceOnHost         = "Compare the arguments that the ranks passed, and check the network between their hosts."
	adviceCreations      = "Make communicators in an order that all ranks share, or make them inside one pair of group calls."
	adviceHostCall       = "Compare the ranks' stacks: creating or destroying a communicator needs every member."
)
