package watchdog

import (
	"time"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/settings"
)

// Reconfigure takes the thresholds, the action and Exact, which are all that a running watchdog can change.
// The timeout becomes the one to which SetTimeout goes back.
func (e *Engine) Reconfigure(s settings.Settings) {
	e.action.Store(int64(s.Action))
	e.graphs.SetExact(s.Exact)
	e.update(func(registry *core.Registry) {
		e.settings.Timeout, e.settings.WarnChosen = s.Timeout, s.WarnChosen
		registry.SetWarn(s.Warn)
	})
	poke(e.wake)
}

// SetOwnTimeout tells of the limit that the program itself has put on a group's waits.
func (e *Engine) SetOwnTimeout(id core.GroupID, own core.OwnTimeout) {
	e.update(func(registry *core.Registry) {
		if m := e.members[id]; m != nil {
			own.KeepsWarn = e.settings.WarnChosen
			registry.SetOwnTimeout(m.group, own)
		}
	})
	poke(e.wake)
}

// SpareTeardown is as for core.Registry.
func (e *Engine) SpareTeardown(id core.WorkID) {
	e.update(func(registry *core.Registry) { registry.SpareTeardown(id) })
}

// Action is the one in force.
func (e *Engine) Action() core.Action { return core.Action(e.action.Load()) }

// Timeout is the process's.
func (e *Engine) Timeout() time.Duration {
	registry := e.Lock()
	defer e.Unlock()
	return registry.TimeoutOf(nil)
}

// HoldsNothing reports whether the program has no group, host call, phase or capture that another watchdog would not know.
func (e *Engine) HoldsNothing() bool {
	registry := e.Lock()
	defer e.Unlock()
	now := registry.Snapshot(time.Now())
	return len(e.members)+len(now.HostCalls)+registry.Stats(nil).OpenCaptures == 0 && now.Phase == nil
}
