package infer

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// worksShown bounds the unfinished launches of a group that a snapshot lists.
	worksShown = 64
	// idleSought bounds the search for an idle rank among those that a launch lacks.
	idleSought = 64
)

// markRunning decides which launches the GPU has reached. With timing off all say "scheduled",
// and the first is taken to hold up the rest.
func (d *Digest) markRunning(timed bool) {
	// Reached or not, a launch cannot finish without a rank that will do nothing more.
	isIdle := func(m *member) bool { return m.dump.frozen() || len(m.dump.unfinished) == 0 }
	for i, l := range d.unfinished {
		switch {
		case d.frozen():
		case timed && l.member.backend != "gloo":
			l.running = l.started
		default:
			l.running = i == 0 || l.stale || slices.ContainsFunc(l.lacks[:min(len(l.lacks), idleSought)], isIdle)
		}
	}
}

func (d *Digest) snapshot(worldSize int) *snapshot.Snapshot {
	view := &snapshot.Snapshot{
		Version: snapshot.Version, State: snapshot.Running, TakenAt: d.lastNs / int64(time.Millisecond),
		Process: snapshot.Process{Rank: d.rank, WorldSize: worldSize},
	}
	if len(d.calls) > 0 {
		view.Inspection = &snapshot.Inspection{Calls: d.calls}
	}
	// A frozen view is no stall in itself: it matters only if others wait for the rank.
	if len(d.unfinished) > 0 && !d.frozen() {
		view.Stall = &snapshot.Stall{Group: d.unfinished[0].member.group.id, Message: "its dump has unfinished work"}
	}
	// Groups with unfinished work go first, in the order of that work.
	firstUnfinished := func(m *member) uint64 {
		if len(m.unfinished) == 0 {
			return 1 << 63
		}
		return uint64(m.unfinished[0].firstRecord)
	}
	var finished []*launch
	for _, m := range slices.SortedFunc(maps.Values(d.members), func(a, b *member) int {
		return cmp.Or(cmp.Compare(firstUnfinished(a), firstUnfinished(b)), cmp.Compare(a.group.id, b.group.id))
	}) {
		view.Groups = append(view.Groups, m.view())
		finished = append(finished, m.finished...)
		if op, isOlder := m.recalled(); isOlder {
			view.Recent = append(view.Recent, snapshot.Entry{Group: m.group.id, Op: op})
		}
	}
	slices.SortFunc(finished, func(a, b *launch) int { return cmp.Compare(a.firstRecord, b.firstRecord) })
	for _, l := range finished {
		for _, op := range l.ops {
			view.Recent = append(view.Recent, snapshot.Entry{Group: l.member.group.id, Op: op, FinishedAt: l.createdNs / int64(time.Millisecond), Order: uint64(l.firstRecord + 1)})
		}
	}
	return view
}

func (m *member) view() snapshot.Group {
	g := snapshot.Group{
		ID: m.group.id, Name: m.group.title, Size: len(m.group.list.ranks), Rank: m.rank,
		GlobalRank: m.dump.rank, Device: snapshot.Unknown, Members: m.group.list.packed,
		Finished: m.done(), Issued: m.issued,
		Links: slices.SortedFunc(maps.Values(m.links), func(a, b snapshot.Link) int { return cmp.Compare(a.Peer, b.Peer) }),
	}
	if !m.dump.frozen() {
		g.TimeoutMs = m.dump.timeout()
	}
	for _, l := range m.unfinished[:min(len(m.unfinished), worksShown)] {
		work := snapshot.Work{State: snapshot.Queued, Ops: l.ops, Order: uint64(l.firstRecord + 1)}
		switch {
		case l.launching:
			work.State = snapshot.Launching
		case l.running && l.unpaired:
			work.State = snapshot.Reached
		case l.running:
			work.State = snapshot.Started
		}
		g.Pending = append(g.Pending, work)
	}
	return g
}
