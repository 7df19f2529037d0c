// Package snapshot describes what one process knows about its groups at one moment.
// It is the stored format: fields are only ever added.
package snapshot

// Version is the format version that this build writes.
const Version = 1

// Unknown stands for a rank, peer or device that is not known.
const Unknown = -1

// State is where a process is in its life.
type State string

// The states of a process.
const (
	Running State = "running"
	Exited  State = "exited" // it called exit, or shut collwatch down
	Ended   State = "ended"  // collwatch is ending it
	Off     State = "off"    // a fault in collwatch turned watching off; the host runs on
)

// Snapshot is one process's view. Ages leave out time that the process spent stopped.
type Snapshot struct {
	Version int     `json:"version"`
	Job     string  `json:"job"`
	Attempt string  `json:"attempt,omitempty"`
	Process Process `json:"process"`
	// Addresses are the host's. Peers need them to name a host that can no longer report.
	Addresses []string `json:"addresses,omitempty"`

	// Serial grows with each publication, so liveness needs no common clock.
	Serial uint64 `json:"serial"`
	// TakenAt is in Unix milliseconds, on the process's own clock.
	TakenAt int64 `json:"taken_at"`
	// UptimeMs is the same moment in the time since the host booted, which nobody sets. It may be 0.
	UptimeMs int64 `json:"uptime_ms,omitempty"`
	// IntervalMs is the longest that a live process waits before it publishes again.
	IntervalMs int64 `json:"interval_ms"`

	State State `json:"state"`
	// ExitCode is set with Exited when the process called exit.
	ExitCode *int `json:"exit_code,omitempty"`
	// OffReason says why the state is Off.
	OffReason string `json:"off_reason,omitempty"`

	Stall        *Stall     `json:"stall,omitempty"`
	Phase        *Phase     `json:"phase,omitempty"`
	OpenCaptures int        `json:"open_captures,omitempty"`
	Faults       []Fault    `json:"faults,omitempty"`
	HostCalls    []HostCall `json:"host_calls,omitempty"`
	// GPUWait is the oldest driver call in which a thread waits for the GPU.
	GPUWait *HostCall `json:"gpu_wait,omitempty"`
	// SeesGPUWaits says that without a GPUWait, no thread is in one.
	SeesGPUWaits bool `json:"sees_gpu_waits,omitempty"`
	// Replays are the whole graphs in flight, of those whose capture a hook saw or whose launch the preload did.
	Replays []Replay `json:"replays,omitempty"`
	Groups  []Group  `json:"groups,omitempty"`
	// Recent is the last eager work to finish, oldest first.
	Recent []Entry `json:"recent,omitempty"`
	// IssueOrder says that Recent is numbered in the order of issue. Without it, see Upgrade.
	IssueOrder bool `json:"issue_order,omitempty"`

	// SinceProgressMs is the time since the process last finished watched work.
	SinceProgressMs int64 `json:"since_progress_ms,omitempty"`
	// Quiet says that this is past warn, and five times the process's longest earlier pause.
	Quiet bool `json:"quiet,omitempty"`
	// Idleness is set while a progress timeout applies.
	Idleness *Idleness `json:"idleness,omitempty"`
	// Latecomers are ranks on this host that have yet to start their watchdog. They are looked
	// for only while the process waits in a Meeting.
	Latecomers []Process `json:"latecomers,omitempty"`
	// JobStore is set while the process is in its job's own store, or has lost it.
	JobStore *JobStore `json:"job_store,omitempty"`

	// Server is set in a process of an inference engine.
	Server *Server `json:"server,omitempty"`

	// Disputed is set for good in one process of each side, once calls have finished although they differ.
	Disputed *Disputed `json:"disputed,omitempty"`

	Timing *Timing `json:"timing,omitempty"`
	// Stragglers are the process's own ranks that the last review has named.
	Stragglers []Straggler `json:"stragglers,omitempty"`

	Inspection *Inspection `json:"inspection,omitempty"`
	// Activity is looked at only in a blocked process that may be ended early.
	Activity *Activity `json:"activity,omitempty"`
	GPUDump  *GPUDump  `json:"gpu_dump,omitempty"`
}

// JobStore is a PyTorch TCPStore, which runs on one of the job's hosts.
type JobStore struct {
	URL  string `json:"url"`
	Host string `json:"host"`
	Lost bool   `json:"lost,omitempty"`
}

// Idleness is the time in which no rank is known to have made progress, and its limit.
type Idleness struct {
	AgeMs     int64 `json:"age_ms"`
	TimeoutMs int64 `json:"timeout_ms"`
}

// Mute is for a reader that knows why the process cannot report. What the snapshot says may be
// long out of date, and the silence is no sign of failure.
func (s *Snapshot) Mute(reason string) { s.State, s.OffReason, s.Stall = Off, reason, nil }

// Process identifies the writer of a snapshot.
type Process struct {
	// ID is random, and new with each initialisation.
	ID   string `json:"id"`
	Host string `json:"host"`
	PID  int    `json:"pid"`
	// Rank and WorldSize come from the launcher or the settings; Unknown and 0 without.
	Rank      int `json:"rank"`
	WorldSize int `json:"world_size,omitempty"`
	// StartedAt is in Unix milliseconds.
	StartedAt int64 `json:"started_at"`
	// PIDSpace is equal for processes that see each other's pids, and StartTicks tells
	// this process from a later one with its pid.
	PIDSpace   string `json:"pid_space,omitempty"`
	StartTicks uint64 `json:"start_ticks,omitempty"`
}

// Stall is the process's worst work past its warn threshold.
type Stall struct {
	// Group is a Group.ID, or empty for a whole graph or a host call of no group.
	Group    string `json:"group,omitempty"`
	Message  string `json:"message"`
	AgeMs    int64  `json:"age_ms"`
	TimedOut bool   `json:"timed_out,omitempty"`
	// OwnTimeoutMs is the time after which the program itself gives this wait up, if that is known.
	OwnTimeoutMs int64 `json:"own_timeout_ms,omitempty"`
}

// NoLimitMs is the budget of a phase that has none: ten years.
const NoLimitMs = 10 * 365 * 24 * 3600 * 1000

// Phase is the declared phase with the most budget left.
type Phase struct {
	Name      string `json:"name"`
	BudgetMs  int64  `json:"budget_ms"`
	ElapsedMs int64  `json:"elapsed_ms"`
}

// FaultKind says who reported a fault.
type FaultKind string

// The kinds of fault.
const (
	DeviceFault FaultKind = "device"
	// NCCLError is an asynchronous error, which is often only the echo of a peer's death.
	NCCLError FaultKind = "nccl"
)

// Fault is an error from CUDA or NCCL.
type Fault struct {
	Kind    FaultKind `json:"kind"`
	Device  int       `json:"device"`
	Group   string    `json:"group,omitempty"`
	Message string    `json:"message"`
	// AgeMs is the time since it was seen.
	AgeMs int64 `json:"age_ms,omitempty"`
}

// Replay is a graph launch that has not ended.
type Replay struct {
	Graph string `json:"graph"`
	// Number counts the graph's replays from 1.
	Number uint64 `json:"number"`
	Device int    `json:"device"`
	AgeMs  int64  `json:"age_ms"`
	// Queued says that the GPU is still busy with something before it.
	Queued bool `json:"queued,omitempty"`
}

// Entry is one finished operation.
type Entry struct {
	Group string `json:"group"`
	// Op.Seq is 0 where it is in doubt, as among replays.
	Op Op `json:"op"`
	// FinishedAt is when it was seen to have finished, in Unix milliseconds.
	FinishedAt int64 `json:"finished_at"`
	// Order is as in Work.
	Order uint64 `json:"order,omitempty"`
}
