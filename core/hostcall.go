package core

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxGraphsNamed bounds the graphs that are named as holding up a teardown.
const maxGraphsNamed = 3

// hostCall is a bracketed call that blocks on the host. Its group may be nil.
type hostCall struct {
	wait
	name  string
	group *Group
}

// BeginHostCall starts the clock on a blocking call.
func (r *Registry) BeginHostCall(id WorkID, group *Group, name string) {
	r.hostCalls[id] = &hostCall{wait: r.newWait(), name: name, group: group}
}

// EndHostCall stops it.
func (r *Registry) EndHostCall(id WorkID) {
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
