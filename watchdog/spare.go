package watchdog

import (
	"math"
	"slices"
	"time"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// spareAgain is the time between two looks at a process that has work in hand.
const spareAgain = 50 * time.Millisecond

// reprieve is how long a due action waits for work in hand.
type reprieve struct {
	until core.Time
	// groups are those that the failure is about.
	groups []*core.Group
	// noted says that the user has been told.
	noted bool
}

// newReprieve lasts for the longest timeout in force, and for no longer than that of an action that is due already.
func newReprieve(registry *core.Registry, due *cause) reprieve {
	if due != nil {
		return due.reprieve
	}
	r := reprieve{groups: registry.Groups()}
	for _, group := range append(slices.Clone(r.groups), nil) {
		if timeout := registry.TimeoutOf(group); timeout == core.Off {
			r.until = math.MaxInt64
		} else {
			r.until = max(r.until, registry.Now()+timeout)
		}
	}
	return r
}

// spare puts off an action that would cut a phase short or, if it is early, any work in hand.
// It drops one whose groups the program has meanwhile left.
func (e *Engine) spare(c *cause) (spared bool) {
	if e.Action() == core.Report {
		return false
	}
	work := e.peers.WorkInHand()
	if work == "" {
		return false
	}
	e.update(func(registry *core.Registry) {
		if spared = registry.InPhase() || !c.timedOut && registry.Now() < c.until; !spared {
			return
		}
		if len(c.groups) > 0 && !slices.ContainsFunc(c.groups, func(g *core.Group) bool { return !g.Unregistered() }) {
			return
		}
		if !c.noted && work != snapshot.NotLookedAt && registry.SinceProgress() > registry.Patience(faultGrace) {
			c.noted = true
			e.say(nil, "note", "the action waits, for the timeout or the phase's budget at most, while this rank "+work)
		}
		if e.incident.due == nil {
			e.incident.due, e.incident.dueAt = c, registry.Now()+spareAgain
		}
	})
	return spared
}
