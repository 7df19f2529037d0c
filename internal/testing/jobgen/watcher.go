package jobgen

import (
	"slices"
	"time"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// Warn and Timeout are the thresholds of every generated job.
	Warn, Timeout = time.Minute, 9 * time.Minute

	pollEvery    = 100 * time.Millisecond
	ranksPerHost = 8
)

var (
	opKinds = []snapshot.OpKind{
		snapshot.Custom, snapshot.AllReduce, snapshot.AllGather, snapshot.ReduceScatter, snapshot.Broadcast, snapshot.Reduce,
		snapshot.AllToAll, snapshot.Gather, snapshot.Scatter, snapshot.Barrier, snapshot.Send, snapshot.Recv,
	}
	ncclTypes = map[string]uint8{"float32": 8, "bfloat16": 10}
)

// watcher does for a rank what the front and the pollers do for a process.
type watcher struct {
	registry *core.Registry
	device   *core.Device
	groups   []membership
	plugin   bool
	// launched are the steps by their marks: 2i+1 before the ith, and 2i+2 after it.
	launched []*step
	look     core.Look
	// lastRecord is the latest snapshot that a killed or stopped process had written.
	lastRecord *snapshot.Snapshot
	// stood is how long the rank has stood still.
	stood time.Duration
}

func newWatcher(number int, memberships memberships, plugin bool) *watcher {
	w := &watcher{registry: core.NewRegistry(core.Policy{Warn: Warn, Timeout: Timeout}), groups: memberships.all(), plugin: plugin}
	w.device = w.registry.AddDevice(number % ranksPerHost)
	for i, s := range w.groups {
		w.registry.Register(core.GroupID(i+1), core.GroupSpec{Key: s.group.ID, Name: s.group.Name, Rank: s.rank, Size: len(s.group.Members), Device: w.device})
	}
	return w
}

func (w *watcher) issue(index int, s *step) {
	id, launch := core.WorkID(index+1), core.Launch{Device: w.device, Stream: s.stream, Thread: s.thread}
	w.launched = append(w.launched, s)
	w.registry.Begin(id, core.GroupID(slices.Index(w.groups, s.membership)+1), launch, core.Mark(2*index+1))
	for _, op := range s.ops {
		told := core.Op{Kind: core.OpKind(slices.Index(opKinds, op.Kind)), Count: op.Count, Type: ncclTypes[op.Type], Peer: int32(op.Peer)}
		if w.plugin && op.Kind.IsTransfer() {
			told.Peer = snapshot.Unknown
		}
		w.registry.AddOp(id, told)
	}
	for i, op := range s.ops {
		w.registry.SetPeer(id, i, int32(op.Peer))
	}
	w.registry.End(id, launch, core.Mark(2*index+2))
}

// poll lets d go by, looks at the GPU and judges.
func (w *watcher) poll(d time.Duration) {
	r := w.registry
	r.Advance(r.Now() + d)
	r.StartLook(&w.look, w.device, nil, r.Ticket())
	for mark, more := r.Next(&w.look); more; mark, more = r.Next(&w.look) {
		s := w.launched[(mark-1)/2]
		r.Answer(&w.look, s.finished || mark%2 == 1 && s.reached)
	}
	w.device.TakeSpentMarks()
	r.Judge()
}

func (w *watcher) snapshot() *snapshot.Snapshot { return w.registry.Snapshot(epoch.Add(w.stood)) }
