package cluster

import (
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// A stopped process reports nothing, so these judge it from outside, by this host's records.

// holdsUp reports whether a process has long been stopped, and is a server's or has seen a peer stall since.
func holdsUp(m *membership.Member, root folder.Root) bool {
	if m.Liveness() != diagnose.Stopped || m.Heard {
		return false
	}
	hasStalled := func(peer *snapshot.Snapshot) bool { return peer.Stall != nil && peer.TakenAt > m.TakenAt }
	peers := flightrecorder.New(root, folder.UserJobKey(m.Job, m.Attempt), m.Process)
	return m.Server != nil || slices.ContainsFunc(peers.Siblings(), hasStalled)
}

// RecordOf is empty unless the process is being watched.
func RecordOf(process snapshot.Process, records []*snapshot.Snapshot) *snapshot.Snapshot {
	for _, s := range records {
		if p := s.Process; p.PID == process.PID && p.PIDSpace == process.PIDSpace && p.StartTicks == process.StartTicks && s.State == snapshot.Running {
			return s
		}
	}
	return &snapshot.Snapshot{}
}

// StoppedAtWork returns the last record of a server's process that was stopped while it had requests, and the verdict
// on its replica. The record is nil for any other process, and for one that a peer's own deadline covers.
func StoppedAtWork(root folder.Root, stopped snapshot.Process) (*snapshot.Snapshot, diagnose.Verdict) {
	records, _ := flightrecorder.Current(root)
	own := RecordOf(stopped, records)
	if own.Server == nil || !own.Server.Busy || own.IsInPhase() {
		return nil, diagnose.Verdict{}
	}
	var replica membership.Run
	for _, s := range records {
		if s.Server == nil || s.Server.ID != own.Server.ID || s.Server.Replica != own.Server.Replica {
			continue
		}
		m := &membership.Member{Snapshot: s, Presence: flightrecorder.Probe(s.Process), Heard: membership.IsFresh(s, time.Now())}
		// One that waits for a request learns of the stop by itself.
		if m.Presence == membership.Alive && (s.IsTroubled() || s.Step() != nil || s.AwaitedRequest() != nil) {
			return nil, diagnose.Verdict{}
		}
		replica.Members = append(replica.Members, m)
	}
	return own, replica.Diagnose()
}
