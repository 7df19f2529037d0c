package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Snapshot describes the registry for other ranks. wall is the wall time now.
func (r *Registry) Snapshot(wall time.Time) *snapshot.Snapshot {
	view := &snapshot.Snapshot{
		State:        snapshot.Running,
		Phase:        r.phaseView(),
		OpenCaptures: r.openCaptures,
		Faults:       r.faults(),
		Recent:       r.history.view(wall.Add(-r.now)),
		IssueOrder:   true,
		Replays:      r.replayViews(),
		GPUWait:      r.gpuWaitView(),
		Idleness:     r.idlenessView(),
		Quiet:        r.isQuiet(),
		Timing:       r.timingView(),

		SinceProgressMs: r.SinceProgress().Milliseconds(),
	}
	if worst := r.worst; worst.level != healthy && !worst.restarted {
		view.Stall = &snapshot.Stall{
			Group: keyOf(worst.group), Message: worst.message,
			AgeMs: (r.now - worst.since).Milliseconds(), TimedOut: worst.level == timedOut,
		}
		if worst.group != nil {
			view.Stall.OwnTimeoutMs = worst.group.own.After.Milliseconds()
		}
	}
	for _, call := range r.hostCalls {
		if call.kind == bracketed {
			view.HostCalls = append(view.HostCalls, r.hostCallView(call))
		}
	}
	slices.SortFunc(view.HostCalls, func(a, b snapshot.HostCall) int { return cmp.Compare(b.AgeMs, a.AgeMs) })
	view.Groups = make([]snapshot.Group, 0, len(r.groups)+len(r.departed))
	for _, group := range append(r.Groups(), r.departed...) {
		shown := r.groupView(group)
		shown.JoinedAt = wall.Add(group.joined - r.now).UnixMilli()
		view.Groups = append(view.Groups, shown)
	}
	return view
}

func keyOf(group *Group) string {
	if group == nil {
		return ""
	}
	return group.Key
}

func (r *Registry) groupView(group *Group) snapshot.Group {
	finished := group.position()
	issued := group.issued.clone()
	for _, track := range group.tracks {
		track.addFinished(&issued)
	}
	for w := range r.open.all {
		if w.group == group {
			issued.addAll(w.ops, 1)
		}
	}
	view := snapshot.Group{
		ID: group.Key, Name: group.Name, Size: group.Size, Rank: group.Rank,
		GlobalRank: group.GlobalRank(), Device: group.ordinal(), Members: group.Members,
		TimeoutMs: max(r.TimeoutOf(group), 0).Milliseconds(),
		Left:      group.left, Unwatched: group.whyUnwatched(), Captured: group.lastCaptured != nil, Recorded: group.recorded,
		Finished: uint64(finished.collectives), Ceded: group.ceded, OnHost: group.OnHost, Meetings: r.meetingViews(group),
	}
	if group.time != nil {
		view.Waits = group.time.View(r.now)
	}
	if group.OnHost {
		view.Pending = r.hostOpViews(group)
	}
	position, queue := finished.clone(), r.queueOf(group, r.worksShown())
	for _, s := range queue {
		view.Pending = append(view.Pending, r.views(s, queue[0], &position)...)
		if s.track != nil {
			from, _, _ := s.track.window()
			issued.addAll(s.track.ops[from:], 1)
		}
	}
	view.Issued, view.Digest = uint64(issued.collectives), group.digest(&issued)
	view.Links = links(&finished, &issued)
	if r.Stalled() && overlapsAReplay(queue) {
		view.Unwatched = "which came first of its eager work and a replay cannot be seen"
	}
	for _, track := range group.tracks {
		if track.stepCount > 0 && !track.closed() {
			view.Unwatched = "a graph holds a bracket that was never ended"
		}
	}
	return view
}

func (r *Registry) worksShown() int {
	if r.Stalled() {
		return maxWorksShown
	}
	return min(1+healthyWorksShown/(len(r.groups)+1), maxWorksShown)
}

func links(finished, issued *tally) []snapshot.Link {
	var links []snapshot.Link
	for key, count := range issued.transfers {
		send, recv := directionOf(key.peer(), Send), directionOf(key.peer(), Recv)
		// Each peer is listed once: for its sends, or failing those for its receives.
		if key.peer() == snapshot.Unknown || count == 0 || (key == recv && issued.transfers[send] != 0) {
			continue
		}
		links = append(links, snapshot.Link{
			Peer:          int(key.peer()),
			SendsFinished: uint64(finished.transfers[send]), SendsIssued: uint64(issued.transfers[send]),
			RecvsFinished: uint64(finished.transfers[recv]), RecvsIssued: uint64(issued.transfers[recv]),
		})
	}
	slices.SortFunc(links, func(a, b snapshot.Link) int { return a.Peer - b.Peer })
	return links
}
