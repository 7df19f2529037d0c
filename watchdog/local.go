package watchdog

import (
	"strings"
	"time"

	"github.com/collwatch/collwatch/core"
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
	l.e.graphs.Observe(registry)
	view := registry.Snapshot(time.Now())
	if holdsOneRank(view.Groups) {
		for i := range view.Groups {
			if group := &view.Groups[i]; group.GlobalRank == snapshot.Unknown {
				group.GlobalRank = l.e.peers.Rank()
			}
		}
	}
	return view
}

// holdsOneRank reports whether the launcher's rank can stand for all of a process's groups.
func holdsOneRank(groups []snapshot.Group) bool {
	device, seen := snapshot.Unknown, make(map[string]bool, len(groups))
	for _, group := range groups {
		if seen[group.ID] || (group.Device != snapshot.Unknown && device != snapshot.Unknown && group.Device != device) {
			return false
		}
		seen[group.ID], device = true, max(device, group.Device)
	}
	return true
}

func (l local) Revision() uint64 {
	registry := l.e.Lock()
	defer l.e.Unlock()
	return registry.Revision()
}

func (l local) Patience() time.Duration {
	registry := l.e.Lock()
	defer l.e.Unlock()
	return registry.Patience(time.Minute)
}

func (l local) Hold(source string, d time.Duration) {
	l.e.update(func(registry *core.Registry) { registry.Hold(source, d) })
}

func (l local) Restart() { l.e.update((*core.Registry).Restart) }

func (l local) ExpectRequests(age time.Duration) {
	l.e.update(func(registry *core.Registry) { registry.ExpectRequests(age) })
}

func (l local) Announce(verdict string) {
	l.e.announce(NoticeVerdict, nil, "verdict", strings.TrimRight(verdict, "\n"))
}

func (l local) Note(message string) { l.e.say(nil, "note", message) }

func (l local) Fail(reason string) {
	l.e.update(func(registry *core.Registry) {
		// The keeper may be acting on the same failure, or have done so.
		if l.e.exiting.Load() || (l.e.settings.Action == core.Abort && l.e.allAborted()) {
			return
		}
		l.e.failures.Inc()
		l.e.announce(NoticeFailure, nil, "failure", reason)
		l.e.schedule(cause{reason: reason, diagnosed: true}, registry.Now())
	})
}

func (l local) Go(task func()) {
	go func() {
		<-l.joined
		l.e.guarded(task)
	}()
}
