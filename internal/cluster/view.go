package cluster

import (
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/launcher"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// view takes the process's snapshots and fills in who and when. They are shared, so
// nobody changes one.
type view struct {
	local   Local
	place   launcher.Place
	process snapshot.Process

	// active is set once there has been anything to watch.
	active atomic.Bool
	// recoveries counts the times that the process has run again after a failure.
	recoveries atomic.Uint64
	// heldUntil and extendedUntil are the ends of the holds for a peer's phase and for an operator.
	heldUntil, extendedUntil atomic.Time

	mu     sync.Mutex
	serial uint64
	last   sight
	// final, once set, is published instead of fresh snapshots.
	final *snapshot.Snapshot
}

// sight is a snapshot, with the revision and the moment that it shows.
type sight struct {
	*snapshot.Snapshot
	revision uint64
	at       time.Time
}

// take returns a new snapshot with the next serial.
func (v *view) take() sight {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.takeLocked()
}

// current is take, but makes do with the last snapshot if only its ages are out of date.
func (v *view) current() sight {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.last.Snapshot != nil && (v.isOver() || v.local.Revision() == v.last.revision) {
		return v.last
	}
	return v.takeLocked()
}

// isOver says that Local must not be asked any more.
func (v *view) isOver() bool { return v.final != nil && v.final.State != snapshot.Ended }

func (v *view) takeLocked() sight {
	next := sight{revision: v.last.revision, at: time.Now()}
	interval := pace(time.Minute).heartbeat()
	if !v.isOver() {
		interval = paceOf(v.local).heartbeat()
		next.revision = v.local.Revision()
		next.Snapshot = v.local.Snapshot()
		next.State = snapshot.Running
		if v.final != nil && hasNewGroup(next.Snapshot, v.final) {
			v.final = nil
			v.recoveries.Inc()
		}
	}
	if v.final != nil {
		frozen := *v.final
		next.Snapshot = &frozen
	}
	v.serial++
	next.Version, next.Job, next.Attempt, next.Process = snapshot.Version, v.place.Job, v.place.Attempt, v.process
	next.Serial, next.TakenAt, next.IntervalMs = v.serial, next.at.UnixMilli(), interval.Milliseconds()
	if len(next.Groups)+len(next.HostCalls)+len(next.Replays)+len(next.Faults) > 0 || next.Phase != nil || next.Stall != nil {
		v.active.Store(true)
	}
	v.last = next
	return next
}

func hasNewGroup(now, before *snapshot.Snapshot) bool {
	inUse := make(map[string]bool, len(before.Groups))
	for i := range before.Groups {
		inUse[before.Groups[i].ID] = inUse[before.Groups[i].ID] || !before.Groups[i].Left
	}
	return slices.ContainsFunc(now.Groups, func(group snapshot.Group) bool { return !group.Left && !inUse[group.ID] })
}

// freeze keeps the present snapshot for good. A failure's evidence outranks a later exit.
func (v *view) freeze(state snapshot.State, exitCode *int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	final := *v.takeLocked().Snapshot
	if v.final == nil {
		final.State, final.ExitCode = state, exitCode
		v.final = &final
		v.takeLocked()
	}
}

func (v *view) turnOff(reason string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.final != nil {
		return
	}
	var final snapshot.Snapshot
	if v.last.Snapshot != nil {
		final = *v.last.Snapshot
	}
	final.State, final.OffReason, final.Stall, final.Phase = snapshot.Off, reason, nil, nil
	v.final = &final
	v.takeLocked()
}

func (v *view) isExtended() bool { return time.Now().Before(v.extendedUntil.Load()) }

func (v *view) isExcused() bool { return v.isExtended() || time.Now().Before(v.heldUntil.Load()) }

// longestWait is the group whose first work has gone longest without progress, or nil.
// Waiting in a group whose timeout is off is no stall, and does not count.
func longestWait(snap *snapshot.Snapshot) (group *snapshot.Group, age time.Duration) {
	for i := range snap.Groups {
		candidate := &snap.Groups[i]
		if candidate.TimeoutMs == 0 || candidate.Left {
			continue
		}
		for _, work := range candidate.Pending {
			if group == nil || millis(work.AgeMs) > age {
				group, age = candidate, millis(work.AgeMs)
			}
		}
	}
	return group, age
}

// hasWaited reports whether some work has by now made no progress for d.
func (s sight) hasWaited(d time.Duration) bool {
	group, age := longestWait(s.Snapshot)
	return group != nil && age+time.Since(s.at) >= d
}

// hasAwaitedRequest reports whether a server's wait for a request has by now lasted for d.
func (s sight) hasAwaitedRequest(d time.Duration) bool {
	work := awaitedRequest(s.Snapshot)
	return work != nil && millis(work.AgeMs)+time.Since(s.at) >= d
}

func awaitedRequest(snap *snapshot.Snapshot) (oldest *snapshot.Work) {
	for i := range snap.Groups {
		if pending := snap.Groups[i].Pending; len(pending) > 0 && pending[0].Request && (oldest == nil || pending[0].AgeMs > oldest.AgeMs) {
			oldest = &pending[0]
		}
	}
	return oldest
}

func isTroubled(snap *snapshot.Snapshot) bool { return snap.Stall != nil || len(snap.Faults) > 0 }

// jobSize is the number of ranks, as far as one snapshot shows it.
func jobSize(snap *snapshot.Snapshot) int {
	size := snap.Process.WorldSize
	for i := range snap.Groups {
		size = max(size, snap.Groups[i].Size)
	}
	return size
}
