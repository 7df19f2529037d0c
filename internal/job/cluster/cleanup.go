package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// maxPresenceEntries is how many marks of presence a leaving process reads, so that leaving
	// costs O(1) while earlier runs' failures do not keep a clean run from cleaning up.
	maxPresenceEntries = 64
	// startUp is how long after its start a job may still be missing ranks.
	startUp = time.Minute
)

// unregister removes the entries of clean exits once nobody can want them. A process that
// fails stays marked as present, which keeps its whole run as evidence. So does a last review that finds something.
// With withdraw, the process takes its entry out of a store that it no longer uses.
func (c client) unregister(ctx context.Context, withdraw bool) (err error) {
	if withdraw {
		err = c.Store.Delete(ctx, c.table(store.Ranks), c.self.ID+flightrecorder.Extension)
	}
	err = errors.Join(err, c.Store.Delete(ctx, c.table(store.Present), c.self.ID))
	if many, countErr := c.Store.Exceeds(ctx, c.table(store.Present), maxPresenceEntries); many || err != nil || countErr != nil {
		return errors.Join(err, countErr)
	}
	// A process marks itself before it writes its entry, so the listings must come in this order.
	ids, idsErr := c.processes(ctx)
	stayed, err := c.Store.Names(ctx, c.table(store.Present))
	if err = errors.Join(err, idsErr); err != nil || len(stayed) > 0 && !c.areOfEarlierRuns(ctx, stayed) {
		return err
	}
	leaving := map[string]bool{}
	ids = slices.DeleteFunc(ids, func(id string) bool { return slices.Contains(stayed, id) })
	for _, id := range ids {
		leaving[id+flightrecorder.Extension] = true
	}
	if own := c.take(); len(leaving) > 0 && len(leaving) < membership.ExpectedProcesses(own) && isYoung(own) {
		return nil
	}
	if !withdraw && len(leaving) > 1 && len(leaving) <= mostReviewedAtExit {
		if keep, err := c.review(ctx, ids); keep || err != nil {
			return err
		}
	}
	err = c.removeIf(ctx, store.Ranks, func(name string) bool { return leaving[name] })
	for _, kind := range []store.Kind{store.Messages, store.Shards, store.Hosts} {
		if err == nil && len(stayed) == 0 {
			err = c.removeIf(ctx, kind, func(string) bool { return true })
		}
	}
	return err
}

func isYoung(own *snapshot.Snapshot) bool {
	return millis(own.TakenAt-own.Process.StartedAt) < startUp
}

func (c client) areOfEarlierRuns(ctx context.Context, ids []string) bool {
	entries, err := c.entries(ctx, c.probe, append([]string{c.self.ID}, ids...)...)
	return err == nil && len(entries) > len(ids) && !slices.ContainsFunc(entries[1:], func(e protocol.Entry) bool {
		own := entries[0]
		e.Heard = membership.IsFresh(e.Snapshot, time.UnixMilli(own.TakenAt))
		return e.State == snapshot.Running && e.IsLive() || e.TakenAt >= own.Process.StartedAt
	})
}
