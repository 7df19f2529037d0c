package cluster

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/process/handoff"
	"github.com/collwatch/collwatch/internal/process/impatient"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	standingPoll = 25 * time.Millisecond
	// claimLimit keeps a store that has gone with the job from holding up the hook.
	claimLimit = 3 * time.Second
)

// standing is what a process has told `collwatch run` of its stall.
type standing struct {
	// key is that of the verdict, and at is zero if none has been written.
	key string
	at  time.Time
	// givenUp says that the stall has lasted until the program's own timeout. Its end is then no recovery.
	givenUp bool
	// stalledAt is when the stall was last seen, and finished counts the collectives up to a moment after that.
	stalledAt time.Time
	finished  uint64
}

// isOver is for a stall that has ended. One that the program has given up on is over once the program works on.
func (s *standing) isOver(now *snapshot.Snapshot) bool {
	var finished uint64
	for _, group := range now.Groups {
		finished += group.Finished
	}
	since := time.Since(s.stalledAt)
	if since < echoWindow { // giving up releases what was queued
		s.finished = finished
	}
	return !s.givenUp || finished > s.finished || since > handoff.StandsFor
}

// standBy keeps the verdict ready for a `collwatch run` whose command ends before collwatch acts.
func (m *Member) standBy() {
	var told standing
	for {
		seen, v := m.current(), m.handover.latest.Load()
		switch stall := seen.Snapshot.Stall; {
		case v != nil && stall != nil:
			// The program's clock starts a little before collwatch's.
			told.givenUp = stall.OwnTimeoutMs > 0 && millis(stall.AgeMs)+seen.Age >= millis(stall.OwnTimeoutMs)/10*9
			told.stalledAt = time.Now()
			// An engine may take any time to load, so whatever else ends it then is the cause.
			loads := seen.Snapshot.Server != nil && seen.Snapshot.Server.TimeoutMs == 0 && !told.givenUp
			if !loads && (v.Key != told.key || time.Since(told.at) >= handoff.RenewEvery) {
				m.writer().Stand(m.ending(stall.Message, v))
				told.key, told.at = v.Key, time.Now()
			}
		case (v == nil || len(seen.Snapshot.Faults) == 0) && told.isOver(seen.Snapshot):
			m.standDown(&told)
		}
		if v == nil && told.at.IsZero() {
			// A verdict that comes meanwhile is for this goroutine or a new one, and not for both.
			if m.handover.standingBy.Store(false); m.handover.latest.Load() == nil || m.handover.standingBy.Swap(true) {
				return
			}
		}
		select {
		case <-time.After(standingPoll):
		case <-m.stopped:
			// The last snapshot keeps a stall that has only just ended.
			if state := m.current().Snapshot.State; !told.givenUp && (state == snapshot.Off ||
				state == snapshot.Exited && millis(m.local.Snapshot().SinceProgressMs) < echoWindow) {
				m.standDown(&told)
			}
			return
		}
	}
}

func (m *Member) standDown(told *standing) {
	if !told.at.IsZero() {
		m.writer().Clear()
	}
	*told = standing{}
}

// ClaimHook is for `collwatch run`. It reports false if the user's command has been started elsewhere in the job.
func ClaimHook(ending handoff.Ending, getenv func(string) string) bool {
	setting := getenv("COLLWATCH_STORE")
	if filepath.IsAbs(ending.Store) {
		setting = ending.Store
	}
	open, _ := store.Parse(cmp.Or(setting, "off"), getenv)
	if open == nil || ending.Run == "" {
		return true
	}
	shared := open()
	defer shared.Close()
	ctx, cancel := context.WithTimeout(context.Background(), claimLimit)
	defer cancel()
	caller := impatient.Caller{Go: func(task func()) { go task() }}
	won, err := impatient.Call(&caller, claimLimit, func() (bool, error) { return Job{shared, ending.Key}.claimHook(ctx, ending.Run), nil })
	return won || err != nil
}

// claimHook takes a store that fails for a win, since twice is better than never.
func (j Job) claimHook(ctx context.Context, run string) bool {
	won, err := j.post(ctx, store.Messages, protocol.HookKind+"-"+run, struct{}{})
	return won || err != nil
}
