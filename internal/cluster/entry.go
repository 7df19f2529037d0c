package cluster

import (
	"encoding/json"
	"time"

	"github.com/collwatch/collwatch/internal/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/store"
)

const (
	// leastRecent is enough to name a process's last work.
	leastRecent = 4
	// recentInJob bounds the finished operations that one diagnosis reads from all of a job's ranks.
	recentInJob = 1 << 17
)

// Entry is a process's item on the ranks shelf: a record whose snapshot has a few more fields.
type Entry struct {
	snapshot.Snapshot
	// Origin is shared by the processes that one command started on one host.
	Origin string `json:"origin,omitempty"`
	// Answered is the latest call that the process had seen before it took the snapshot.
	Answered uint64 `json:"answered,omitempty"`
	// Held says that its deadlines are put off for a peer's phase.
	Held bool `json:"held,omitempty"`
	// Extension is the latest extension that it has read, and ExtendedMs the time left of it.
	Extension  uint64 `json:"extension,omitempty"`
	ExtendedMs int64  `json:"extended_ms,omitempty"`
	// Gone says that a process on the same host found it dead, and stored its last record
	// LagMs after that was written.
	Gone  bool  `json:"gone,omitempty"`
	LagMs int64 `json:"lag_ms,omitempty"`

	// written and born, on the store's clock, span the time for which it is known to have run.
	written, born time.Time
	// live says that it is known to be running now.
	live bool
}

func entryName(processID string) string { return processID + flightrecorder.Extension }

func (e *Entry) encode() ([]byte, error) {
	share := max(recentInJob/max(jobSize(&e.Snapshot), 1), leastRecent)
	e.Recent = e.Recent[max(0, len(e.Recent)-share):]
	payload, err := flightrecorder.Encode(e, &e.Snapshot)
	return flightrecorder.Frame(e.Serial, payload), err
}

// decodeEntry returns nil for what this version cannot read: that process is then unseen.
func decodeEntry(item store.Item) *Entry {
	payload, err := flightrecorder.Payload(item.Value)
	e := new(Entry)
	if err != nil || json.Unmarshal(payload, e) != nil || e.Version != snapshot.Version || e.Process.ID == "" || entryName(e.Process.ID) != item.Name {
		return nil
	}
	e.Upgrade()
	e.written = item.Written.Add(-millis(e.LagMs))
	e.born = e.written.Add(-millis(e.TakenAt - e.Process.StartedAt))
	return e
}

func (e *Entry) presence() flightrecorder.Presence {
	if e.Gone {
		return flightrecorder.Gone
	}
	return flightrecorder.Probe(e.Process)
}

// isStillExiting reports a clean exit whose later handlers are running. They may yet make calls.
func (e *Entry) isStillExiting() bool {
	return e.ExitCode != nil && *e.ExitCode == 0 && e.presence() == flightrecorder.Alive
}

// overdue is how long a process may go unheard before that means something.
func overdue(snap *snapshot.Snapshot) time.Duration { return 3*millis(snap.IntervalMs) + time.Second }
