package watchdog

import (
	"time"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/process/beat"
)

// idleProbe is the longest between questions to a context with no eager work.
const idleProbe = time.Second

// keep is the goroutine that keeps deadlines.
func (e *Engine) keep(onWork func()) {
	timer := time.NewTimer(fastestTick)
	defer timer.Stop()
	for {
		select {
		case <-e.stop:
			return
		case <-timer.C:
		case <-e.wake:
		}
		findings, pace, working := e.tick()
		if working && onWork != nil {
			onWork()
		}
		for _, finding := range findings {
			e.handle(finding)
		}
		e.followIncident()
		// Only the steady paces keep the beat: one that varies would tick twice as often on it.
		if pace == activeTick || pace == idleTick {
			pace = beat.UntilNext(pace)
		}
		timer.Reset(pace)
	}
}

func (e *Engine) tick() (findings []core.Finding, pace time.Duration, working bool) {
	registry := e.Lock()
	defer e.Unlock()
	e.observe(registry)
	findings = registry.Judge()
	for _, finding := range findings {
		if finding.Kind == core.Timeout {
			e.deciding.Store(true) // under the lock, before any drain can see the timeout
		}
	}

	e.peers.Tick(registry.Revision())
	patience := registry.Patience(time.Minute)
	e.wakePollers(registry, min(patience/4, idleProbe))
	if e.asker != nil && (registry.AnyBusy() || registry.HasWaited(askAfter(registry))) {
		poke(e.asker)
	}

	working = registry.HasWork()
	pace = e.pacer.next(load{
		now: registry.Now(), revision: registry.Revision(), records: e.ingested, patience: patience,
		stalled: registry.Stalled(), acting: e.incident.isUrgent(registry.Now()),
	})
	e.ingested, e.pace = 0, pace
	return findings, pace, working
}

func (e *Engine) handle(finding core.Finding) {
	switch finding.Kind {
	case core.Warning:
		e.warnings.Inc()
		e.announce(NoticeWarning, finding.Group, "warning", finding.Message)
		e.peers.Poke()
	case core.AllClear:
		e.announce(NoticeAllClear, finding.Group, "all clear", finding.Message)
		e.peers.Poke()
	case core.Overrun:
		e.say(nil, "note", finding.Message)
		e.peers.Poke()
	case core.Timeout:
		e.timedOut(finding)
	}
}
