package core

import (
	"cmp"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// A group that is OnHost runs its operations in threads of its own, whose ends cannot be seen.
// So a member has done its part once it has issued one, and is stuck only while it waits for one.

// IssueOnHost counts an operation, and returns its number.
func (r *Registry) IssueOnHost(group *Group, op Op) uint64 {
	r.revision++
	group.finished.add(op, 1)
	return group.issued.add(op, 1)
}

// AwaitOnHost starts the clock on a wait for that operation. EndHostCall stops it.
func (r *Registry) AwaitOnHost(id WorkID, group *Group, op Op, seq uint64) {
	r.hostCalls[id] = &hostCall{wait: r.newWait(), kind: hostOp, group: group, op: op, seq: seq}
}

// inBackground reports whether work that began after s has finished. Only another thread can have issued that.
func (r *Registry) inBackground(s stall) bool { return s.is(hostOp) && s.ticket < r.latestFinished }

func (r *Registry) hostOpView(call *hostCall) snapshot.Work {
	return snapshot.Work{
		State: snapshot.Blocked, Ops: []snapshot.Op{call.op.view(call.seq)},
		AgeMs: (r.now - call.since).Milliseconds(), Request: r.awaitsRequest(call.stall()), Background: r.inBackground(call.stall()),
	}
}

func (r *Registry) hostOpViews(group *Group) (views []snapshot.Work) {
	for _, call := range r.hostCalls {
		if call.kind == hostOp && call.group == group {
			views = append(views, r.hostOpView(call))
		}
	}
	slices.SortFunc(views, func(a, b snapshot.Work) int { return cmp.Compare(b.AgeMs, a.AgeMs) })
	return views
}
