package jobgen

import (
	"math"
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
	registry   *core.Registry
	device     *core.Device
	groups     []membership
	registered []*core.Group
	layout     Layout
	graphs     map[string]*graph
	// captured counts the iterations before which it has recorded a graph.
	captured int
	// launched are the steps by their marks: 2i+1 before the ith, and 2i+2 after it.
	launched []*step
	look     core.Look
	// lastRecord is the latest snapshot that a killed or stopped process had written.
	lastRecord *snapshot.Snapshot
	// gpuWaits is odd while the host waits for the GPU.
	gpuWaits uint64
	// stood is how long the rank has stood still.
	stood time.Duration
}

func newWatcher(number int, memberships memberships, layout Layout) *watcher {
	w := &watcher{registry: core.NewRegistry(core.Policy{Warn: Warn, Timeout: Timeout}), groups: memberships.all(), layout: layout, graphs: map[string]*graph{}}
	w.device = w.registry.AddDevice(number % ranksPerHost)
	for i, s := range w.groups {
		spec := core.GroupSpec{Key: s.group.ID, Name: s.group.Name, Rank: s.rank, Size: len(s.group.Members), Device: w.device}
		w.registered = append(w.registered, w.registry.Register(core.GroupID(i+1), spec))
	}
	if layout.Background != "" {
		w.waitInBackground(number)
	}
	return w
}

// waitInBackground has a side thread wait for a rank that does its part only once the job is over.
func (w *watcher) waitInBackground(number int) {
	size, op, awaited := w.layout.Size(), snapshot.Op{Kind: w.layout.Background}, 0
	group := w.registry.Register(core.GroupID(len(w.groups)+1), core.GroupSpec{Key: "control", Name: "control", Rank: number, Size: size, OnHost: true})
	if op.Kind != snapshot.Recv {
		awaited = size - 1
	}
	if number != awaited {
		w.registry.AwaitOnHost(math.MaxInt32, group, told(op), w.registry.IssueOnHost(group, told(op)))
	}
}

func told(op snapshot.Op) core.Op {
	return core.Op{Kind: core.OpKind(slices.Index(opKinds, op.Kind)), Count: op.Count, Type: ncclTypes[op.Type], Peer: int32(op.Peer)}
}

func (w *watcher) issue(index int, s *step) {
	id, launch := core.WorkID(index+1), core.Launch{Device: w.device, Stream: s.stream, Thread: s.thread}
	w.launched = append(w.launched, s)
	if s.replay != nil && s.replay.steps[0] == s {
		w.registry.BeginReplay(id, w.launch(s.replay), launch, core.Mark(2*index+1))
		w.registry.End(id, launch, core.Mark(2*(index+len(s.replay.steps))))
	}
	if s.own || s.replay != nil {
		return
	}
	w.registry.Begin(id, core.GroupID(slices.Index(w.groups, s.membership)+1), launch, core.Mark(2*index+1))
	for _, op := range s.ops {
		if w.layout.Plugin && op.Kind.IsTransfer() {
			op.Peer = snapshot.Unknown
		}
		w.registry.AddOp(id, told(op))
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
	w.observeGraphs()
	w.device.TakeSpentMarks()
	r.Judge()
}

func (w *watcher) snapshot() *snapshot.Snapshot { return w.registry.Snapshot(epoch.Add(w.stood)) }
