package cluster

import (
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/collwatch/collwatch/internal/job/launcher"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/process/handoff"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// addLatecomers adds the ranks on this host that have not started their watchdog.
func (s *source) addLatecomers(snap *snapshot.Snapshot, patience time.Duration) {
	if snap.LongestMeeting() < patience/4 {
		s.late.forget()
		return
	}
	own := &snapshot.Snapshot{Process: s.process, Groups: slices.Clone(snap.Groups)}
	snap.Latecomers = s.late.latest(s, patience/4, func() []snapshot.Process { return launcher.Latecomers(own, s.neighbours.All) })
}

// endLatecomers kills those that this process has waited for until its timeout, since they cannot be told to end.
func (m *Member) endLatecomers(failure protocol.Fail) {
	own := m.current().Snapshot
	if !failure.TimedOut || len(own.Latecomers) == 0 {
		return
	}
	for _, late := range launcher.Latecomers(own, m.neighbours.All) {
		if !slices.Contains(own.Latecomers, late) {
			continue // a peer that is ending looks unwatched for a moment
		}
		// A collwatch run of its own would take the kill for somebody else's.
		if getenv := launcher.GetenvOf(late.PID); getenv(handoff.RunDirVariable) != m.config.Getenv(handoff.RunDirVariable) {
			handoff.Writer{Getenv: getenv}.End(handoff.Ending{Reason: failure.Reason, Verdict: handoff.Verdict{Text: m.verdict().Text}})
		}
		m.note(fmt.Sprintf("killing rank %d (pid %d), which has no watchdog yet", late.Rank, late.PID))
		_ = syscall.Kill(late.PID, syscall.SIGKILL) // a peer may have been quicker
	}
}
