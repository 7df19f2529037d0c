package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

const historyLength = 128

// history is the last operations to finish, across all groups.
type history struct {
	entries [historyLength]entry
	added   uint64
}

type entry struct {
	group    *Group
	issuedAt Ticket
	op       Op
	seq      uint64
	// place is a collective's in its group's sequence. It stands in for seq where that is in doubt.
	place uint64
	at    Time
}

func (h *history) add(e entry) {
	h.entries[h.added%historyLength] = e
	h.added++
}

// view lists the entries in the order of issue; epoch is the wall time at Time 0.
func (h *history) view(epoch time.Time) []snapshot.Entry {
	ordered := make([]*entry, 0, historyLength)
	for i := range uint64(historyLength) {
		if e := &h.entries[(h.added+i)%historyLength]; e.group != nil {
			ordered = append(ordered, e)
		}
	}
	slices.SortStableFunc(ordered, func(a, b *entry) int { return cmp.Compare(a.issuedAt, b.issuedAt) })
	view := make([]snapshot.Entry, len(ordered))
	inOrder := map[*Group]bool{}
	for i, e := range ordered {
		seq := e.seq
		if _, asked := inOrder[e.group]; seq == 0 && !asked {
			inOrder[e.group] = e.group.knowsItsOrder()
		}
		if seq == 0 && inOrder[e.group] {
			seq = e.place
		}
		view[i] = snapshot.Entry{Group: e.group.Key, Op: e.op.view(seq), FinishedAt: epoch.Add(e.at).UnixMilli(), Order: uint64(e.issuedAt)}
	}
	return view
}
