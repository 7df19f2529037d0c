package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/flightrecorder"
	"github.com/collwatch/collwatch/internal/report"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/store"
)

func describe(p snapshot.Process) string {
	p.Host = report.Printable(p.Host)
	if p.Rank == snapshot.Unknown {
		return fmt.Sprintf("pid %d on %s", p.PID, p.Host)
	}
	return fmt.Sprintf("rank %d (pid %d on %s)", p.Rank, p.PID, p.Host)
}

// endsTheJob reports whether a failed process takes its peers with it.
func endsTheJob(snap *snapshot.Snapshot, tolerant bool) bool {
	return !tolerant || snap.Stall != nil && snap.Stall.TimedOut
}

// end publishes the evidence and orders the circle to end. Should it run out of time,
// the next diagnosis finds the entry and passes the order on.
func (l *link) end(ctx context.Context, reason string) {
	if l.ordered.Load() || !endsTheJob(l.view.current().Snapshot, l.tolerant) {
		_ = l.publish(ctx)
		return
	}
	o := order{From: l.view.process.ID, Reason: describe(l.view.process) + " has failed: " + reason}
	known := l.standing.Load()
	if known != nil && time.Since(known.seen) > 4*pace(l.pace.Load()).longestRest() {
		known = nil
	}
	if known != nil {
		// Ranks that fail together pick the same name, so one order serves them all.
		o.To, o.Verdict, o.VerdictID = known.Bound, known.Text, known.id()
		_, _ = l.job().post(ctx, fmt.Sprintf("%s-%d-%s", orderNotice, known.number, digest(known.Bound.List, fmt.Sprint(known.Bound.IDs))), o)
	}
	if l.publish(ctx) != nil {
		return
	}
	if b, err := l.job().postDeparture(ctx); err == nil && known == nil {
		_ = l.orderUndiagnosed(ctx, b, o)
	}
}

// orderUndiagnosed finds the circle from the entries as they are. In a large job, whose
// ranks may all fail at once, only the first does.
func (l *link) orderUndiagnosed(ctx context.Context, b board, o order) error {
	job := l.job()
	large, err := job.Store.Exceeds(ctx, job.shelf(store.Present), maxInline)
	if err != nil {
		return err
	}
	if large {
		if first, err := job.post(ctx, noticeName(endingNotice, b.call), struct{}{}); !first {
			return err
		}
	}
	entries, err := job.entries(ctx)
	if err != nil {
		return err
	}
	for _, e := range entries {
		e.live = e.Process.ID == o.From || e.State == snapshot.Running && e.presence() == flightrecorder.Alive
	}
	for _, c := range circles(entries) {
		if ids := processIDs(c.members); len(ids) > 1 && slices.Contains(ids, o.From) {
			if o.To, err = job.address(ctx, ids); err == nil {
				_, err = job.post(ctx, fmt.Sprintf("%s-%s-%d", orderNotice, o.From, l.view.current().Serial), o)
			}
		}
	}
	return err
}

// leave keeps the entry for peers that may yet wait for this process.
func (l *link) leave(ctx context.Context) {
	last, err := l.put(ctx)
	if err != nil {
		return
	}
	job := l.job()
	if _, err := job.postDeparture(ctx); err != nil || !flightrecorder.ExitedCleanly(last.Snapshot) {
		return
	}
	if job.Store.Delete(ctx, job.shelf(store.Present), last.Process.ID) == nil {
		_ = job.cleanIfLast(ctx, last.Snapshot)
	}
}
