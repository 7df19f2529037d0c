package infer

import (
	"cmp"
	"math"
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/evidence/torchdump"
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
	for _, m := range g.members {
		if !m.listed {
			continue
		}
		o.highest, o.localID = max(o.highest, m.issued), m.localID
		o.hasTransfers = o.hasTransfers || m.issuedTransfers > 0
		if status, known := m.dump.statuses[m.localID]; known && m.issuedTransfers == 0 && uint64(status.Enqueued+1) == m.issued {
			o.statusLag = 1
		}
		if l := m.firstUnfinishedCollective(); l != nil && (o.awaited == 0 || l.seq < o.awaited) {
			o.awaited = l.seq
		}
	}
	return o
}

func (m *member) firstUnfinishedCollective() *launch {
	for _, l := range m.unfinished {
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
	for _, m := range g.members {
		if m.listed {
			continue
		}
		m.issued = o.highest
		if o.awaited > 0 {
			m.issued = o.awaited - 1
		}
		if enqueued, known := m.enqueued(o); known && (!o.hasTransfers || enqueued <= o.highest && enqueued >= o.awaited && o.awaited > 0) {
			// The counter holds the number of the last work, which may be a transfer's.
			_, m.counted = m.dump.localIDs()[m.name]
			m.issued = enqueued
		}
	}
}

// enqueued finds the group's counter in pg_status, which is not keyed by name.
func (m *member) enqueued(o outline) (uint64, bool) {
	d := m.dump
	value := func(id int64) uint64 { return uint64(max(d.statuses[id].Enqueued+torchdump.Number(o.statusLag), 0)) }
	if id, known := d.localIDs()[m.name]; known {
		return value(id), true
	}
	// Failing that, it is the counter under a peer's key, if that fits what the peers have issued.
	_, configured := d.configs[m.name]
	_, present := d.statuses[o.localID]
	for _, other := range d.members {
		present = present && (!other.listed || other.localID != o.localID)
	}
	guess := value(o.localID)
	return guess, configured && present && o.awaited > 0 && guess+1 >= o.awaited && guess <= o.highest
}

// reviveFailed takes back what was presumed of a rank's last launch: it cannot have succeeded
// if a member never issued it.
func (g *group) reviveFailed() {
	lowest := uint64(math.MaxUint64)
	for _, m := range g.members {
		lowest = min(lowest, m.issued)
	}
	for _, m := range g.members {
		d := m.dump
		if l := d.last; l != nil && l.member == m && l.finished && l.presumed && !l.isTransfer() && l.seq == lowest+1 {
			l.finished, m.finished = false, m.finished[:len(m.finished)-1]
			d.unfinished, m.unfinished = append(d.unfinished, l), append(m.unfinished, l)
		}
	}
}

// done is the number of collectives that the member has finished.
func (m *member) done() uint64 {
	if l := m.firstUnfinishedCollective(); l != nil {
		return max(l.seq, 1) - 1
	}
	return m.issued
}

// compareProgress finds the dumps that their peers' contradict. A stale launch has
// finished on the peers only. An outdated dump has not even issued what they have finished.
func (g *group) compareProgress(outdated map[*Digest]*Digest) {
	p := g.progress()
	for _, m := range g.members {
		for _, l := range m.unfinished {
			if l.isTransfer() {
				continue
			}
			l.lacks = p.lacking(l.seq)
			// A root can finish while this rank is rightly held by earlier work, or by a third.
			excused := !diagnose.NeedsEveryone(l.ops[0].Kind) && (l != m.dump.unfinished[0] || len(l.lacks) > 0)
			if p.finishers(l.seq) > 0 && !excused && !m.partedBy(l.seq, p.furthest) {
				l.markStale()
			}
		}
		next := m.issued + 1
		if (m.listed || m.counted) && p.finishers(next) > p.holders[next] && p.bindsEveryoneAfter(m.issued) && !m.partedBy(next, p.furthest) {
			outdated[m.dump] = p.furthest.dump
		}
	}
}

// progress indexes a group's positions, so that each question costs a search and not a pass.
type progress struct {
	done     []uint64
	byIssued []*member
	furthest *member
	holders  map[uint64]int
	// recalled says that some dump lists a finished collective, and lastBinding is the last
	// of those that needed every member.
	recalled    bool
	lastBinding uint64
}

func (g *group) progress() *progress {
	p := &progress{byIssued: slices.Clone(g.members), holders: map[uint64]int{}}
	for _, m := range g.members {
		if m.listed || m.counted {
			p.done = append(p.done, m.done())
			if p.furthest == nil || m.done() > p.furthest.done() {
				p.furthest = m
			}
		}
		for _, l := range m.unfinished {
			if !l.isTransfer() {
				p.holders[l.seq]++
			}
		}
		for _, l := range m.finished {
			p.recalled = p.recalled || !l.isTransfer()
			if diagnose.NeedsEveryone(l.ops[0].Kind) {
				p.lastBinding = max(p.lastBinding, l.seq)
			}
		}
	}
	slices.Sort(p.done)
	slices.SortStableFunc(p.byIssued, func(a, b *member) int { return cmp.Compare(a.issued, b.issued) })
	return p
}

func (p *progress) finishers(seq uint64) int {
	behind, _ := slices.BinarySearch(p.done, seq)
	return len(p.done) - behind
}

// lacking returns the members that have not issued a collective, the furthest behind first.
func (p *progress) lacking(seq uint64) []*member {
	behind, _ := slices.BinarySearchFunc(p.byIssued, seq, func(m *member, seq uint64) int { return cmp.Compare(m.issued, seq) })
	return p.byIssued[:behind]
}

// bindsEveryoneAfter reports whether a member has finished, after seq, a collective that
// needed all. A root can run a few broadcasts ahead of the rest, but not many.
func (p *progress) bindsEveryoneAfter(seq uint64) bool {
	return p.lastBinding > seq || p.furthest.done() > seq+finishedKept && !p.recalled
}
