package torchlog

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

const maxErrorLength = 200

var (
	pythonFrame = regexp.MustCompile(`^\s*File "+([^"]+)"+, line (\d{1,9})(?:, in ([^\s"]+))?`)
	exception   = regexp.MustCompile(`^ (?:[A-Za-z_][\w.<>]*\.)?[A-Z_]\w*(?::\s.*|\s*)$`)
	deviceFault = regexp.MustCompile(`watchdog thread terminated with exception: (CUDA error: .*)`)
	// echo matches the errors that a rank gets from a peer's failure, and interruption those from its launcher or its user.
	echo = regexp.MustCompile(`(?i)\bDist\w*Error|nccl|gloo|TCPStore|socket timeout|timed out (waiting|initializing)|connection (reset|closed) by (remote )?peer|` +
		`monitoredBarrier|mismatch between collectives|peer GPU|unspecified launch failure|DeepEP`)
	interruption = regexp.MustCompile(`KeyboardInterrupt|SystemExit|SignalException|signal: Terminated|Broken pipe`)
)

// Crash is an error that a rank did not catch.
type Crash struct {
	// Error is the first line of the message, with its type.
	Error string
	Stack snapshot.Stack
	// onDevice says that PyTorch's watchdog found it, and isEcho that it may be a peer's doing.
	onDevice, isEcho bool
	// follows is the last line that the rank's watchdog had written, or nil.
	follows *Line
	// before is the log's next time after it, or zero.
	before time.Time
}

// traceback is the last that a rank has printed. Only PyTorch's hook for uncaught exceptions gives one the rank's prefix.
type traceback struct {
	// frames are those of the exception that is being read, outermost first. It is nil between two.
	frames snapshot.Stack
	// chained says that the next exception came of this one, and settled that those still to come tell nothing of the cause.
	chained, settled bool
	crash            *Crash
}

type tracebacks struct {
	open map[int]*traceback
	// undated wait for a time that is later than last.
	undated []*Crash
	last    time.Time
}

func (s *Scanner) takeTraceback(rank int, at time.Time, text []byte) {
	all, t := &s.tracebacks, s.tracebacks.open[rank]
	switch {
	case bytes.HasPrefix(text, []byte(" Traceback (most recent call last):")):
		if t == nil || !t.chained {
			t = &traceback{}
		}
		t.frames, t.chained, all.open[rank] = snapshot.Stack{}, false, t
	case bytes.Contains(text, []byte("exception: CUDA error")):
		if m := deviceFault.FindSubmatch(text); m != nil && (t == nil || t.crash == nil || !t.crash.onDevice) {
			all.open[rank] = &traceback{crash: &Crash{Error: shorten(m[1]), onDevice: true, isEcho: echo.Match(m[1]), before: at, follows: s.lastAlarm[rank]}}
		}
	case t == nil:
	case containsAny(text, "During handling of the above exception", "was the direct cause of the following"):
		t.chained = true
	case t.frames == nil:
	case pythonFrame.Match(text):
		m := pythonFrame.FindSubmatch(text)
		t.frames = append(t.frames[max(0, len(t.frames)-maxFrames):], snapshot.Frame{Function: string(m[3]), File: string(m[1]), Line: int(number(string(m[2])))})
	case exception.Match(text):
		slices.Reverse(t.frames)
		isEcho, interrupted := echo.Match(text), interruption.Match(text)
		if !t.settled && !interrupted && (!isEcho || t.crash == nil) {
			t.crash = &Crash{Error: shorten(text), Stack: t.frames.Trim(), isEcho: isEcho, follows: s.lastAlarm[rank]}
			all.undated = append(all.undated, t.crash)
		}
		t.frames, t.settled = nil, t.settled || isEcho || interrupted
	}
}

func shorten(text []byte) string {
	words := strings.TrimSpace(string(text))
	if len(words) > maxErrorLength {
		words = strings.ToValidUTF8(words[:maxErrorLength], "") + "..."
	}
	return words
}

// date takes the next time in the log. One that goes back is from another file, joined to this one, and says nothing.
func (all *tracebacks) date(at time.Time) {
	for _, crash := range all.undated {
		if !at.Before(all.last) {
			crash.before = at
		}
	}
	all.undated, all.last = nil, at
}

func (all *tracebacks) forget() { clear(all.open) }

func (all *tracebacks) crashes() (lines []*Line) {
	for rank, t := range all.open {
		if t.crash != nil {
			line := newLine(rank, t.crash.before)
			line.crash, lines = t.crash, append(lines, line)
		}
	}
	return lines
}
