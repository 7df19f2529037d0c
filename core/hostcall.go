package core

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxGraphsNamed bounds the graphs that are named as holding up a teardown.
const maxGraphsNamed = 3

// callKind says what the host waits for.
type callKind uint8

const (
	// bracketed is a call with a deadline, such as a communicator's creation.
	bracketed callKind = iota
	// hostOp is an operation of a group that is OnHost.
	hostOp
	// gpuWait is a driver call that waits for the GPU.
	gpuWait
	// step is a call of an inference engine's, in which it serves or loads.
	step
	// idleness is no call, but the time since any rank's progress.
	idleness
)

// hostCall is a wait on the host. Its group may be nil.
type hostCall struct {
	wait
	kind  callKind
	name  string
	group *Group
	// meeting is set if the call is one, and op and seq for a hostOp.
	meeting *meeting
	op      Op
	seq     uint64
}

// BeginHostCall starts the clock on a blocking call.
func (r *Registry) BeginHostCall(id WorkID, group *Group, name string) {
	r.hostCalls[id] = &hostCall{wait: r.newWait(), name: name, group: group}
}

// EndHostCall stops it.
func (r *Registry) EndHostCall(id WorkID) {
	if call := r.hostCalls[id]; call != nil {
		call.leaveMeeting()
		r.latestFinished = max(r.latestFinished, call.ticket)
		r.noteProgress()
	}
	delete(r.hostCalls, id)
	r.revision++
}

func (r *Registry) hostCallView(call *hostCall) snapshot.HostCall {
	view := snapshot.HostCall{Name: call.name, Group: keyOf(call.group), AgeMs: (r.now - call.since).Milliseconds()}
	if !view.IsTeardown() {
		return view
	}
	for graph := range r.graphs {
		if slices.ContainsFunc(graph.groups, func(g *Group) bool { return call.group == nil || g == call.group }) {
			view.Graphs = append(view.Graphs, graph.Name)
		}
	}
	slices.Sort(view.Graphs)
	view.Graphs = slices.Compact(view.Graphs)
	view.Graphs = view.Graphs[:min(len(view.Graphs), maxGraphsNamed)]
	return view
}
