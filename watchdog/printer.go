package watchdog

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	linesBuffered = 256
	// For the second half of a flush, lines no longer wait to learn whether another rank prints them.
	flushLimit = 200 * time.Millisecond
)

// SharedLog is a Host whose standard error other ranks may write to as well. Its methods may block.
type SharedLog interface {
	// Claim reports false if another rank has just spoken of the topic.
	Claim(topic string) bool
	// Break returns what must come before a line for it to start at the margin.
	Break(important bool) string
}

// printer writes to standard error for everyone else, since a full pipe blocks the writer.
type printer struct {
	host  Host
	lines chan line
	// hurried is closed once a flush has found the shared log slow.
	hurried chan struct{}
	hurry   func()
	// warned says that the present stall's warning was this rank's to print.
	warned bool
}

// line is text to print, or with done a request to be told when all before it is out.
type line struct {
	prefix, label, message string
	done                   chan struct{}
	last                   bool
}

func newPrinter(host Host) *printer {
	p := &printer{host: host, lines: make(chan line, linesBuffered), hurried: make(chan struct{})}
	p.hurry = sync.OnceFunc(func() { close(p.hurried) })
	return p
}

func (p *printer) run() {
	for l := range p.lines {
		if l.done == nil {
			p.print(l)
			continue
		}
		if close(l.done); l.last {
			return
		}
	}
}

func (p *printer) print(l line) {
	text := fmt.Sprintf("%s: %s: %s\n", l.prefix, l.label, report.PrintableLines(l.message))
	if log, isShared := p.host.(SharedLog); isShared {
		claim := func(topic string) bool { return unlessHurried(p, true, func() bool { return log.Claim(topic) }) }
		if !p.speaks(claim, l) {
			return
		}
		text = unlessHurried(p, "", func() string { return log.Break(l.label != "note" && l.label != "watching") }) + text
	}
	p.host.Print(text)
}

// unlessHurried gives up on a disk for a process that is about to end: a line said twice is better than one lost.
func unlessHurried[T any](p *printer, fallback T, ask func() T) T {
	answer := make(chan T, 1)
	go func() { answer <- ask() }()
	select {
	case given := <-answer:
		return given
	case <-p.hurried:
		return fallback
	}
}

// speaks leaves to one rank what all of them have to say.
func (p *printer) speaks(claim func(topic string) bool, l line) (speaks bool) {
	switch isWhole := strings.Contains(l.message, "\n"); {
	case isWhole && l.label == "verdict":
		claim(l.label)
		return true
	case isWhole:
		return true
	case l.label == "warning":
		speaks = claim(l.label)
		p.warned = p.warned || speaks
		return speaks
	case l.label == "all clear":
		speaks, p.warned = p.warned, false
		return speaks
	case l.label == "timeout" || l.label == "failure":
		claim("NCCL error") // the exit will cause them
		return claim("ending")
	case l.label == "verdict" || l.label == "NCCL error":
		return claim(l.label)
	case l.label == "note":
		return claim(l.message)
	}
	return true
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
	defer time.AfterFunc(flushLimit/2, p.hurry).Stop()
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
	e.printer.send(line{prefix: prefix, label: label, message: message})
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
		var ofServer string
		e.update(func(registry *core.Registry) {
			timeout, usual, ofServer = registry.TimeoutOf(nil), e.settings.Timeout, registry.DescribeStepTimeout()
		})
		limits := fmt.Sprintf("%s after %s", e.Action(), timeout)
		switch {
		case ofServer != "":
			limits = fmt.Sprintf("%s after %s", e.Action(), ofServer)
		case group.Timeout == core.NoDeadline:
			limits = "no timeout applies unless you set COLLWATCH_TIMEOUT, since PyTorch's own is off, or cannot be read without the adapter"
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
