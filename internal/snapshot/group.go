package snapshot

// Group is one member's position in a group. A process that holds several ranks
// has one Group for each, with the same ID.
type Group struct {
	// ID is the same on every member, and differs between the job's groups.
	ID   string `json:"id"`
	Name string `json:"name"`
	Size int    `json:"size"`
	// Rank is the member's rank in the group.
	Rank int `json:"rank"`
	// GlobalRank and Device may be Unknown.
	GlobalRank int `json:"global_rank"`
	Device     int `json:"device"`
	// Members are the global ranks in group order. Empty for a communicator that NCCL's calls
	// revealed, whose members are known only through their own snapshots.
	Members Ranks `json:"members,omitempty"`
	// TimeoutMs is 0 when the timeout is off: waiting in this group is then no stall.
	TimeoutMs int64 `json:"timeout_ms"`

	// JoinedAt is when the member registered, in Unix milliseconds. Release 1.0 leaves it 0.
	JoinedAt int64 `json:"joined_at,omitempty"`
	// Left says that the member has unregistered; its counts are final.
	Left bool `json:"left,omitempty"`
	// Unwatched says why some work went uncounted. The counts are then lower bounds.
	Unwatched string `json:"unwatched,omitempty"`
	// Ceded says that some of its calls were watched through the API instead, in another group.
	Ceded bool `json:"ceded,omitempty"`
	// OnHost says that its operations run on the host, as gloo's do. They count as finished once issued.
	OnHost bool `json:"on_host,omitempty"`
	// Captured says that the member's latest call went into a graph which has not run.
	Captured bool `json:"captured,omitempty"`
	// Recorded counts the operations that have gone into graphs. Release 1.1 leaves it 0.
	Recorded uint64 `json:"recorded,omitempty"`

	// Finished counts collectives, eager and replayed. Issued adds those pending, the
	// rest of a replay in flight included. Replays that have not begun are left out.
	Finished uint64 `json:"finished"`
	Issued   uint64 `json:"issued"`
	Links    []Link `json:"links,omitempty"`
	// Digest is nil if the member is alone, or has not stated some collective's arguments.
	Digest *Digest `json:"digest,omitempty"`
	Waits  *Waits  `json:"waits,omitempty"`
	// Pending is the start of the unfinished work, in the order that it will run.
	Pending []Work `json:"pending,omitempty"`
	// Meetings are the member's last, oldest first. One that made the group is listed only while it is open.
	Meetings []Meeting `json:"meetings,omitempty"`
}

// Meeting is a call that blocks on the host until other members have made it too.
type Meeting struct {
	// Seq is 0 for the call that makes the group, and counts from 1 those that make others out of it.
	Seq  uint64 `json:"seq"`
	Name string `json:"name"`
	// Members are the global ranks that it was given. If there are any, it waits only for those.
	Members Ranks `json:"members,omitempty"`
	Open    bool  `json:"open,omitempty"`
	AgeMs   int64 `json:"age_ms,omitempty"`
}

// FinishedTransfers counts the finished sends and receives, with all peers.
func (g *Group) FinishedTransfers() (finished uint64) {
	for _, link := range g.Links {
		finished += link.SendsFinished + link.RecvsFinished
	}
	return finished
}

// Link counts the sends to and the receives from one peer, as Group counts collectives.
type Link struct {
	Peer          int    `json:"peer"`
	SendsFinished uint64 `json:"sends_finished,omitempty"`
	SendsIssued   uint64 `json:"sends_issued,omitempty"`
	RecvsFinished uint64 `json:"recvs_finished,omitempty"`
	RecvsIssued   uint64 `json:"recvs_issued,omitempty"`
}

// WorkState says how far unfinished work has come.
type WorkState string

// The states of unfinished work.
const (
	// Launching: the host is inside the call, connecting to peers or held by a full queue.
	Launching WorkState = "launching"
	// Queued: launched, but the GPU is still busy with something before it.
	Queued WorkState = "queued"
	// Started: the GPU has reached it. Its Ops run together, and some may be done.
	Started WorkState = "started"
	// Reached: in a replay with exact marks, the GPU has reached it and not the group's
	// next launch. It is running, or it is done and other kernels are.
	Reached WorkState = "reached"
	// Replaying: in a replay with default marks, the GPU has reached the first of Ops and
	// not finished the last. It may be in any of them, or in a kernel between two.
	Replaying WorkState = "replaying"
	// Blocked: it runs on the host, where a thread waits for it.
	Blocked WorkState = "blocked"
)

// Work is one launch, or a stretch of a replay.
type Work struct {
	State WorkState `json:"state"`
	Ops   []Op      `json:"ops"`
	// OpsOmitted counts operations cut from the end of Ops.
	OpsOmitted int `json:"ops_omitted,omitempty"`
	// AgeMs is the time without progress; 0 for work that waits its turn.
	AgeMs int64 `json:"age_ms,omitempty"`
	// Order grows with the time of issue, across the process's groups. It is 0 where not known.
	Order uint64 `json:"order,omitempty"`
	// Request says that it is a server's wait for a request: no stall while its sender is idle.
	Request bool `json:"request,omitempty"`
	// Background says that the process has issued and finished other work meanwhile, so only a side thread waits for it.
	Background bool `json:"background,omitempty"`
	// Graph and Replay are set inside a replay.
	Graph  string `json:"graph,omitempty"`
	Replay uint64 `json:"replay,omitempty"`
}

// Op is one operation.
type Op struct {
	Kind OpKind `json:"kind"`
	// Seq counts from 1, in the order of issue: the group's collectives, or the sends or receives with Peer.
	// It is 0 for a send or receive whose peer is Unknown.
	Seq uint64 `json:"seq"`
	// Count and Type are zero when not stated.
	Count uint64 `json:"count,omitempty"`
	Type  string `json:"type,omitempty"`
	// Peer is the root or the peer, as a rank in the group; else Unknown.
	Peer int `json:"peer"`
}

var typeSizes = map[string]uint64{
	"int8": 1, "uint8": 1, "float8_e4m3": 1, "float8_e5m2": 1, "float16": 2, "bfloat16": 2,
	"int32": 4, "uint32": 4, "float32": 4, "int64": 8, "uint64": 8, "float64": 8,
}

// Bytes is 0 unless both Count and Type are known.
func (op Op) Bytes() uint64 { return op.Count * typeSizes[op.Type] }

// OpKind names an operation.
type OpKind string

// The operations.
const (
	Custom        OpKind = "custom"
	AllReduce     OpKind = "all_reduce"
	AllGather     OpKind = "all_gather"
	ReduceScatter OpKind = "reduce_scatter"
	Broadcast     OpKind = "broadcast"
	Reduce        OpKind = "reduce"
	AllToAll      OpKind = "all_to_all"
	Gather        OpKind = "gather"
	Scatter       OpKind = "scatter"
	Barrier       OpKind = "barrier"
	Send          OpKind = "send"
	Recv          OpKind = "recv"
)

// IsTransfer reports whether the operation involves one peer instead of the whole group.
func (k OpKind) IsTransfer() bool { return k == Send || k == Recv }

// Opposite is the kind of a transfer's other half.
func (k OpKind) Opposite() OpKind {
	if k == Send {
		return Recv
	}
	return Send
}

// Receives reports whether the operation only takes data from its peer or root.
func (k OpKind) Receives() bool { return k == Recv || k == Broadcast || k == Scatter }

// Reduces reports whether the operation does arithmetic, for which the type matters.
func (k OpKind) Reduces() bool { return k == AllReduce || k == ReduceScatter || k == Reduce }

// HasRoot reports whether the operation is a collective with a root.
func (k OpKind) HasRoot() bool {
	return k == Broadcast || k == Reduce || k == Gather || k == Scatter
}
