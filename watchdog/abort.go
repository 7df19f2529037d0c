package watchdog

import "github.com/collwatch/collwatch/core"

// abort fails every group, since released work feeds wrong numbers to whatever follows it,
// and then releases them all at once, since releasing them in turn can deadlock.
func (e *Engine) abort(c cause) {
	var releasable, revocable, needless bool
	e.update(func(registry *core.Registry) {
		releasable, revocable, needless = e.canRelease(c), e.canRevoke(registry, c), c.diagnosed && e.allAborted()
	})
	if needless {
		return
	}
	if !releasable && !revocable {
		e.postFailure(c)
		e.exit(c, "COLLWATCH_ACTION is abort, but no hook or communicator can release this work")
		return
	}
	e.peers.Failed(c.failure())
	e.update(func(registry *core.Registry) {
		e.incident = incident{aborted: &c, abortedAt: registry.Now(), ticket: registry.Ticket()}
		for _, m := range e.members {
			registry.Fail(m.group, "aborted: "+c.reason)
			e.host.Refuse(m.group.ID)
			m.aborted = true
		}
		e.postFailure(c)
		e.say(nil, "note", "failing and releasing every group: COLLWATCH_ACTION is abort")
		for _, m := range e.members {
			if m.releasable() || revocable && m.Revocable {
				e.release(m, c.reason)
			}
		}
	})
}

// allAborted reports whether an abort would find no group to fail. The lock is held.
func (e *Engine) allAborted() bool {
	for _, m := range e.members {
		if !m.aborted {
			return false
		}
	}
	return true
}

// canRevoke reports whether revoking may release a program that offers no way of its own.
// That is safe only if the next that the program learns of its work is an error: so a thread
// must be in a wait that can be made to fail, or else nothing may be in flight.
func (e *Engine) canRevoke(registry *core.Registry, c cause) (revocable bool) {
	e.observe(registry)
	if c.stuckOnHost || !registry.WaitsForGPU() && (registry.AnyBusy() || registry.HasWork()) {
		return false
	}
	for _, m := range e.members {
		if m.releasable() || m.Unowned && !m.Revocable {
			return false
		}
		revocable = revocable || m.Revocable
	}
	return revocable
}

func (e *Engine) canRelease(c cause) bool {
	if c.group == nil && c.stuckOnHost {
		return false
	}
	var stuck *member
	if c.group != nil {
		if stuck = e.members[c.group.ID]; c.stuckOnHost && (stuck == nil || stuck.aborted) {
			return false
		}
	}
	if stuck != nil && !stuck.Unowned {
		return stuck.releasable()
	}
	// An unowned group's work is also released with a communicator that was handed over.
	for _, m := range e.members {
		if m.releasable() && (stuck == nil || m.ReleasesUnowned || !m.ReleaseOnNotice) {
			return true
		}
	}
	return false
}
