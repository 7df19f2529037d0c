package diagnose

import (
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Kind says what went wrong. The values are part of the JSON output.
type Kind string

// The kinds of verdict, and of culprit.
const (
	Healthy      Kind = "healthy"       // nothing is stalled
	Absent       Kind = "absent"        // a rank never issued the operation
	DeviceStall  Kind = "device_stall"  // it issued it, but its GPU is stuck in earlier work
	DeviceFault  Kind = "device_fault"  // CUDA reported an error on it
	DeadRank     Kind = "dead"          // its process is gone
	SilentRank   Kind = "silent"        // its process is stopped, or no longer reports
	ExitedRank   Kind = "exited"        // it exited, or left the group, before the operation
	ExtraCall    Kind = "extra_call"    // it issued the operation after all its peers had finished
	Capturing    Kind = "capturing"     // it records the operation that its peers run
	Mismatch     Kind = "mismatch"      // ranks disagree about the operation
	Cycle        Kind = "cycle"         // ranks wait for each other
	PhaseOverrun Kind = "phase_overrun" // a rank is in a declared phase, past its budget
	InPhase      Kind = "phase"         // a rank is in a declared phase, within its budget
	StepStall    Kind = "step_stall"    // a step of an inference engine does not return on it, or has raised
	Transport    Kind = "transport"     // every rank arrived and none finishes
	Unknown      Kind = "unknown"       // the evidence names nobody
)

// Verdict is the diagnosis of a job. Its JSON fields are only ever added.
type Verdict struct {
	// Kind is that of the gravest cause; each culprit has its own.
	Kind Kind `json:"kind"`
	// Summary is one sentence that starts with the ranks at fault, if any.
	Summary string `json:"summary"`
	// Job is the job's name, and Since is when the stall began, where those are known.
	Job   string    `json:"job,omitempty"`
	Since time.Time `json:"since,omitzero"`
	// Culprits is never nil, and is ordered by rank.
	Culprits []Culprit `json:"culprits"`
	// Suspects are listed where there is no culprit, the likeliest first. They may be innocent.
	Suspects []Culprit `json:"suspects,omitempty"`

	// Group, Operation, Graph and Replay say where the gravest cause is.
	Group     string `json:"group,omitempty"`
	Operation string `json:"operation,omitempty"`
	Graph     string `json:"graph,omitempty"`
	Replay    uint64 `json:"replay,omitempty"`
	// Sides are the versions of the operation in a mismatch, or the calls in a cycle, the commonest first.
	Sides []Side `json:"sides,omitempty"`
	// Links are the paths between hosts on which data is stuck.
	Links []Link `json:"links,omitempty"`

	// Waiting are the ranks that are stalled through no fault of their own.
	Waiting RankSet `json:"waiting"`
	// Unseen are ranks that may be waited for, and of which nothing is known.
	Unseen   RankSet  `json:"unseen"`
	Evidence []string `json:"evidence"`
	Advice   []string `json:"advice"`

	// Stacks has those of the culprits or suspects, and then the commonest of the waiting ranks.
	Stacks []SharedStack `json:"stacks,omitempty"`
	// Kernels says what ran on the GPUs, if they were dumped.
	Kernels []Running `json:"kernels,omitempty"`
	// Remedy is nil unless something is stalled.
	Remedy *Remedy `json:"remedy,omitempty"`

	// Proven says that the stall cannot clear, so acting need not wait for the timeout.
	Proven bool `json:"proven"`
	// HoldMs is set with InPhase: how long until the first of the budgets runs out.
	HoldMs int64 `json:"hold_ms,omitempty"`

	// Stalled are the Process.IDs of everything that waits, culprits in a cycle or a
	// mismatch included. It is not in the JSON, which stays small at any job size.
	Stalled []string `json:"-"`
	// Doomed is the part of Stalled that Proven is about.
	Doomed []string `json:"-"`
	// Held is the part of Stalled that waits only for phases within their budgets. It can
	// be set while another part of the job is stalled for a worse reason.
	Held []string `json:"-"`
	// Budgets are those phases, the longest first.
	Budgets []Budget `json:"-"`
	// Expecting are the Process.IDs whose wait for a request is no idleness, whatever the Kind.
	Expecting []string `json:"-"`
	// NeedsDumps says that there is no culprit, and that dumps of the GPUs could name one.
	NeedsDumps bool `json:"-"`
}

// Budget is what is left of a process's phase.
type Budget struct {
	Process string
	LeftMs  int64
}

// Culprit is a rank at fault, or a suspect. What is not known is null or empty.
type Culprit struct {
	Rank    *int   `json:"rank"`
	Host    string `json:"host,omitempty"`
	PID     int    `json:"pid,omitempty"`
	GPU     *int   `json:"gpu"`
	Process string `json:"process,omitempty"`

	Kind Kind   `json:"kind"`
	Why  string `json:"why"`
	// Group and Operation are what it holds up, and GroupRank its rank in that group.
	Group     string `json:"group,omitempty"`
	GroupRank *int   `json:"group_rank,omitempty"`
	Operation string `json:"operation,omitempty"`
	Phase     string `json:"phase,omitempty"`
	LastWork  string `json:"last_work,omitempty"`

	// Activity is set for a rank that is late on its host.
	Activity *Activity `json:"activity,omitempty"`
	// Stack is its main thread's.
	Stack  snapshot.Stack `json:"stack,omitempty"`
	Device *snapshot.GPU  `json:"device,omitempty"`
}

// SharedStack is one stack, and the ranks that have it.
type SharedStack struct {
	Ranks RankSet `json:"ranks"`
	Role  Role    `json:"role"`
	// Of is empty for the main thread as it is now. Otherwise it names a thread or a child of the first rank, or a call.
	Of     string         `json:"of,omitempty"`
	Frames snapshot.Stack `json:"frames,omitempty"`
	// Missing says why there are no frames.
	Missing string `json:"missing,omitempty"`
}

// Running is the kernels on some ranks' GPUs.
type Running struct {
	Ranks RankSet  `json:"ranks"`
	Names []string `json:"names,omitempty"`
	// Missing says why they are not known.
	Missing string `json:"missing,omitempty"`
}

// Remedy is what a scheduler should do next.
type Remedy struct {
	Action string `json:"action"`
	// Hosts and GPUs go with Exclude.
	Hosts []string    `json:"hosts,omitempty"`
	GPUs  []BrokenGPU `json:"gpus,omitempty"`
}

// BrokenGPU is one to take out of service.
type BrokenGPU struct {
	Host string `json:"host"`
	snapshot.GPU
}

// The actions of a Remedy.
const (
	Retry   = "retry"   // the fault may not come again
	Exclude = "exclude" // run again, without some hardware
	Stop    = "stop"    // the program must be mended first
)

// Side is one version of an operation, and the ranks that issued it.
type Side struct {
	Operation string  `json:"operation"`
	Ranks     RankSet `json:"ranks"`
	// Stack is where one of them issued it, if that is known.
	Stack snapshot.Stack `json:"stack,omitempty"`
	// CalledAt is the frame of Stack at which it parts from the other sides'.
	CalledAt *snapshot.Frame `json:"called_at,omitempty"`
}

// Role is a rank's part in the verdict.
type Role string

// The roles.
const (
	AtFault   Role = "culprit"
	Suspected Role = "suspect"
	Waits     Role = "waiting"
	Bystander Role = "other"
)

// Activity tells a rank that is busy from one that is blocked.
type Activity struct {
	Doing snapshot.Doing `json:"doing"`
	// ChildrenDoing is idle only if all of its Children are.
	Children      int            `json:"children,omitempty"`
	ChildrenDoing snapshot.Doing `json:"children_doing,omitempty"`
	// File is one that it or a child has open, and has lately written to.
	File string `json:"file,omitempty"`
}
