package core

import (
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
	group *Group
	work  WorkID
	op    Op
	seq   uint64
	at    Time
}

func (h *history) add(e entry) {
	h.entries[h.added%historyLength] = e
	h.added++
}

func (h *history) retract(id WorkID) {
	for i := range h.entries {
		if h.entries[i].work == id {
			h.entries[i] = entry{}
		}
	}
}

// view lists the entries, oldest first; epoch is the wall time at Time 0.
func (h *history) view(epoch time.Time) []snapshot.Entry {
	view := make([]snapshot.Entry, 0, min(h.added, historyLength))
	for i := range uint64(historyLength) {
		if e := h.entries[(h.added+i)%historyLength]; e.group != nil {
			view = append(view, snapshot.Entry{Group: e.group.Key, Op: e.op.view(e.seq), FinishedAt: epoch.Add(e.at).UnixMilli()})
		}
	}
	return view
}
