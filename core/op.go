package core

import "github.com/collwatch/collwatch/internal/snapshot"

// OpKind is a collwatchOpKind.
type OpKind uint8

// The kinds that core tells apart. The numbers are those of the C ABI.
const (
	AllReduce OpKind = 1
	Broadcast OpKind = 4
	Send      OpKind = 10
	Recv      OpKind = 11
)

var opKinds = [...]snapshot.OpKind{
	snapshot.Custom, snapshot.AllReduce, snapshot.AllGather, snapshot.ReduceScatter,
	snapshot.Broadcast, snapshot.Reduce, snapshot.AllToAll, snapshot.Gather, snapshot.Scatter,
	snapshot.Barrier, snapshot.Send, snapshot.Recv,
}

// typeNames is indexed by ncclDataType_t plus one.
var typeNames = [...]string{
	"", "int8", "uint8", "int32", "uint32", "int64", "uint64",
	"float16", "float32", "float64", "bfloat16", "float8_e4m3", "float8_e5m2",
}

// Op is one collective, send or receive.
type Op struct {
	Count uint64
	// Peer is the root or the peer. A peer may be Unknown.
	Peer int32
	Kind OpKind
	Type uint8
}

func (op Op) isTransfer() bool { return op.Kind == Send || op.Kind == Recv }

func (op Op) view(seq uint64) snapshot.Op {
	view := snapshot.Op{Kind: opKinds[op.Kind], Seq: seq, Count: op.Count, Peer: snapshot.Unknown}
	if int(op.Type) < len(typeNames) {
		view.Type = typeNames[op.Type]
	}
	if op.isTransfer() || view.Kind.HasRoot() {
		view.Peer = int(op.Peer)
	}
	if op.isTransfer() && op.Peer == snapshot.Unknown {
		view.Seq = 0
	}
	return view
}
