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
		e.settings.Timeout = s.Timeout
		registry.SetWarn(s.Warn)
	})
	poke(e.wake)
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
