package torchdump

import (
	"cmp"
	"math"
	"slices"

	"github.com/collwatch/collwatch/internal/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// outline is what the members with entries say about a group's collectives.
type outline struct {
	// awaited is the first collective that is unfinished somewhere, or 0; highest, the last issued.
	awaited, highest uint64
	hasTransfers     bool
	// localID is the group's key in the pg_status of one member, and statusLag how far that
	// counter is behind the entries' numbers: some backends count from 0.
	localID   int64
	statusLag uint64
}

func (g *group) outline() outline {
	var o outline
	for _, u := range g.uses {
		if !u.listed {
			continue
		}
		o.highest, o.localID = max(o.highest, u.issued), u.localID
		o.hasTransfers = o.hasTransfers || u.issuedTransfers > 0
		if status, known := u.dump.statuses[u.localID]; known && u.issuedTransfers == 0 && uint64(status.Enqueued+1) == u.issued {
			o.statusLag = 1
		}
		if l := u.firstUnfinishedCollective(); l != nil && (o.awaited == 0 || l.seq < o.awaited) {
			o.awaited = l.seq
		}
	}
	return o
}

func (u *use) firstUnfinishedCollective() *launch {
	for _, l := range u.unfinished {
		if !l.isTransfer() {
			return l
		}
	}
	return nil
}

// placeUnlisted works out how far the members without entries of the group have come. Where
// nothing says, they are taken to stand just before what the others wait in.
func (g *group) placeUnlisted() {
	o := g.outline()
	for _, u := range g.uses {
		if u.listed {
			continue
		}
		u.issued = o.highest
		if o.awaited > 0 {
			u.issued = o.awaited - 1
		}
		if u.dump.whole {
			u.issued = 0
		} else if enqueued, known := u.enqueued(o); known && (!o.hasTransfers || enqueued <= o.highest && enqueued >= o.awaited && o.awaited > 0) {
			// The counter holds the number of the last work, which may be a transfer's.
			u.issued, u.counted = enqueued, true
		}
	}
}

// enqueued finds the group's counter in pg_status, which is not keyed by name.
func (u *use) enqueued(o outline) (uint64, bool) {
	d := u.dump
	value := func(id int64) uint64 { return uint64(max(d.statuses[id].Enqueued+number(o.statusLag), 0)) }
	if id, known := d.localIDs()[u.name]; known {
		return value(id), true
	}
	if _, configured := d.configs[u.name]; !configured || o.awaited == 0 {
		return 0, false
	}
	// Failing that, it is an unclaimed counter that fits what the peers have issued: the one
	// under a peer's key if possible, and otherwise the one that blames this rank least.
	claimed := map[int64]bool{}
	for _, other := range d.uses {
		claimed[other.localID] = claimed[other.localID] || other.listed
	}
	fits := func(id int64) bool {
		_, present := d.statuses[id]
		return present && !claimed[id] && value(id)+1 >= o.awaited && value(id) <= o.highest
	}
	if fits(o.localID) {
		return value(o.localID), true
	}
	best, found := uint64(0), false
	for id := range d.statuses {
		if fits(id) && o.awaited > 1 {
			best, found = max(best, value(id)), true
		}
	}
	return best, found
}

// reviveFailed handles backends that retire a collective when it times out: a rank's last
// launch cannot have succeeded if a member never issued it.
func (g *group) reviveFailed() {
	lowest := uint64(math.MaxUint64)
	for _, u := range g.uses {
		lowest = min(lowest, u.issued)
	}
	for _, u := range g.uses {
		d := u.dump
		if l := d.last; l != nil && l.use == u && l.finished && !l.isTransfer() && l.seq == lowest+1 && (d.retiresBlindly || u.backend == "gloo") {
			l.finished, u.finished = false, u.finished[:len(u.finished)-1]
			d.unfinished, u.unfinished = append(d.unfinished, l), append(u.unfinished, l)
		}
	}
}

// done is the number of collectives that the member has finished.
func (u *use) done() uint64 {
	if l := u.firstUnfinishedCollective(); l != nil {
		return max(l.seq, 1) - 1
	}
	return u.issued
}

// compareProgress finds the dumps that their peers' contradict. A frozen dump has issued what
// the peers have finished, and not seen it finish. An outdated one has not even issued it.
func (g *group) compareProgress(outdated map[*Dump]*Dump) {
	p := g.progress()
	for _, u := range g.uses {
		stale := 0
		for _, l := range u.unfinished {
			if l.isTransfer() {
				continue
			}
			l.lacks = p.lacking(l.seq)
			finishers := p.finishers(l.seq)
			version, known := p.versions[l.seq]
			differs := known && version != l.ops[0]
			// A root can finish while this rank is rightly held by earlier work, or by a third.
			excused := !diagnose.NeedsEveryone(l.ops[0].Kind) && (l != u.dump.unfinished[0] || len(l.lacks) > 0)
			if finishers == 0 || differs || excused {
				continue
			}
			// One operation that only a few have finished may be stuck in the network.
			if stale++; stale > 1 || finishers >= p.holders[l.seq] {
				u.dump.frozen = true
			}
		}
		next := u.issued + 1
		if (u.listed || u.counted || u.dump.whole) && p.finishers(next) > p.holders[next] && p.bindsEveryoneAfter(u.issued) {
			outdated[u.dump] = p.furthest.dump
		}
	}
}

// progress indexes a group's positions, so that each question costs a search and not a pass.
type progress struct {
	done     []uint64
	byIssued []*use
	furthest *use
	holders  map[uint64]int
	// versions are the finished collectives that some dump lists.
	versions map[uint64]snapshot.Op
	// lastBinding is the last of those that needed every member.
	lastBinding uint64
}

func (g *group) progress() *progress {
	p := &progress{byIssued: slices.Clone(g.uses), holders: map[uint64]int{}, versions: map[uint64]snapshot.Op{}}
	for _, u := range g.uses {
		if u.listed || u.counted {
			p.done = append(p.done, u.done())
			if p.furthest == nil || u.done() > p.furthest.done() {
				p.furthest = u
			}
		}
		for _, l := range u.unfinished {
			if !l.isTransfer() {
				p.holders[l.seq]++
			}
		}
		for _, l := range u.finished {
			if !l.isTransfer() {
				p.versions[l.seq] = l.ops[0]
			}
			if diagnose.NeedsEveryone(l.ops[0].Kind) {
				p.lastBinding = max(p.lastBinding, l.seq)
			}
		}
	}
	slices.Sort(p.done)
	slices.SortStableFunc(p.byIssued, func(a, b *use) int { return cmp.Compare(a.issued, b.issued) })
	return p
}

func (p *progress) finishers(seq uint64) int {
	behind, _ := slices.BinarySearch(p.done, seq)
	return len(p.done) - behind
}

// lacking returns the members that have not issued a collective, the furthest behind first.
func (p *progress) lacking(seq uint64) []*use {
	behind, _ := slices.BinarySearchFunc(p.byIssued, seq, func(u *use, seq uint64) int { return cmp.Compare(u.issued, seq) })
	return p.byIssued[:behind]
}

// bindsEveryoneAfter reports whether a member has finished, after seq, a collective that
// needed all. A root can run a few broadcasts ahead of the rest, but not many.
func (p *progress) bindsEveryoneAfter(seq uint64) bool {
	return p.lastBinding > seq || p.furthest.done() > seq+finishedKept && len(p.versions) == 0
}
