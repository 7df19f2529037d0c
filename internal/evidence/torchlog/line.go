// Package torchlog reads what PyTorch writes to a job's log when a collective times out, and says
// in snapshots where each rank stands. Every guess about what the lines mean is made here.
package torchlog

import (
	"cmp"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Line is what one message says. With only a rank, it says that the rank has logged something.
type Line struct {
	// log is the same for the lines of one file.
	log *byte
	// rank is the global rank, or Unknown.
	rank int
	// at is zero in a line without a time. Its year is not known.
	at time.Time
	// group is empty unless the line names it in a way that all ranks share. groupRank may be Unknown.
	group     string
	groupRank int

	timeout *timeout
	// repeat says that the timeout is quoted in a later message, up to minutes after it.
	repeat bool
	// folded counts the other ranks' lines that Ray has dropped for being like this one.
	folded int
	// stack is where the rank issued what timed out.
	stack  snapshot.Stack
	report *desyncReport

	status *status
	// alarm is the rank that has had a timeout or an error, if the line says no more of that; else Unknown.
	alarm int
	// cutShort says that the message has lost its end.
	cutShort bool
	crash    *Crash
}

func newLine(rank int, at time.Time) *Line {
	return &Line{rank: rank, at: at, groupRank: snapshot.Unknown, alarm: snapshot.Unknown}
}

// IsFromWatchdog is false for a line that any job may have.
func (l *Line) IsFromWatchdog() bool { return l.timeout != nil || l.status != nil || l.alarm >= 0 }

// IsCrash reports whether the line is a rank's last words.
func (l *Line) IsCrash() bool { return l.crash != nil }

// timeout is equal in all the lines that repeat one.
type timeout struct {
	// rank is the global rank in some versions, and the rank in the group in others.
	rank                         int
	operation                    string
	seq, elementsIn, elementsOut uint64
	timeoutMs, ageMs             uint64
}

// status is a group's counters. failed is the number of the work that timed out, or 0.
type status struct{ failed, enqueued, completed uint64 }

const (
	// defaultGroup is the name of the group that holds every rank.
	defaultGroup = "default_pg"
	// unnamed is a collective of which only the number is known.
	unnamed snapshot.OpKind = "collective"
)

var kinds = map[string]snapshot.OpKind{
	"ALLREDUCE": snapshot.AllReduce, "BROADCAST": snapshot.Broadcast, "REDUCE": snapshot.Reduce, "BARRIER": snapshot.Barrier,
	"ALLGATHER": snapshot.AllGather, "_ALLGATHER_BASE": snapshot.AllGather, "GATHER": snapshot.Gather, "SCATTER": snapshot.Scatter,
	"REDUCE_SCATTER": snapshot.ReduceScatter, "_REDUCE_SCATTER_BASE": snapshot.ReduceScatter,
	"ALLTOALL": snapshot.AllToAll, "ALLTOALL_BASE": snapshot.AllToAll, "SEND": snapshot.Send, "RECV": snapshot.Recv,
}

// op is Custom for a batch, which may hold collectives or transfers.
func (t *timeout) op() snapshot.Op {
	op := snapshot.Op{Kind: cmp.Or(kinds[t.operation], snapshot.Custom), Seq: max(t.seq, 1), Peer: snapshot.Unknown}
	switch t.operation {
	case "ALLREDUCE", "BROADCAST", "REDUCE", "_ALLGATHER_BASE":
		op.Count = t.elementsIn
	case "_REDUCE_SCATTER_BASE":
		op.Count = t.elementsOut
	}
	return op
}

// groupSize is what the sizes of an all-gather or a reduce-scatter give away, or 0.
func (t *timeout) groupSize() int {
	part, whole := t.elementsIn, t.elementsOut
	if kind := kinds[t.operation]; kind == snapshot.ReduceScatter {
		part, whole = whole, part
	} else if kind != snapshot.AllGather {
		return 0
	}
	if part == 0 || whole%part != 0 || whole/part < 2 || whole/part > maxRank {
		return 0
	}
	return int(whole / part)
}
