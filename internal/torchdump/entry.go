package torchdump

import (
	"strconv"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
)

var collectiveKinds = map[string]snapshot.OpKind{
	"all_reduce":             snapshot.AllReduce,
	"all_gather":             snapshot.AllGather,
	"_all_gather_base":       snapshot.AllGather,
	"all_gather_single":      snapshot.AllGather,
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
	"all_gather_into_tensor": snapshot.AllGather,
}

// torchTypes maps NCCL's names for data types to PyTorch's.
var torchTypes = map[string]string{
	"int8": "Char", "uint8": "Byte", "int32": "Int", "int64": "Long",
	"float16": "Half", "float32": "Float", "float64": "Double", "bfloat16": "BFloat16",
}

// split divides a name such as "nccl:send 0->3".
func (e *rawEntry) split() (backend, operation, peers string) {
	backend, operation, found := strings.Cut(clip(e.Name), ":")
	if !found {
		backend, operation = "", backend
	}
	operation, peers, _ = strings.Cut(operation, " ")
	return backend, operation, peers
}

// closesBatch reports whether the entry is the one that stands for a whole coalesced batch.
func (e *rawEntry) closesBatch() bool {
	_, operation, _ := e.split()
	return operation == "coalesced" || operation == "ALLGATHER_coalesced" || operation == "REDUCE_SCATTER_coalesced"
}

// op leaves out what members may rightly disagree on, and Seq.
func (e *rawEntry) op() snapshot.Op {
	_, operation, peers := e.split()
	op := snapshot.Op{Kind: snapshot.Custom, Peer: snapshot.Unknown}
	if operation == "send" || operation == "recv" {
		op.Kind = snapshot.OpKind(operation)
		if peer, err := strconv.Atoi(peers[strings.LastIndexAny(peers, ">-")+1:]); err == nil {
			op.Peer = peer
		}
		op.Count = max(elements(e.InputSizes), elements(e.OutputSizes))
	} else if kind, known := collectiveKinds[operation]; known {
		op.Kind = kind
	}
	switch op.Kind {
	case snapshot.AllReduce, snapshot.Broadcast, snapshot.Reduce:
		op.Count = elements(e.InputSizes)
	case snapshot.AllGather:
		if len(e.OutputSizes) == 1 { // a list of outputs may be uneven
			op.Count = elements(e.InputSizes)
		}
	case snapshot.ReduceScatter:
		if len(e.InputSizes) == 1 {
			op.Count = elements(e.OutputSizes)
		}
	case snapshot.Gather, snapshot.Scatter, snapshot.Custom, snapshot.Barrier:
		return op
	default:
	}
	if len(e.InputTypes) > 0 {
		op.Type = clip(e.InputTypes[0])
	}
	return op
}

// elements is 0, for not stated, unless there is exactly one tensor.
func elements(shapes [][]number) uint64 {
	if len(shapes) != 1 {
		return 0
	}
	product := uint64(1)
	for _, dimension := range shapes[0] {
		product *= uint64(max(dimension, 0))
	}
	return product
}
