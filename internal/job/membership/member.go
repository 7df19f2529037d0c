// Package membership says which processes form a run, which of them are alive, and which
// generation of a group each holds. It does no I/O and reads no clock, so the ranks of a live
// job, the commands that look at one, and the diagnosis of records all go by the same rules.
//
// A job's key in a store or a folder may be shared by its earlier runs, by processes that
// have been replaced, and by unrelated jobs. [Running] and [Recorded] sort these out, and
// [Run.Inputs] gives the diagnosis what can be trusted of each member.
package membership

import (
	"time"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Presence is what the reader's kernel says about a process.
type Presence int

// The kinds of presence.
const (
	// Elsewhere: on another host, in another container or from before a reboot.
	Elsewhere Presence = iota
	Alive
	// Stopped: by a signal or a debugger.
	Stopped
	Gone
)

// Member is one process: its latest snapshot, and what the reader knows besides. The times of
// all members are taken to be on one clock.
type Member struct {
	*snapshot.Snapshot
	// Origin is shared by the processes that one command started on one host.
	Origin   string
	Presence Presence
	// Heard says that it still reports: it has just answered, or its heartbeat is not overdue.
	Heard bool
	// Excuse says why it would prove nothing if it were not heard.
	Excuse string
}

// Overdue is how long a process may go unheard before that means something.
func Overdue(snap *snapshot.Snapshot) time.Duration {
	return 3*time.Duration(snap.IntervalMs)*time.Millisecond + time.Second
}

// IsFresh reports whether the process's heartbeat is not overdue at now.
func IsFresh(snap *snapshot.Snapshot, now time.Time) bool {
	return now.Sub(time.UnixMilli(snap.TakenAt)) < Overdue(snap)
}

// Liveness puts the kernel's word before the heartbeat. A process that has said its last is not silent.
func (m *Member) Liveness() diagnose.Liveness {
	switch {
	case m.Presence == Gone:
		return diagnose.Dead
	case m.State != snapshot.Running:
		return diagnose.Alive
	case m.Presence == Stopped:
		return diagnose.Stopped
	case m.Heard:
		return diagnose.Alive
	}
	return diagnose.Silent
}

// Reports says that the process runs, and that its snapshot is current.
func (m *Member) Reports() bool { return m.State == snapshot.Running && m.Heard && m.Presence != Gone }

// IsLive says that the process is known to exist, and has not left its job.
func (m *Member) IsLive() bool {
	return m.Reports() || m.State != snapshot.Exited && (m.Presence == Alive || m.Presence == Stopped)
}

// HasDeparted says that the process has died, exited or been ended.
func (m *Member) HasDeparted() bool {
	return m.Presence == Gone || m.State == snapshot.Exited || m.State == snapshot.Ended
}

// ExpectedProcesses is the size of snap's job, if the others hold as many ranks of each group.
func ExpectedProcesses(snap *snapshot.Snapshot) int {
	held := map[string]int{}
	for i := range snap.Groups {
		held[snap.Groups[i].ID]++
	}
	expected := 0
	if len(held) == len(snap.Groups) {
		expected = snap.Process.WorldSize // with several ranks in a process, it may count either
	}
	for i := range snap.Groups {
		expected = max(expected, snap.Groups[i].Size/held[snap.Groups[i].ID])
	}
	return expected
}
