package cluster

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/process/beat"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	recordEvery = 100 * time.Millisecond
	// A record of many groups costs more to write, and is written less often.
	groupsPerPeriod, mostPeriods = 25, 4
	// recordLag is the most that a dead process's record is taken to be behind.
	recordLag = (mostPeriods + 4) * recordEvery
	// agesEvery keeps the ages in a waiting process's record close to the truth.
	agesEvery = time.Second
)

// recorder keeps the flight record up to date.
type recorder struct {
	*source
	file *flightrecorder.Recorder
	wake chan struct{}

	noted atomic.Bool
	// ticked says that the watchdog reports its revisions, so that the recorder may doze.
	ticked, dozing           atomic.Bool
	revision                 atomic.Uint64
	heldUntil, extendedUntil atomic.Time
}

func (r *recorder) tick(revision uint64) {
	if r.ticked.Store(true); r.dozing.Load() && revision != r.revision.Load() {
		signal(r.wake)
	}
}

func (r *recorder) excuse(hold protocol.Hold) {
	until := &r.heldUntil
	if hold.Source == protocol.OperatorHold {
		until = &r.extendedUntil
	}
	until.Store(time.Now().Add(hold.For))
	signal(r.wake)
}

func (r *recorder) isExcused() bool {
	return time.Now().Before(r.heldUntil.Load()) || time.Now().Before(r.extendedUntil.Load())
}

// run calls begun after the first write. A process with nothing to watch leaves no file.
func (r *recorder) run(ctx context.Context, begun func()) {
	defer r.file.Close()
	var written time.Time
	var inspected uint64
	for excused, timer := false, time.NewTimer(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-r.wake:
		}
		seen, age := r.current(), time.Since(written)
		changed := r.revision.Swap(seen.revision) != seen.revision || seen.inspected != inspected || written.IsZero()
		inspected = seen.inspected
		heartbeat := millis(seen.Snapshot.IntervalMs)
		period := recordEvery * time.Duration(min(1+len(seen.Snapshot.Groups)/groupsPerPeriod, mostPeriods))
		if r.dozing.Store(!r.active.Load() || !changed && r.ticked.Load()); r.dozing.Load() {
			period = min(agesEvery, heartbeat)
		}
		timer.Reset(beat.UntilNext(period))

		switch waiting, _ := seen.Snapshot.LongestWait(); {
		case !r.active.Load():
			continue
		case changed:
			r.save(seen.Snapshot)
		case excused != r.isExcused(), age >= heartbeat, age >= agesEvery && waiting != nil:
			r.write()
		default:
			continue
		}
		if written.IsZero() {
			begun()
		}
		written, excused = time.Now(), r.isExcused()
	}
}

func (r *recorder) write() { r.save(r.take()) }

func (r *recorder) save(snap *snapshot.Snapshot) {
	if snap.State == snapshot.Running && r.isExcused() {
		snap = new(*snap)
		snap.Stall = nil // or a liveness probe would kill the job that a phase or an operator is sparing
	}
	if err := r.file.Write(snap); err != nil && !r.noted.Swap(true) {
		r.note(fmt.Sprintf("cannot write the flight record: %v; watching goes on. COLLWATCH_RECORD_DIR chooses its place", err))
	}
}

func (r *recorder) leave() {
	last := r.take()
	r.save(last)
	if r.file.Close(); last.ExitedCleanly() {
		r.file.Retire(last, func(records []*snapshot.Snapshot) bool { return disagree(last, records) })
	}
}

func millis(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }
