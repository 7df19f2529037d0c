package watchdog

import (
	"fmt"
	"time"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/job/protocol"
)

// ExitCode is COLLWATCH_EXIT_CODE.
const ExitCode = core.ExitCode

const (
	consultLimit = 150 * time.Millisecond
	endLimit     = 300 * time.Millisecond
	// faultGrace lets a program that has seen the same error report it in its own words.
	faultGrace = 2 * time.Second
)

// incident is the action that is due, and the abort that is under way.
type incident struct {
	due   *cause
	dueAt core.Time
	// aborted is nil unless work from before ticket has yet to be released.
	aborted   *cause
	abortedAt core.Time
	ticket    core.Ticket
}

func (i *incident) isUrgent(now core.Time) bool {
	return i.due != nil && i.dueAt <= now+faultGrace || i.aborted != nil
}

type cause struct {
	reason string
	// group is where the stuck work is; nil if it has none.
	group *core.Group
	// stuckOnHost says that it is a host call.
	stuckOnHost bool
	// diagnosed says that the peers have had their say.
	diagnosed bool
	// unposted says that its notice waits for the action, so that a check after the notice finds the trouble.
	unposted bool
	// recoverable says that the program has not asked for an early end after such an error.
	recoverable bool
	// device is set for a device fault.
	device *core.Device
	// timedOut says that some rank has had its whole timeout. Any other end is early.
	timedOut bool
	reprieve
}

func (c *cause) failure() protocol.Fail { return protocol.Fail{Reason: c.reason, TimedOut: c.timedOut} }

// handled reports whether the program has dealt with a fault itself, by unregistering what it hit.
func (c *cause) handled(registry *core.Registry) bool {
	return (c.group != nil && c.group.Unregistered()) || (c.device != nil && !registry.Holds(c.device))
}

func (e *Engine) timedOut(finding core.Finding) {
	defer func() { e.deciding.Store(e.exiting.Load()) }()
	// The peers may know of a phase or an extension, and the work may finish meanwhile.
	e.peers.Consult(consultLimit)
	var excused bool
	e.update(func(registry *core.Registry) {
		if excused = e.incident.aborted != nil || registry.Held() || registry.Overdue(nil) == ""; excused {
			registry.Reprieve()
		}
	})
	if excused {
		return
	}
	e.failures.Inc()
	e.say(finding.Group, "timeout", finding.Message)
	e.act(cause{reason: finding.Message, group: finding.Group, stuckOnHost: !finding.OnGPU, unposted: true, timedOut: true})
}

// HoldRelease keeps a program that has given up on a group's work from releasing it before the deadline,
// which would wipe out the evidence and let the program run on with wrong numbers.
func (e *Engine) HoldRelease(id core.GroupID) {
	var left time.Duration
	_ = e.WithGroup(id, func(registry *core.Registry, group *core.Group) { left = registry.GraceLeft(group) })
	if left > 0 && e.Action() == core.Exit {
		e.await(e.stop, left+time.Second)
	}
	if e.exiting.Load() {
		e.await(nil, core.Off)
	}
}

// reportFault announces an error from CUDA or NCCL, and if it has stranded work, schedules
// the action. The lock is held.
func (e *Engine) reportFault(registry *core.Registry, label string, c cause) {
	if e.exiting.Load() {
		return // a peer's exit has caused it, or the dump of the GPU
	}
	e.failures.Inc()
	e.announce(NoticeFailure, c.group, label, c.reason)
	e.peers.Poke()
	grace := registry.Patience(faultGrace)
	if e.settings.FaultTolerant && c.device == nil || c.recoverable {
		grace = registry.TimeoutOf(c.group)
	}
	if !c.handled(registry) && grace != core.Off {
		e.schedule(registry, c, grace)
	}
}

// schedule has the keeper act. The lock is held.
func (e *Engine) schedule(registry *core.Registry, c cause, after time.Duration) {
	at, due := registry.Now()+after, e.incident.due
	if e.incident.aborted == nil && (due == nil || at < e.incident.dueAt || c.timedOut) {
		c.reprieve = newReprieve(registry, due)
		e.incident.due, e.incident.dueAt = &c, at
		poke(e.wake)
	}
}

func (e *Engine) followIncident() {
	var due, stuck *cause
	e.update(func(registry *core.Registry) {
		now, i, grace := registry.Now(), &e.incident, e.settings.AbortGrace
		switch {
		case i.due != nil && now >= i.dueAt:
			if due, i.due = i.due, nil; due.handled(registry) {
				due = nil
			}
		case i.aborted == nil:
			// A failed group has no deadline, and its graphs can still be launched.
			if e.Action() == core.Abort && grace != core.Off && i.due == nil {
				if group := registry.StuckAfterFailure(grace); group != nil {
					stuck = &cause{reason: group.Failure(), timedOut: true}
				}
			}
		case !registry.Unfinished(i.ticket):
			i.aborted = nil
		case grace != core.Off && now-i.abortedAt >= grace:
			stuck = i.aborted
		}
	})
	if due != nil && !e.spare(due) {
		if !due.diagnosed {
			e.peers.Consult(consultLimit)
		}
		e.act(*due)
	}
	if stuck != nil {
		e.exit(*stuck, fmt.Sprintf("the work was not released in time; COLLWATCH_ABORT_GRACE is %s", e.settings.AbortGrace))
	}
}

func (e *Engine) act(c cause) {
	switch e.Action() {
	case core.Exit:
		e.postFailure(c)
		e.exit(c, "COLLWATCH_ACTION is exit")
	case core.Abort:
		e.abort(c)
	case core.Report:
		e.deciding.Store(false)
		e.postFailure(c)
		e.peers.Reported()
	}
}

func (e *Engine) postFailure(c cause) {
	if c.unposted {
		e.post(NoticeFailure, c.group, c.reason)
	}
}

// exit releases nothing first: a released kernel hands the program wrong numbers and no error.
func (e *Engine) exit(c cause, why string) {
	e.exiting.Store(true)
	e.deciding.Store(true)
	defer e.host.Exit(ExitCode) // also after a panic, since Stop now waits for it
	if e.onExit != nil {
		e.onExit()
	}
	e.say(nil, "note", fmt.Sprintf("ending the process with code %d: %s", ExitCode, why))
	e.peers.End(c.failure(), endLimit)
	e.printer.flush()
}
