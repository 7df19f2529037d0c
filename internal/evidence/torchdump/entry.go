package torchdump

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// The states of an entry. With timing off, running work is still Scheduled.
const (
	Scheduled = "scheduled"
	Started   = "started"
	Completed = "completed"
)

// Entry is one call, or the close of a coalesced batch.
type Entry struct {
	RecordID Number `json:"record_id"`
	// LocalID counts the groups of this process only, so it differs between ranks.
	LocalID Number `json:"pg_id"`
	// Group is the name and the description.
	Group         [2]Name `json:"process_group"`
	CollectiveSeq Number  `json:"collective_seq_id"`
	TransferSeq   Number  `json:"p2p_seq_id"`
	// OldSeq is the one counter of PyTorch 2.3 and before.
	OldSeq     Number  `json:"seq_id"`
	Name       Name    `json:"profiling_name"`
	CreatedNs  Number  `json:"time_created_ns"`
	Inputs     Tensors `json:"input_sizes"`
	Outputs    Tensors `json:"output_sizes"`
	InputTypes [1]Name `json:"input_dtypes"`
	State      Name    `json:"state"`
	// Retired says that PyTorch has stopped following it, for whatever reason.
	Retired   bool   `json:"retired"`
	TimeoutMs Number `json:"timeout_ms"`
	// Stack is only in pickles, and is read only for the entries that RecentCalls may use.
	Stack snapshot.Stack `json:"-"`
}

// Tensors sums up a list of shapes.
type Tensors struct {
	// Single says that there is exactly one tensor, and Elements is then its size.
	Single   bool
	Elements uint64
}

var collectiveKinds = map[string]snapshot.OpKind{
	"all_reduce":             snapshot.AllReduce,
	"all_gather":             snapshot.AllGather,
	"_all_gather_base":       snapshot.AllGather,
	"all_gather_single":      snapshot.AllGather,
	"all_gather_into_tensor": snapshot.AllGather,
	"reduce_scatter":         snapshot.ReduceScatter,
	"_reduce_scatter_base":   snapshot.ReduceScatter,
	"reduce_scatter_single":  snapshot.ReduceScatter,
	"broadcast":              snapshot.Broadcast,
	"_broadcast_oop":         snapshot.Broadcast,
	"reduce":                 snapshot.Reduce,
	"_reduce_oop":            snapshot.Reduce,
	"all_to_all":             snapshot.AllToAll,
	"all_to_all_single":      snapshot.AllToAll,
	"all_to_all_v_single":    snapshot.AllToAll,
	"gather":                 snapshot.Gather,
	"scatter":                snapshot.Scatter,
	"barrier":                snapshot.Barrier,
	"all_reduce_barrier":     snapshot.Barrier,
}

// Types maps PyTorch's names for data types to NCCL's.
var Types = map[string]string{
	"Char": "int8", "Byte": "uint8", "Int": "int32", "Long": "int64",
	"Half": "float16", "Float": "float32", "Double": "float64", "BFloat16": "bfloat16",
}

// Call is what an entry's name and arguments say.
type Call struct {
	Backend string
	// Op leaves out Seq, and what members may rightly disagree on.
	Op snapshot.Op
	// ClosesBatch marks the entry that stands for a whole coalesced batch.
	ClosesBatch bool
}

// Call reads a name such as "nccl:all_reduce" or "nccl:send 0->3".
func (e *Entry) Call() Call {
	backend, operation, found := strings.Cut(string(e.Name), ":")
	if !found {
		backend, operation = "", backend
	}
	operation, peers, _ := strings.Cut(operation, " ")
	closes := operation == "coalesced" || operation == "ALLGATHER_coalesced" || operation == "REDUCE_SCATTER_coalesced"
	return Call{backend, e.op(operation, peers), closes}
}

func (e *Entry) op(operation, peers string) snapshot.Op {
	op := snapshot.Op{Kind: cmp.Or(collectiveKinds[operation], snapshot.Custom), Peer: snapshot.Unknown}
	switch {
	case operation == "send" || operation == "recv":
		op.Kind, op.Count = snapshot.OpKind(operation), max(e.Inputs.Elements, e.Outputs.Elements)
		if peer, err := strconv.Atoi(peers[strings.LastIndexAny(peers, ">-")+1:]); err == nil {
			op.Peer = peer
		}
	case op.Kind == snapshot.AllReduce || op.Kind == snapshot.Broadcast || op.Kind == snapshot.Reduce:
		op.Count = e.Inputs.Elements
	case op.Kind == snapshot.AllGather && e.Outputs.Single: // a list of outputs may be uneven
		op.Count = e.Inputs.Elements
	case op.Kind == snapshot.ReduceScatter && e.Inputs.Single:
		op.Count = e.Outputs.Elements
	case op.Kind == snapshot.Gather || op.Kind == snapshot.Scatter || op.Kind == snapshot.Barrier || op.Kind == snapshot.Custom:
		return op
	}
	op.Type = cmp.Or(Types[string(e.InputTypes[0])], string(e.InputTypes[0]))
	return op
}
