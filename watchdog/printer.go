package watchdog

import (
	"fmt"
	"time"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	linesBuffered = 256
	flushLimit    = 100 * time.Millisecond
)

// printer writes to standard error for everyone else, since a full pipe blocks the writer.
type printer struct {
	host  Host
	lines chan line
}

// line is text to print, or with done a request to be told when all before it is out.
type line struct {
	text string
	done chan struct{}
	last bool
}

func newPrinter(host Host) *printer { return &printer{host, make(chan line, linesBuffered)} }

func (p *printer) run() {
	for l := range p.lines {
		if l.done == nil {
			p.host.Print(l.text)
			continue
		}
		if close(l.done); l.last {
			return
		}
	}
}

func (p *printer) send(l line) {
	select {
	case p.lines <- l:
	default: // nobody is reading; the flight record has the findings too
	}
}

func (p *printer) flush() { p.sync(false) }
func (p *printer) close() { p.sync(true) }

func (p *printer) sync(last bool) {
	done := make(chan struct{})
	p.send(line{done: done, last: last})
	select {
	case <-done:
	case <-time.After(flushLimit):
	}
}

// say prints a line about a group, or with nil about the process. It does not block.
func (e *Engine) say(group *core.Group, label, message string) {
	rank := snapshot.Unknown
	if group != nil {
		rank = group.GlobalRank()
	}
	if rank == snapshot.Unknown {
		rank = e.peers.Rank()
	}
	prefix := "collwatch"
	if rank != snapshot.Unknown {
		prefix = fmt.Sprintf("collwatch [rank %d]", rank)
	}
	e.printer.send(line{text: fmt.Sprintf("%s: %s: %s\n", prefix, label, report.PrintableLines(message))})
}

// announce prints a line and posts it as a notice.
func (e *Engine) announce(kind NoticeKind, group *core.Group, label, message string) {
	e.say(group, label, message)
	e.post(kind, group, message)
}

func (e *Engine) post(kind NoticeKind, group *core.Group, message string) {
	var id core.GroupID
	if group != nil {
		id = group.ID
	}
	e.notices.post(kind, id, message, 0)
}

// Note prints a line that is no finding.
func (e *Engine) Note(message string) { e.say(nil, "note", message) }

// Introduce says once what is watched, unless that is another rank's to say. The group's rank decides
// where the launcher gives none.
func (e *Engine) Introduce(what string, group core.GroupSpec) {
	e.introduced.Do(func() {
		if rank := e.peers.Rank(); rank > 0 || rank == snapshot.Unknown && group.Rank > 0 {
			return
		}
		var timeout, usual time.Duration
		e.update(func(registry *core.Registry) { timeout, usual = registry.TimeoutOf(nil), e.settings.Timeout })
		limits := fmt.Sprintf("%s after %s", e.Action(), timeout)
		switch {
		case group.Timeout == core.NoDeadline:
			limits = "no timeout applies unless you set COLLWATCH_TIMEOUT, since PyTorch's own cannot be read without the adapter"
		case timeout == core.Off:
			limits = "the timeout is off"
		case usual != core.Off && timeout > usual:
			// PyTorch allows half an hour for making a group, and NCCL's work much less.
			limits = fmt.Sprintf("%s after %s, or later where the program allows it (now %s)", e.Action(), usual, timeout)
		}
		if progress := e.settings.ProgressTimeout; progress > 0 {
			limits += fmt.Sprintf("; the progress timeout is %s", progress)
		}
		e.say(nil, "watching", what+"; "+limits)
	})
}
