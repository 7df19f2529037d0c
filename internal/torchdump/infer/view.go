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

// lane is work that runs in order: a group's own stream, or that of a pair of its members.
type lane struct {
	member *member
	peer   int
}

func (l *launch) lane() lane {
	if l.isTransfer() && !l.batch {
		return lane{l.member, l.ops[0].Peer}
	}
	return lane{l.member, snapshot.Unknown}
}

// markRunning decides which launches the GPU has reached. With timing off all say "scheduled",
// and each launch is taken to hold up the later ones unless one of those has finished.
func (d *Digest) markRunning(timed bool) {
	if d.frozen() {
		return
	}
	busy := map[lane]bool{}
	held := false
	for _, l := range d.unfinished {
		if timed && l.member.backend != "gloo" {
			l.running = l.started
			continue
		}
		// Reached or not, a launch cannot finish without a rank that will do nothing more.
		lacksIdle := l.member.group.hasFrozen && !l.isTransfer() && !busy[l.lane()] || slices.ContainsFunc(l.lacks[:min(len(l.lacks), idleSought)], func(m *member) bool {
			return m.dump.frozen() || len(m.dump.unfinished) == 0
		})
		l.running = !busy[l.lane()] && !held || lacksIdle || l.stale
		busy[l.lane()] = true
		held = held || !l.overtaken
	}
}

func (d *Digest) snapshot(worldSize int) *snapshot.Snapshot {
	view := &snapshot.Snapshot{
		Version: snapshot.Version, State: snapshot.Running, TakenAt: d.lastNs / int64(time.Millisecond),
		Process: snapshot.Process{Rank: d.rank, WorldSize: worldSize},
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
	}
	slices.SortFunc(finished, func(a, b *launch) int { return cmp.Compare(a.firstRecord, b.firstRecord) })
	for _, l := range finished {
		for _, op := range l.ops {
			view.Recent = append(view.Recent, snapshot.Entry{Group: l.member.group.id, Op: op, FinishedAt: l.createdNs / int64(time.Millisecond)})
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
