package watchdog

import (
	"time"

	"github.com/collwatch/collwatch/core"
)

// A tick costs about as much at any pace, so the keeper hurries only when that helps.
const (
	slowestTick = 100 * time.Millisecond
	workingTick = 50 * time.Millisecond
	urgentTick  = 10 * time.Millisecond
	// flood is the records in a tick past which launching threads might find the ring full.
	flood = 1024
	// idleProbe is the longest between questions to a context with no eager work.
	idleProbe = time.Second
)

// keep is the goroutine that keeps deadlines.
func (e *Engine) keep(onWork func()) {
	timer := time.NewTimer(urgentTick)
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
		timer.Reset(pace)
	}
}

func (e *Engine) tick() (findings []core.Finding, pace time.Duration, working bool) {
	registry := e.Lock()
	defer e.Unlock()
	e.graphs.Observe(registry)
	findings = registry.Judge()
	for _, finding := range findings {
		if finding.Kind == core.Timeout {
			e.deciding.Store(true) // under the lock, before any drain can see the timeout
		}
	}

	e.peers.Tick(registry.Revision())
	patience := registry.Patience(time.Minute)
	e.wakePollers(registry, min(patience/4, idleProbe))
	if e.asker != nil && registry.AnyBusy() {
		poke(e.asker)
	}

	working = registry.HasWork()
	switch {
	case e.ingested > flood || e.incident.active():
		pace = urgentTick
	case working || registry.Stalled():
		pace = workingTick
	default:
		pace = slowestTick
	}
	pace = max(min(pace, patience/20), urgentTick)
	e.ingested, e.clock.maxGap = 0, gapFor(pace)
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
