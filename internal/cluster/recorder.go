package cluster

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/beat"
	"github.com/collwatch/collwatch/internal/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/store/folder"
)

const (
	recordEvery = 100 * time.Millisecond
	// A record of many groups costs more to write, and is written less often.
	groupsPerPeriod, mostPeriods = 25, 4
	// recordLag is the most that a dead process's record is taken to be behind.
	recordLag = (mostPeriods + 4) * recordEvery
	// agesEvery keeps the ages in a waiting process's record close to the truth.
	agesEvery = time.Second
	// pokeGap bounds the cost of a host that begins and ends phases without pause.
	pokeGap = 20 * time.Millisecond
)

// recorder keeps the flight record up to date.
type recorder struct {
	view *view
	root folder.Root
	file *flightrecorder.Recorder
	link *link // nil with the store off
	wake bell

	noted atomic.Bool
	// ticked says that the watchdog reports its revisions, so that the recorder may doze.
	ticked, dozing atomic.Bool
	revision       atomic.Uint64
}

func (r *recorder) tick(revision uint64) {
	r.ticked.Store(true)
	if r.dozing.Load() && revision != r.revision.Load() {
		r.wake.ring()
	}
}

func (r *recorder) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	if !r.view.awaitActivity(ctx, r.wake, timer) {
		return
	}
	written := r.view.take()
	r.save(written)
	flightrecorder.Sweep(r.root)

	excused, period := false, recordEvery
	for r.wake.sleep(ctx, timer, beat.UntilNext(period)) {
		if early := pokeGap - time.Since(written.at); early > 0 && !bell(nil).sleep(ctx, timer, early) {
			return
		}
		if r.link != nil {
			r.link.supervise(period)
		}
		seen, age := r.view.current(), time.Since(written.at)
		changed := seen.revision != written.revision || seen.IntervalMs != written.IntervalMs
		period = r.nextPeriod(seen, changed)
		switch {
		case changed:
		case excused != r.view.isExcused(), age >= millis(written.IntervalMs), age >= agesEvery && seen.hasWaited(0):
			seen = r.view.take()
		default:
			continue
		}
		written, excused = seen, r.view.isExcused()
		r.save(written)
	}
}

func (r *recorder) nextPeriod(seen sight, changed bool) time.Duration {
	doze := !changed && r.ticked.Load()
	r.revision.Store(seen.revision)
	r.dozing.Store(doze)
	if doze {
		return max(recordEvery, min(agesEvery, millis(seen.IntervalMs)))
	}
	return recordEvery * time.Duration(min(1+len(seen.Groups)/groupsPerPeriod, mostPeriods))
}

// awaitActivity keeps a process that has nothing to watch away from the disk and the store.
func (v *view) awaitActivity(ctx context.Context, wake bell, timer *time.Timer) bool {
	for ctx.Err() == nil {
		if v.current(); v.active.Load() {
			return true
		}
		wake.sleep(ctx, timer, beat.UntilNext(time.Second))
	}
	return false
}

func (r *recorder) write() { r.save(r.view.take()) }

func (r *recorder) save(seen sight) {
	snap := *seen.Snapshot
	if snap.State == snapshot.Running && r.view.isExcused() {
		// Or a liveness probe would kill the job that a phase or an operator is sparing.
		snap.Stall = nil
	}
	if err := r.file.Write(&snap); err != nil && !r.noted.Swap(true) {
		r.view.local.Note(fmt.Sprintf("cannot write the flight record: %v; watching goes on. COLLWATCH_RECORD_DIR chooses its place", err))
	}
}

func (r *recorder) leave() {
	last := r.view.take()
	r.save(last)
	r.file.Close()
	if flightrecorder.ExitedCleanly(last.Snapshot) {
		r.file.Retire(last.Snapshot)
	}
}
