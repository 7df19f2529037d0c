package watchdog

import (
	"time"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
)

// Host is the process around the watchdog: in the library, its C front.
type Host interface {
	// Take moves the launching threads' oldest records into buffer, and returns how many.
	Take(buffer []Record) int
	// NoteIdle says that all eager work in the records taken so far has finished.
	NoteIdle()
	// Context describes the context that records call by this index.
	Context(index int) (context capture.Context, ordinal int, counters *capture.Counters)
	// Recycle gives back marks of that context.
	Recycle(index int, marks []core.Mark)
	// Refuse makes the front turn away a failed group's work.
	Refuse(group core.GroupID)
	// TurnOff makes every later call do nothing.
	TurnOff()

	// Doze gives up the CPU on a caller's thread, and lets the host's signals reach it.
	Doze(d time.Duration)
	// Thread identifies the calling OS thread.
	Thread() uint64
	// Print writes a line to standard error. It may block.
	Print(line string)
	Exit(code int)
	Getenv(name string) string
}

// RecordKind says what a Record is about.
type RecordKind uint8

// The kinds of record. The numbers are shared with the C front.
const (
	// RecordBegin opens a bracket, with its first operation and its begin mark.
	RecordBegin RecordKind = iota + 1
	// RecordOp adds one more operation.
	RecordOp
	RecordEnd
	RecordCancel
	// RecordPeer gives the peer of the open bracket's operation whose index is in Count.
	RecordPeer
	// RecordCapturedOp adds an operation to the capture whose ID is in Mark.
	RecordCapturedOp
	// RecordCapturedEnd says that the front has moved the end mark behind the node in Mark.
	RecordCapturedEnd
	// RecordReplay opens a bracket around the launch of the executable graph in Count.
	RecordReplay
	// RecordCeded says that a call of the group is watched through the API instead.
	RecordCeded
)

// Record is one event on a launching thread. Its layout is that of the C front's cw_record.
type Record struct {
	Work    core.WorkID
	Group   core.GroupID
	Stream  uintptr
	Mark    core.Mark
	Count   uint64
	Thread  uint32
	Peer    int32
	Context uint16
	Kind    RecordKind
	OpKind  core.OpKind
	Type    uint8
}

func (r *Record) op() core.Op {
	return core.Op{Kind: r.OpKind, Type: r.Type, Count: r.Count, Peer: r.Peer}
}
