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
	// echo matches the errors that a rank gets from a peer's failure, or from its launcher.
	echo = regexp.MustCompile(`(?i)\bDist\w*Error|nccl|gloo|TCPStore|socket timeout|timed out (waiting|initializing)|connection (reset|closed|refused)|broken pipe|` +
		`KeyboardInterrupt|SystemExit|SignalException|signal: Terminated|peer GPU|unspecified launch failure|DeepEP`)
)

// Crash is an error of a rank's own, which it did not catch.
type Crash struct {
	// Error is the first line of the message, with its type.
	Error string
	Stack snapshot.Stack
	// onDevice says that PyTorch's watchdog found it.
	onDevice bool
	// before is the log's next time after it, or zero.
	before time.Time
}

// traceback is the last that a rank has printed. Only PyTorch's hook for uncaught exceptions gives one the rank's prefix.
type traceback struct {
	// frames are those of the exception that is being read, outermost first. It is nil between two.
	frames snapshot.Stack
	// chained says that the next exception came of this one, and isEcho that the first was no error of the rank's own.
	chained, isEcho bool
	crash           *Crash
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
		// What a rank raises once the watchdog has spoken is too late to be the cause.
		t.isEcho = t.isEcho || s.alarmed[rank]
		t.frames, t.chained, all.open[rank] = snapshot.Stack{}, false, t
	case bytes.Contains(text, []byte("exception: CUDA error")):
		if m := deviceFault.FindSubmatch(text); m != nil && !echo.Match(m[1]) && !s.alarmed[rank] {
			all.open[rank] = &traceback{crash: &Crash{Error: shorten(m[1]), onDevice: true, before: at}}
		}
	case t == nil:
	case containsAny(text, "During handling of the above exception", "was the direct cause of the following"):
		t.chained = true
	case t.frames == nil:
	case pythonFrame.Match(text):
		m := pythonFrame.FindSubmatch(text)
		t.frames = append(t.frames[max(0, len(t.frames)-maxFrames):], snapshot.Frame{Function: string(m[3]), File: string(m[1]), Line: int(number(string(m[2])))})
	case exception.Match(text):
		if slices.Reverse(t.frames); echo.Match(text) {
			t.isEcho = t.isEcho || t.crash == nil
		} else if !t.isEcho {
			t.crash = &Crash{Error: shorten(text), Stack: t.frames.Trim()}
			all.undated = append(all.undated, t.crash)
		}
		t.frames = nil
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
