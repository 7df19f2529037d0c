package cluster

import (
	"context"
	"time"

	"github.com/collwatch/collwatch/internal/diagnose"
	"github.com/collwatch/collwatch/internal/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// observe says how far each entry can be trusted. One that is left out says too little
// to be used: its process is unseen.
func (q *inquiry) observe(ctx context.Context) (map[*Entry]diagnose.Liveness, error) {
	presence, anyGone := map[string]flightrecorder.Presence{}, false
	for name, e := range q.entries {
		if !q.isSettled(e) {
			presence[name] = e.presence()
			anyGone = anyGone || presence[name] == flightrecorder.Gone
		}
	}
	// A process may have published its exit between the last read and the probe.
	if anyGone {
		if err := q.gather(ctx); err != nil {
			return nil, err
		}
	}
	liveness := make(map[*Entry]diagnose.Liveness, len(q.entries))
	for name, e := range q.entries {
		switch {
		case e.Gone:
			liveness[e] = diagnose.Dead
		case q.isSettled(e):
			liveness[e], e.live = settledLiveness(e), e.State == snapshot.Running
		default:
			if l, known := q.observeUnanswered(e, presence[name]); known {
				liveness[e] = l
			}
		}
	}
	return liveness, nil
}

// settledLiveness tells a process that has only shut collwatch down from one that is gone too.
func settledLiveness(e *Entry) diagnose.Liveness {
	if e.State == snapshot.Exited && e.ExitCode == nil && e.presence() == flightrecorder.Gone {
		return diagnose.Dead
	}
	return diagnose.Alive
}

func (q *inquiry) observeUnanswered(e *Entry, presence flightrecorder.Presence) (diagnose.Liveness, bool) {
	recorded := false
	if presence != flightrecorder.Elsewhere {
		if last := q.records.Sibling(e.Process); last != nil {
			recorded = time.Since(time.UnixMilli(last.TakenAt)) < overdue(last)
			if last.Serial > e.Serial {
				e.written = e.written.Add(millis(last.TakenAt - e.TakenAt))
				e.Snapshot = *last
			}
			if presence == flightrecorder.Gone {
				e.IntervalMs = recordLag.Milliseconds()
			}
		}
	}
	var unheard time.Duration
	if own := q.entries[entryName(q.own)]; own != nil {
		unheard = max(0, own.written.Sub(e.written))
	}
	if e.Phase != nil {
		e.Phase.ElapsedMs += unheard.Milliseconds()
	}
	switch {
	case e.State != snapshot.Running:
		return settledLiveness(e), true
	case presence == flightrecorder.Gone:
		e.Gone = true
		return diagnose.Dead, true
	case presence == flightrecorder.Stopped:
		return diagnose.Stopped, true
	case presence == flightrecorder.Alive && recorded:
		e.live = true
		return diagnose.Alive, true
	case !q.hurried:
		return diagnose.Silent, true
	}
	return diagnose.Alive, e.Phase != nil && unheard < overdue(&e.Snapshot)
}
