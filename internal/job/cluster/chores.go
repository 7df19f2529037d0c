package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// mostReviewed bounds a review, since reading a larger job takes more memory than a healthy host should have to spare.
	mostReviewed = 8192
	// rollCallAfter is the time that ranks which are known to be up have to show in the store.
	rollCallAfter = 2 * time.Second
)

// chores is what the first rank has done in one store.
type chores struct {
	// met is when all ranks were first known to be up, or zero.
	met, reviewed time.Time
	called        bool
}

// doChores has the first rank sweep each store, call the roll there, and review the job at a bounded
// rate. Nothing waits for these, and their errors are left for the node's own requests to find.
func (l *loop) doChores(ctx context.Context) {
	done := map[string]*chores{}
	for l.process.Rank <= 0 && l.rest(ctx) {
		own, place := l.current().Snapshot, l.stores.Current()
		if own.State != snapshot.Running || !isFirstRank(own) {
			continue
		}
		c, client := done[place.String()], l.clientIn(place)
		if c == nil {
			c = &chores{reviewed: time.Now()}
			done[place.String()] = c
			l.spawn(func() { sweep(ctx, place, own.JobSize()) })
		}
		if c.met.IsZero() && hasMetEveryone(own) {
			c.met = time.Now()
		}
		wait, remedy := l.rollCallIn(place)
		if !c.called && !c.met.IsZero() && remedy != "" && time.Since(c.met) >= wait {
			c.called = l.callRoll(ctx, client, membership.ExpectedProcesses(own), remedy) == nil
		}
		if isWorthAReview(own) && time.Since(c.reviewed) >= l.pace().Review(own.JobSize()) {
			if ids, err := client.processes(ctx); err == nil {
				_, _ = client.review(ctx, ids)
			}
			c.reviewed = time.Now()
		}
	}
}

// sweep removes abandoned jobs, and bounds what earlier runs have left under this one's key.
func sweep(ctx context.Context, place store.Place, size int) {
	_ = store.Trim(ctx, place.Store, place.Key, size)
	_ = place.Sweep(ctx)
}

// rollCallIn gives the time that ranks have to show in a place, and what to do if some do not. With no remedy, no roll is called.
func (l *loop) rollCallIn(place store.Place) (wait time.Duration, remedy string) {
	const sameStore = "the same COLLWATCH_STORE: a shared directory or a redis:// URL"
	wait = max(rollCallAfter, l.pace().Grace())
	switch _, isJobs := place.Store.(*store.Torch); {
	case isJobs:
		// The last host to start tries two folders first, and the ranks of a large job connect one by one.
		return 4*wait + 2*time.Duration(l.place.WorldSize)*time.Millisecond, "run every rank under collwatch, with the same settings"
	case place.Quiet || place.Unproven:
		return wait, ""
	case l.place.Job == l.place.Origin:
		return wait, "no launcher names this job, so give every rank the same COLLWATCH_JOB; on several hosts, also " + sameStore
	}
	return wait, "give every host " + sameStore
}

func (l *loop) callRoll(ctx context.Context, c client, expected int, remedy string) error {
	all, err := c.Store.Exceeds(ctx, c.table(store.Ranks), expected-1)
	if err == nil && !all {
		l.note(fmt.Sprintf("not all of the job's %d processes are in the store at %s, so a hang in the others cannot be named; %s", expected, c.Store, remedy))
	}
	return err
}

func isFirstRank(snap *snapshot.Snapshot) bool {
	if snap.Process.Rank != snapshot.Unknown {
		return snap.Process.Rank == 0
	}
	size := snap.JobSize()
	return slices.ContainsFunc(snap.Groups, func(g snapshot.Group) bool { return g.Size == size && g.Rank == 0 })
}

// hasMetEveryone reports whether a finished collective shows that all of the job's ranks are up.
func hasMetEveryone(snap *snapshot.Snapshot) bool {
	size := snap.JobSize()
	return size > 1 && slices.ContainsFunc(snap.Groups, func(g snapshot.Group) bool { return g.Size == size && g.Finished > 0 })
}

// isWorthAReview reports whether there are calls or times to compare, or a silence to look into, and no round to do it.
func isWorthAReview(own *snapshot.Snapshot) bool {
	return own.JobSize() <= mostReviewed && !own.IsTroubled() &&
		slices.ContainsFunc(own.Groups, func(g snapshot.Group) bool { return g.Digest != nil || (own.Timing != nil || own.Quiet) && g.Size > 1 })
}
