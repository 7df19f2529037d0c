package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/store"
	"github.com/collwatch/collwatch/internal/store/folder"
)

const (
	// maxStragglers is how many marks of presence a leaving process reads, so that leaving
	// costs O(1) while earlier runs' failures do not keep a clean run from cleaning up.
	maxStragglers = 64
	// latecomers is how long after its start a job may still be missing ranks.
	latecomers = time.Minute
	maxOrders  = 16
	maxItems   = 1024
)

// cleanIfLast removes the entries of clean exits once nobody can want them. A process that
// fails stays marked as present, which keeps its whole run as evidence.
func (j Job) cleanIfLast(ctx context.Context, own *snapshot.Snapshot) error {
	if many, err := j.Store.Exceeds(ctx, j.shelf(store.Present), maxStragglers); many || err != nil {
		return err
	}
	// A process marks itself before it writes its entry, so the listings must come in this order.
	names, err := j.names(ctx, store.Ranks)
	if err != nil {
		return err
	}
	stayed, err := j.names(ctx, store.Present)
	if err != nil {
		return err
	}
	for i, id := range stayed {
		stayed[i] = entryName(id)
	}
	if earlier, err := j.areOfEarlierRuns(ctx, stayed, own); !earlier {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(stayed, name) })
	if len(names) < expectedProcesses(own) && millis(own.TakenAt-own.Process.StartedAt) < latecomers {
		return nil
	}
	if err := j.remove(ctx, store.Ranks, names); err != nil || len(stayed) > 0 {
		return err
	}
	return errors.Join(j.empty(ctx, store.Notices), j.empty(ctx, store.Lists))
}

func (j Job) areOfEarlierRuns(ctx context.Context, names []string, own *snapshot.Snapshot) (bool, error) {
	if len(names) == 0 {
		return true, nil
	}
	entries, err := j.entriesNamed(ctx, append([]string{entryName(own.Process.ID)}, names...))
	if err != nil || len(entries) <= len(names) {
		return false, err
	}
	self := entries[0]
	return !slices.ContainsFunc(entries[1:], func(e *Entry) bool {
		mayRun := e.State == snapshot.Running && e.presence() != flightrecorder.Gone &&
			(e.presence() != flightrecorder.Elsewhere || self.written.Sub(e.written) < overdue(&e.Snapshot))
		return mayRun || !e.written.Before(self.born)
	}), nil
}

// expectedProcesses supposes that the others hold as many ranks of each group as this one.
func expectedProcesses(snap *snapshot.Snapshot) int {
	held := map[string]int{}
	for i := range snap.Groups {
		held[snap.Groups[i].ID]++
	}
	expected := 0
	for i := range snap.Groups {
		expected = max(expected, snap.Groups[i].Size/held[snap.Groups[i].ID])
	}
	return expected
}

func (j Job) empty(ctx context.Context, kind store.Kind) error {
	names, err := j.names(ctx, kind)
	if err != nil {
		return err
	}
	return j.remove(ctx, kind, names)
}

// isFirstRank picks the few processes that sweep for all.
func isFirstRank(snap *snapshot.Snapshot) bool {
	if snap.Process.Rank != snapshot.Unknown {
		return snap.Process.Rank == 0
	}
	size := jobSize(snap)
	return slices.ContainsFunc(snap.Groups, func(group snapshot.Group) bool { return group.Size == size && group.Rank == 0 })
}

// sweep removes abandoned jobs, and bounds what earlier runs have left under this one's key.
func (j Job) sweep(ctx context.Context, size int) error {
	b, boardErr := j.board(ctx)
	lists, listsErr := j.names(ctx, store.Lists)
	ranks, ranksErr := j.names(ctx, store.Ranks)
	now, nowErr := j.Store.Now(ctx, j.Key)
	if err := errors.Join(boardErr, listsErr, ranksErr, nowErr); err != nil {
		return err
	}
	_, boardErr = j.expire(ctx, store.Notices, b.orders, maxOrders, now)
	_, listsErr = j.expire(ctx, store.Lists, lists, maxItems, now)
	expired, ranksErr := j.expire(ctx, store.Ranks, ranks, max(maxItems, 2*size), now)
	for i, name := range expired {
		expired[i] = name[:max(0, len(name)-len(flightrecorder.Extension))]
	}
	return errors.Join(boardErr, listsErr, ranksErr, j.remove(ctx, store.Present, expired), j.Store.Sweep(ctx))
}

// expire removes the items past folder.Retention, and those past the newest keep that
// no running process can be using.
func (j Job) expire(ctx context.Context, kind store.Kind, names []string, keep int, now time.Time) ([]string, error) {
	var items []store.Item
	if err := j.visit(ctx, kind, names, func(item store.Item) {
		items = append(items, store.Item{Name: item.Name, Written: item.Written})
	}); err != nil {
		return nil, err
	}
	slices.SortFunc(items, func(a, b store.Item) int { return b.Written.Compare(a.Written) })
	var expired []string
	for i, item := range items {
		if age := now.Sub(item.Written); age > folder.Retention || i >= keep && age > latecomers {
			expired = append(expired, item.Name)
		}
	}
	return expired, j.remove(ctx, kind, expired)
}
