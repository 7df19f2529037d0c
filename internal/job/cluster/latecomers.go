package cluster

import (
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/collwatch/collwatch/internal/job/launcher"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/process/handoff"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// lateRanks keeps the ranks on this host that have not started their watchdog. Reading /proc
// can block, so a snapshot has what an earlier one set off a search for.
type lateRanks struct {
	mu        sync.Mutex
	found     []snapshot.Process
	searching bool
	// searchedAt is when the last search ended.
	searchedAt time.Time
}

func (s *source) addLatecomers(snap *snapshot.Snapshot, patience time.Duration) {
	l := &s.late
	l.mu.Lock()
	defer l.mu.Unlock()
	if snap.LongestMeeting() < patience/4 {
		l.found = nil
		return
	}
	if snap.Latecomers = l.found; l.searching || time.Since(l.searchedAt) < patience/4 {
		return
	}
	l.searching = true
	s.local.Go(func() {
		found := launcher.Latecomers(s.place, s.process)
		l.mu.Lock()
		defer l.mu.Unlock()
		l.found, l.searching, l.searchedAt = found, false, time.Now()
	})
}

// endLatecomers kills those that this process has been waiting for, since they cannot be told to end.
func (m *Member) endLatecomers(reason string) {
	if len(m.current().Snapshot.Latecomers) == 0 {
		return
	}
	for _, late := range launcher.Latecomers(m.place, m.process) {
		// A collwatch run of its own would take the kill for somebody else's.
		if getenv := launcher.GetenvOf(late.PID); getenv(handoff.RunDirVariable) != m.config.Getenv(handoff.RunDirVariable) {
			handoff.Writer{Getenv: getenv}.End(handoff.Ending{Reason: reason, Verdict: handoff.Verdict{Text: m.verdict().Text}})
		}
		m.local.Apply(protocol.Note{Message: fmt.Sprintf("killing rank %d (pid %d), which has no watchdog yet", late.Rank, late.PID)})
		_ = syscall.Kill(late.PID, syscall.SIGKILL) // a peer may have been quicker
	}
}
