package infer

import (
	"maps"
	"slices"
	"unique"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// pageSize is how many collectives a page of a history has.
const pageSize = 32

// history is all of a member's collectives that its dump lists, by their number over pageSize.
// Members that agree share their pages, so a large job's take little memory.
type history map[uint64]unique.Handle[page]

// page has a zero where the dump has no entry.
type page [pageSize]snapshot.Op

func (m *member) recordHistory() {
	pages := map[uint64]*page{}
	for _, l := range slices.Concat(m.finished, m.unfinished) {
		if l.isTransfer() || l.seq == 0 {
			continue
		}
		if pages[l.seq/pageSize] == nil {
			pages[l.seq/pageSize] = &page{}
		}
		pages[l.seq/pageSize][l.seq%pageSize] = l.ops[0]
	}
	m.history = make(history, len(pages))
	for number, ops := range pages {
		m.history[number] = unique.Make(*ops)
	}
}

func (h history) at(seq uint64) (op snapshot.Op, listed bool) {
	if ops, found := h[seq/pageSize]; found {
		op = ops.Value()[seq%pageSize]
	}
	return op, op.Kind != ""
}

// differ leaves out batches, whose entries do not say what they hold.
func differ(a, b snapshot.Op) bool {
	switch {
	case a.Kind == "" || b.Kind == "" || a.Kind == snapshot.Custom || b.Kind == snapshot.Custom:
		return false
	case a.Kind != b.Kind:
		return true
	case !a.Kind.Reduces() && a.Bytes() != 0 && a.Bytes() == b.Bytes() || a.Count == 0 || b.Count == 0:
		return false
	}
	return a.Count != b.Count || a.Type != b.Type
}

// firstDifference is the number of the first collective that all the members list, and on which they disagree; or 0.
func (g *group) firstDifference() uint64 {
	for _, number := range slices.Sorted(maps.Keys(g.members[0].history)) {
		versions := map[unique.Handle[page]]bool{}
		for _, m := range g.members {
			versions[m.history[number]] = true
		}
		if len(versions) == 1 || versions[unique.Handle[page]{}] {
			continue
		}
		var pages []page
		for version := range versions {
			pages = append(pages, version.Value())
		}
		for i, op := range g.members[0].history[number].Value() {
			if !slices.ContainsFunc(pages, func(p page) bool { return p[i].Kind == "" }) && slices.ContainsFunc(pages, func(p page) bool { return differ(p[i], op) }) {
				return op.Seq
			}
		}
	}
	return 0
}

// findDivergence notes where the members' calls first differ. From there on they pair up wrongly,
// so that one may finish collectives which another has never issued.
func (g *group) findDivergence() {
	if len(g.members) < 2 {
		return
	}
	// Dumps whose times do not overlap may be from two runs.
	var began, ended int64 = 0, g.members[0].dump.lastNs
	for _, m := range g.members {
		began, ended = max(began, m.dump.firstNs), min(ended, m.dump.lastNs)
	}
	if began <= ended {
		g.diverged = g.firstDifference()
	}
}

// partedBy reports whether two members' calls have differed at or before seq.
func (m *member) partedBy(seq uint64, other *member) bool {
	mine, _ := m.history.at(m.group.diverged)
	theirs, _ := other.history.at(m.group.diverged)
	return seq >= m.group.diverged && differ(mine, theirs)
}

// recalled is the member's version of the first difference, if that is too old to be among its launches.
func (m *member) recalled() (op snapshot.Op, isOlder bool) {
	seq := m.group.diverged
	isIt := func(l *launch) bool { return !l.isTransfer() && l.seq == seq }
	op, listed := m.history.at(seq)
	return op, listed && !slices.ContainsFunc(m.finished, isIt) && !slices.ContainsFunc(m.unfinished, isIt)
}
