package watchdog

import (
	"time"

	"github.com/collwatch/collwatch/core"
)

const (
	// givingUpWithin is how much earlier than its deadline an engine may give a step up: its clock starts sooner.
	givingUpWithin = 5 * time.Second
	// endingLimit is more than the action exit takes, with a dump of the GPUs.
	endingLimit = 40 * time.Second
)

// JoinServer makes the process part of an inference engine, whose hooks keep a word that step reads.
func (e *Engine) JoinServer(spec core.ServerSpec, step func() core.StepWord) {
	e.update(func(registry *core.Registry) {
		spec.KeepsWarn, e.step = e.settings.WarnChosen, step
		registry.JoinServer(spec)
		e.observe(registry)
	})
	e.peers.Poke()
	poke(e.wake)
}

// StepRaised notes the exception with which the present step ends. If that is the engine's giving up at the
// timeout, the caller waits for the action: the engine would kill its workers before they were looked at.
func (e *Engine) StepRaised(exception string) {
	var left time.Duration
	var isDue bool
	e.update(func(registry *core.Registry) {
		if e.step == nil {
			return
		}
		e.observe(registry)
		left, isDue = registry.UntilStepTimeout()
		if isDue = isDue && left < givingUpWithin && registry.Stalled() && registry.ServerView().Schedules; !isDue {
			registry.StepRaised(exception)
		}
	})
	if isDue && e.Action() == core.Exit {
		e.await(e.stop, max(left, 0)+time.Second)
	}
	if e.exiting.Load() {
		e.await(e.stop, endingLimit)
	}
}
