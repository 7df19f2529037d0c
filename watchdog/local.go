package watchdog

import (
	"time"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// local is the engine as the cluster sees it.
type local struct {
	e *Engine
	// joined is closed once the engine has its peers.
	joined <-chan struct{}
}

func (l local) Snapshot() *snapshot.Snapshot {
	registry := l.e.Lock()
	defer l.e.Unlock()
	l.e.observe(registry)
	snap := registry.Snapshot(time.Now())
	snap.SeesGPUWaits, snap.Server = l.e.gpuWaits != nil, registry.ServerView()
	return snap
}

func (l local) Revision() uint64 {
	registry := l.e.Lock()
	defer l.e.Unlock()
	return registry.Revision()
}

func (l local) Limits() (patience, timeout time.Duration) {
	registry := l.e.Lock()
	defer l.e.Unlock()
	return registry.Patience(time.Minute), registry.TimeoutOf(nil)
}

func (l local) Apply(directive protocol.Directive) {
	switch d := directive.(type) {
	case protocol.Hold:
		l.e.update(func(registry *core.Registry) { registry.Hold(d.Source, d.For) })
	case protocol.Restart:
		l.e.update((*core.Registry).Restart)
	case protocol.Expect:
		l.e.update(func(registry *core.Registry) { registry.ExpectRequests(d.Age) })
	case protocol.Progressed:
		l.e.update(func(registry *core.Registry) { registry.PeerProgressed(d.Ago) })
	case protocol.Announce:
		l.e.update(func(registry *core.Registry) { l.e.announceVerdict(registry, d) })
	case protocol.Judged:
		l.e.keepVerdict(d)
	case protocol.Note:
		l.e.Note(d.Message)
	case protocol.Warn:
		l.e.say(nil, "warning", d.Message)
	case protocol.Slow:
		if l.e.notices.post(NoticeSlow, 0, d.Message, 0); d.Label != "" {
			l.e.say(nil, d.Label, d.Message)
		}
	case protocol.Fail:
		l.e.update(func(registry *core.Registry) { l.e.fail(registry, d) })
	}
}

// fail schedules the action for a reason that the peers have found. The lock is held.
func (e *Engine) fail(registry *core.Registry, failure protocol.Fail) {
	// The keeper may be acting on the same failure, or have done so.
	if e.exiting.Load() || (e.Action() == core.Abort && e.allAborted()) {
		return
	}
	e.failures.Inc()
	e.say(nil, "failure", failure.Reason)
	e.schedule(registry, cause{reason: failure.Reason, timedOut: failure.TimedOut, diagnosed: true, unposted: true}, 0)
}

func (l local) Go(task func()) {
	go func() {
		<-l.joined
		l.e.guarded(task)
	}()
}
