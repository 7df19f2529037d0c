package torchdump

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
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
	use  *use
	peer int
}

func (l *launch) lane() lane {
	if l.isTransfer() && !l.batch {
		return lane{l.use, l.ops[0].Peer}
	}
	return lane{l.use, snapshot.Unknown}
}

// markRunning decides which launches the GPU has reached. With timing off all say "scheduled",
// and each launch is taken to hold up the later ones unless one of those has finished.
func (d *Dump) markRunning(timed bool) {
	if d.frozen {
		return
	}
	busy := map[lane]bool{}
	held := false
	for _, l := range d.unfinished {
		if timed && l.use.backend != "gloo" {
			l.running = l.started || slices.ContainsFunc(l.lacks[:min(len(l.lacks), idleSought)], func(u *use) bool { return u.dump.halted })
			continue
		}
		// Reached or not, a launch cannot finish without a rank that will do nothing more.
		lacksIdle := l.use.group.hasFrozen && !l.isTransfer() && !busy[l.lane()] || slices.ContainsFunc(l.lacks[:min(len(l.lacks), idleSought)], func(u *use) bool {
			return u.dump.frozen || u.dump.halted || len(u.dump.unfinished) == 0
		})
		l.running = !busy[l.lane()] && !held || lacksIdle
		busy[l.lane()] = true
		held = held || !l.overtaken
	}
}

func (d *Dump) snapshot(worldSize int) *snapshot.Snapshot {
	view := &snapshot.Snapshot{
		Version: snapshot.Version, State: snapshot.Running, TakenAt: d.lastNs / int64(time.Millisecond),
		Process: snapshot.Process{ID: "dump-" + strconv.Itoa(d.rank), Rank: d.rank, WorldSize: worldSize},
	}
	// Groups with unfinished work go first, in the order of that work.
	firstUnfinished := func(u *use) uint64 {
		if len(u.unfinished) == 0 {
			return 1 << 63
		}
		return uint64(u.unfinished[0].firstRecord)
	}
	var finished []*launch
	for _, u := range slices.SortedFunc(maps.Values(d.uses), func(a, b *use) int {
		return cmp.Or(cmp.Compare(firstUnfinished(a), firstUnfinished(b)), cmp.Compare(a.group.id, b.group.id))
	}) {
		view.Groups = append(view.Groups, u.view())
		finished = append(finished, u.finished...)
	}
	slices.SortFunc(finished, func(a, b *launch) int { return cmp.Compare(a.firstRecord, b.firstRecord) })
	for _, l := range finished {
		view.Recent = append(view.Recent, snapshot.Entry{Group: l.use.group.id, Op: l.ops[0], FinishedAt: l.createdNs / int64(time.Millisecond)})
	}
	return view
}

func (u *use) view() snapshot.Group {
	g := snapshot.Group{
		ID: u.group.id, Name: u.group.title, Size: len(u.group.roster.ranks), Rank: u.rank,
		GlobalRank: u.dump.rank, Device: snapshot.Unknown, Members: u.group.roster.packed,
		Finished: u.done(), Issued: u.issued,
		Links: slices.SortedFunc(maps.Values(u.links), func(a, b snapshot.Link) int { return cmp.Compare(a.Peer, b.Peer) }),
	}
	// A frozen view is no stall in itself: it matters only if others wait for the rank.
	if !u.dump.frozen {
		g.TimeoutMs = u.dump.timeout()
	}
	for _, l := range u.unfinished[:min(len(u.unfinished), worksShown)] {
		work := snapshot.Work{State: snapshot.Queued, Ops: l.ops}
		if l.running && l.unpaired {
			work.State = snapshot.Reached
		} else if l.running {
			work.State = snapshot.Started
		}
		g.Pending = append(g.Pending, work)
	}
	return g
}
