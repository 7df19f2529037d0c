package cluster

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/job/launcher"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// source takes the process's snapshots and fills in who and when. They are shared, so
// nobody changes one.
type source struct {
	local   Local
	place   launcher.Place
	process snapshot.Process
	started time.Time
	// active is set once there has been anything to watch.
	active     atomic.Bool
	late       lookout[[]snapshot.Process]
	inspector  inspector
	neighbours *neighbours
	jobStore   jobStoreUse
	// changes counts whatever besides Local makes the last snapshot out of date, and poke follows each.
	changes  atomic.Uint64
	poke     func()
	patience atomic.Duration
	// stragglers are its own ranks among the job's.
	stragglers atomic.Pointer[[]snapshot.Straggler]

	mu   sync.Mutex
	last sample
	// final, once set, is published instead of fresh snapshots.
	final *snapshot.Snapshot
	// stalled is the last snapshot with a stall and no fault, and changedAt when the first other one followed it.
	stalled   *snapshot.Snapshot
	changedAt time.Time
}

// echoWindow is how long after a peer's exit the order to end may come. The exit fails or
// releases what this process waits in, and so would wipe out the evidence.
const echoWindow = 1500 * time.Millisecond

// sample is an observation, with the revision and the moment that it shows.
type sample struct {
	protocol.Observed
	revision, inspected, serial uint64
	at                          time.Time
}

func (s *source) changed() {
	s.changes.Inc()
	s.poke()
}

func (s *source) note(message string) { s.local.Apply(protocol.Note{Message: message}) }

// pace is that of the last snapshot. It takes no lock.
func (s *source) pace() protocol.Pace { return protocol.Pace(s.patience.Load()) }

// take returns a new snapshot with the next serial.
func (s *source) take() *snapshot.Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refresh()
	return s.last.Snapshot
}

// current makes do with the last snapshot if only its ages are out of date.
func (s *source) current() sample {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.last.Snapshot == nil || !s.isOver() && (s.local.Revision() != s.last.revision || s.changes.Load() != s.last.inspected) {
		s.refresh()
	}
	s.last.Age = time.Since(s.last.at)
	return s.last
}

// isOver says that Local must not be asked any more.
func (s *source) isOver() bool { return s.final != nil && s.final.State != snapshot.Ended }

func (s *source) refresh() {
	next, snap := &s.last, s.final
	if !s.isOver() {
		next.Patience, next.Timeout = s.local.Limits()
		next.inspected = s.changes.Load()
		next.revision, snap = s.local.Revision(), s.local.Snapshot()
		snap.State, snap.JobStore = snapshot.Running, s.jobStore.describe()
		if own := s.stragglers.Load(); own != nil {
			snap.Stragglers = *own
		}
		patience := cmp.Or(next.Patience, time.Minute)
		s.patience.Store(patience)
		snap.IntervalMs = s.pace().Heartbeat().Milliseconds()
		s.addLatecomers(snap, patience)
		if s.final == nil {
			s.addInspection(snap, patience)
			s.addActivity(snap)
		}
		if rank := s.process.Rank; rank == snapshot.Unknown && s.place.RankByGroup && len(snap.Groups) > 0 {
			snap.AssumeGlobalRank(slices.MaxFunc(snap.Groups, func(a, b snapshot.Group) int { return a.Size - b.Size }).Rank)
		} else {
			snap.AssumeGlobalRank(rank)
		}
		// A stall outlives its work by a tick.
		waiting, _ := snap.LongestWait()
		if snap.Stall != nil && len(snap.Faults) == 0 && (waiting != nil || snap.Stall.Group == "" || len(snap.HostCalls) > 0) {
			s.stalled, s.changedAt = snap, time.Time{}
		} else if s.changedAt.IsZero() {
			s.changedAt = time.Now()
		}
		if s.final != nil && snap.HasNewGroup(s.final) {
			s.final, s.stalled = nil, nil
			next.Recoveries++
		}
	}
	if s.final != nil {
		snap = new(*s.final)
	}
	next.Snapshot, next.at, next.serial = snap, time.Now(), next.serial+1
	snap.Version, snap.Job, snap.Attempt, snap.Process = snapshot.Version, s.place.Job, s.place.Attempt, s.process
	if snap.Schedules() { // a rank that it has inherited is not its own
		snap.Process.Rank, snap.Process.WorldSize = snapshot.Unknown, 0
	}
	snap.Serial, snap.TakenAt = next.serial, next.at.UnixMilli()
	// The wall clock may have been set since the start.
	snap.Process.StartedAt = next.at.Add(-next.at.Sub(s.started)).UnixMilli()
	if len(snap.Groups)+len(snap.HostCalls)+len(snap.Replays) > 0 || snap.Phase != nil || snap.Server != nil || snap.IsTroubled() {
		s.active.Store(true)
	}
}

// freeze keeps the present snapshot for good. A failure's evidence outranks a later exit.
func (s *source) freeze(state snapshot.State, exitCode *int, offReason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if state != snapshot.Off { // after a panic, Local cannot be trusted
		s.refresh()
	}
	if s.final != nil {
		return
	}
	s.final = new(*cmp.Or(s.last.Snapshot, &snapshot.Snapshot{}))
	failed := state == snapshot.Ended || exitCode != nil && *exitCode != 0
	ownFault := slices.ContainsFunc(s.final.Faults, func(f snapshot.Fault) bool { return f.Kind == snapshot.DeviceFault })
	if failed && !ownFault && s.stalled != nil && time.Since(s.changedAt) < echoWindow {
		inspection := cmp.Or(s.stalled.Inspection, s.final.Inspection)
		s.final = new(*s.stalled)
		s.final.Inspection = inspection
	}
	if s.final.State, s.final.ExitCode = state, exitCode; state == snapshot.Off {
		s.final.Mute(offReason)
		s.final.Phase = nil
		s.active.Store(true) // it may have had groups that no snapshot has shown yet
	}
	s.refresh()
}

// addDump follows freeze.
func (s *source) addDump(dump *snapshot.GPUDump) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.final != nil {
		s.final.GPUDump = dump
		s.refresh()
	}
}
