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
			if m.releasable() || revocable && m.Wrapped {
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

// canRevoke reports whether the preload may release a program that offers no way of its own.
// That is safe only if the next that the program learns of its work is an error: so a thread
// must be in a wait that the preload can fail, or else nothing may be in flight.
func (e *Engine) canRevoke(registry *core.Registry, c cause) (wrapped bool) {
	e.observe(registry)
	if c.stuckOnHost || !registry.WaitsForGPU() && (registry.AnyBusy() || registry.HasWork()) {
		return false
	}
	for _, m := range e.members {
		if m.releasable() || m.FromPlugin && !m.Revocable {
			return false
		}
		wrapped = wrapped || m.Wrapped
	}
	return wrapped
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
	if stuck != nil && !stuck.FromPlugin {
		return stuck.releasable()
	}
	// The plugin's work is also released with a communicator that the API was given.
	for _, m := range e.members {
		if m.releasable() && (stuck == nil || m.ReleasesPlugin || !m.ReleaseOnNotice) {
			return true
		}
	}
	return false
}
