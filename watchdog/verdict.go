package watchdog

import (
	"strings"
	"time"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/job/protocol"
)

// Verdict is the ranks' diagnosis of a stall.
type Verdict struct {
	Text string
	JSON []byte
	key  string
}

// Verdict returns nil unless the job is stalled. It is the same value until the kind or the culprits change.
func (e *Engine) Verdict() *Verdict { return e.verdict.Load() }

func (e *Engine) keepVerdict(judged protocol.Judged) {
	switch last := e.verdict.Load(); {
	case judged.Level != protocol.Alarming:
		e.verdict.Store(nil)
	case judged.Text != "" && (last == nil || last.key != judged.Key):
		e.verdict.Store(&Verdict{judged.Text, judged.JSON, judged.Key})
	}
}

// announceVerdict prints it whole on one rank of each host, and its first line on the others. The lock is held,
// so that no all-clear can come between the look and the line.
func (e *Engine) announceVerdict(registry *core.Registry, a protocol.Announce) {
	text, troubled := strings.TrimRight(a.Verdict, "\n"), registry.Stalled() || registry.Failed(nil) != nil
	if a.Role&protocol.Troubled != 0 && !troubled {
		return
	}
	e.notices.post(NoticeVerdict, 0, text, 0)
	if a.Role&protocol.Prints == 0 {
		// A rank that has just got going may have ended its peers' stall.
		if !troubled && registry.SinceProgress() < registry.Patience(time.Minute)/2 {
			return
		}
		text, _, _ = strings.Cut(text, "\n")
	}
	e.say(nil, "verdict", text)
}
