package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/process/handoff"
)

// handover is the latest verdict, for those outside the job.
type handover struct {
	latest atomic.Pointer[judged]
	// writing keeps the files in step with latest.
	writing sync.Mutex
	// postedAt is when the stall's first verdict was written.
	postedAt time.Time
	// ending keeps the verdict, since a round that comes after the waiting ranks have ended finds nothing stalled.
	ending atomic.Bool
	// run is from the latest finding, which may have no verdict.
	run    atomic.String
	hooked atomic.Bool
	// standingBy says that standBy runs.
	standingBy atomic.Bool
}

type judged struct {
	protocol.Judged
	// from is nil for a verdict that the process has come to by itself.
	from *store.Place
}

func (j *judged) forFiles() handoff.Verdict {
	return handoff.Verdict{Text: j.Text, Prints: j.Role&protocol.Prints != 0, Named: j.Role&protocol.Named != 0}
}

func (m *Member) writer() handoff.Writer {
	return handoff.Writer{Getenv: m.config.Getenv, TerminationLog: handoff.TerminationLog}
}

func (m *Member) takeFinding(finding protocol.Judged, from store.Place) {
	m.set(&m.inspector.asked, finding.Level > protocol.Calm)
	next := &judged{finding, &from}
	if finding.Level != protocol.Alarming {
		if m.handover.ending.Load() {
			return
		}
		next = nil
	} else if finding.Text == "" {
		return
	}
	if last := m.handover.latest.Swap(next); (last == nil) != (next == nil) || next != nil && last.Key != next.Key {
		m.local.Go(func() { m.post(m.handover.latest.Load) })
	}
	if next != nil && m.writer().IsUnderRun() && !m.handover.standingBy.Swap(true) {
		m.spawn(m.standBy)
	}
}

func (m *Member) post(verdict func() *judged) {
	m.handover.writing.Lock()
	defer m.handover.writing.Unlock()
	if v := verdict(); v != nil {
		m.handover.postedAt = cmp.Or(m.handover.postedAt, time.Now())
		m.writer().Post(v.forFiles(), time.Since(m.handover.postedAt)+m.current().Patience+2*time.Second)
	} else {
		m.handover.postedAt = time.Time{}
		m.writer().Withdraw()
	}
}

// verdict falls back on what this process can see alone.
func (m *Member) verdict() *judged {
	if latest := m.handover.latest.Load(); latest != nil {
		return latest
	}
	v := report.Verdict(diagnose.Diagnose([]diagnose.Input{{Snapshot: m.current().Snapshot, Liveness: diagnose.Alive, Partial: true}}))
	own := &judged{Judged: protocol.Judged{Verdict: protocol.Verdict{Text: report.Text(v)}, Role: protocol.Prints}}
	own.JSON, _ = json.Marshal(v)
	return own
}

func (m *Member) ending(reason string, v *judged) handoff.Ending {
	ending := handoff.Ending{
		Reason: reason, Verdict: v.forFiles(), JSON: v.JSON, Run: m.handover.run.Load(),
		Evidence: m.recorder.file.JobFolder(), Host: m.process.Host,
	}
	if v.from == nil {
		return ending
	}
	job := jobIn(*v.from)
	ending.Store, ending.Key = job.Store.String(), job.Key
	// The last store is on this host, like the records, which have more.
	if job.folder() != "" && (ending.Evidence == "" || !v.from.Last) {
		ending.Evidence, ending.Host = job.folder(), ""
	}
	return ending
}

func (m *Member) handOff(reason string) {
	v := m.verdict()
	m.writer().End(m.ending(reason, v))
	m.post(func() *judged { return v })
}

// startHook starts the user's command, unless another process of the run is quicker.
func (m *Member) startHook() {
	if m.config.OnVerdict == "" || m.config.Helper == nil || m.handover.hooked.Swap(true) {
		return
	}
	v := m.verdict()
	if run := m.handover.run.Load(); run != "" {
		ctx, cancel := context.WithTimeout(context.Background(), backgroundLimit)
		defer cancel()
		if !m.loop.client.claimHook(ctx, run) {
			return
		}
	}
	if lock, won := m.writer().ClaimHook(); won {
		defer lock.Close()
		if err := m.config.Helper.StartHook(m.config.OnVerdict, v.JSON, lock); err != nil {
			m.note(fmt.Sprintf("the --on-verdict command was not run: %v", err))
		}
	}
}
