package watchdog

import (
	"time"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
)

// This file takes the driver's graph calls, where those are seen.

// DrainUnlessHooked comes before a stream's capture. A hook around that has drained already.
func (e *Engine) DrainUnlessHooked(hook capture.ID) {
	var ticket core.Ticket
	e.update(func(registry *core.Registry) {
		if !e.graphs.IsOpen(hook) {
			ticket = registry.Ticket()
		}
	})
	if ticket != 0 {
		e.briefly(func(limit time.Duration) error { return capture.Drain(e, ticket, limit) })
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
