package watchdog

import (
	"time"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
)

// This file takes the driver's graph calls, where those are seen.

// briefDrain is short, since the program has not asked for a drain, and may have work that lasts.
const briefDrain = 250 * time.Millisecond

// DrainBriefly comes before a capture, unless that is inside a hook's, which has drained.
func (e *Engine) DrainBriefly(hook capture.ID) {
	var ticket core.Ticket
	e.update(func(registry *core.Registry) {
		if !e.graphs.IsOpen(hook) {
			ticket = registry.Ticket()
		}
	})
	// One receive can stay outstanding through hundreds of captures, and only the first waits for it.
	limit := briefDrain
	if e.drainGaveUp.Load() {
		limit = 0
	}
	err := capture.Drain(e, ticket, limit)
	if e.drainGaveUp.Store(err != nil); err != nil {
		e.drainNoted.Do(func() { e.Note("capturing with work still pending, which stays watched: " + err.Error()) })
	}
}

// StreamEnded is as for capture.Graphs.
func (e *Engine) StreamEnded(stream capture.Stream, handle capture.GraphHandle) {
	e.graphs.StreamEnded(stream, handle)
}

// WithGraphs runs change under the lock.
func (e *Engine) WithGraphs(change func(*capture.Graphs, *core.Registry)) {
	e.update(func(registry *core.Registry) { change(e.graphs, registry) })
}
