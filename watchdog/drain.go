package watchdog

import (
	"time"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
)

// Drain waits for the eager work from before *ticket, which it sets if it is 0, and then
// runs the drain hooks. It stays on the caller's thread. A negative limit is none.
func (e *Engine) Drain(ticket *core.Ticket, limit time.Duration) error {
	began := time.Now()
	var hooked []*member
	e.update(func(registry *core.Registry) {
		if *ticket == 0 {
			*ticket = registry.Ticket()
		}
		hooked = e.hooked
	})
	if err := capture.Drain(e, *ticket, limit); err != nil {
		return err
	}
	var gaveUp error
	for _, m := range hooked {
		if !e.runDrainHook(m, timeLeft(limit, began)) && gaveUp == nil {
			gaveUp = core.Errorf(core.OutOfTime, "the drain hook of group %q still has work", m.group.Name)
		}
	}
	return gaveUp
}

// DrainBriefly is Drain for a capture hook that the program has not asked for.
func (e *Engine) DrainBriefly() {
	e.briefly(func(limit time.Duration) error { return e.Drain(new(core.Ticket), limit) })
}

// briefly runs a drain that the program has not asked for, and so may have work that lasts.
func (e *Engine) briefly(drain func(limit time.Duration) error) {
	limit := 250 * time.Millisecond
	// One receive can stay outstanding through hundreds of captures, and only the first waits for it.
	if e.drainGaveUp.Load() {
		limit = 0
	}
	err := drain(limit)
	if e.drainGaveUp.Store(err != nil); err != nil {
		e.drainNoted.Do(func() { e.Note("capturing with work still pending, which stays watched: " + err.Error()) })
	}
}

func (e *Engine) runDrainHook(m *member, limit time.Duration) (empty bool) {
	call := &use{done: make(chan struct{})}
	call.thread.Store(e.host.Thread())
	var gone bool
	e.update(func(*core.Registry) {
		if gone = m.gone.Load(); !gone {
			m.uses = append(m.uses, call)
		}
	})
	if gone {
		return true
	}
	defer e.endUse(m, call)
	defer e.timeHostCall(m.group, "drain hook")()
	return m.Drain(limit)
}

// timeHostCall puts a deadline on a wait of the watchdog's own, until end is called.
func (e *Engine) timeHostCall(group *core.Group, name string) (end func()) {
	id := ^core.WorkID(e.hookCalls.Inc()) // far from the front's serial numbers
	e.update(func(registry *core.Registry) { registry.BeginHostCall(id, group, name) })
	return func() { e.EndHostCall(id) }
}

// Deciding implements capture.Site.
func (e *Engine) Deciding() bool { return e.deciding.Load() }

// Doze implements capture.Site.
func (e *Engine) Doze(d time.Duration) bool {
	e.host.Doze(d)
	select {
	case <-e.stop:
		return false
	default:
		return true
	}
}
