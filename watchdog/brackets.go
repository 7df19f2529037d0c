package watchdog

import (
	"errors"
	"time"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
)

// This file has the begin and end calls that do not go through the front's ring.

// BeginHostCall starts the clock on a blocking call.
func (e *Engine) BeginHostCall(id core.WorkID, groupID core.GroupID, name string) error {
	return e.withGroup(groupID, func(registry *core.Registry, group *core.Group) {
		registry.BeginHostCall(id, group, name)
	})
}

// EndHostCall stops it.
func (e *Engine) EndHostCall(id core.WorkID) {
	e.update(func(registry *core.Registry) { registry.EndHostCall(id) })
}

// Captured is a bracket on a capturing stream.
type Captured struct {
	Work    core.WorkID
	Group   core.GroupID
	Context int
	Stream  capture.Stream
}

// BeginCaptured records ops in the stream's graph. With check, it then reports the group's
// pending eager work, and the bracket is open all the same.
func (e *Engine) BeginCaptured(c Captured, ops []core.Op, check bool) error {
	var gpu *capture.GPU
	var group *core.Group
	err := e.withGroup(c.Group, func(_ *core.Registry, found *core.Group) { gpu, group = e.pollerOf(c.Context).GPU, found })
	if err != nil {
		return err
	}
	if err := e.graphs.BeginWork(gpu, group, c.Work, c.Stream, ops); err != nil || !check {
		return err
	}
	return capture.CheckPending(e, group)
}

// EndCaptured closes that bracket.
func (e *Engine) EndCaptured(id core.WorkID, ending capture.Ending) (capture.Leaf, error) {
	return e.graphs.EndWork(id, ending)
}

// BeginCapture drains, and counts the capture as open whatever came of that.
func (e *Engine) BeginCapture(id capture.ID, name string, context int, limit time.Duration) error {
	var ticket core.Ticket
	err := e.Drain(&ticket, limit)
	if gpu := e.gpuAt(context); gpu != nil && err == nil {
		_ = gpu.Prepare(e) // EndCapture reports what went wrong
	}
	e.graphs.Open(id, name)
	return err
}

// EndCapture ends it, and given a graph, watches its whole replays.
func (e *Engine) EndCapture(id capture.ID, context int, graph capture.GraphHandle) error {
	gpu := e.gpuAt(context)
	if gpu != nil || graph == 0 {
		err := e.graphs.Finish(id, gpu, graph)
		if errors.Is(err, capture.ErrTooManyGraphs) {
			e.Unwatched(0, err.Error())
			return nil
		}
		return err
	}
	if err := e.graphs.Finish(id, nil, 0); err != nil {
		return err
	}
	return core.Errorf(core.Unavailable, "whole replays of this graph are not watched: the calling thread has no CUDA context")
}

// BeginPhase declares a phase.
func (e *Engine) BeginPhase(id core.PhaseID, name string, budget time.Duration) {
	e.update(func(registry *core.Registry) { registry.BeginPhase(id, name, budget) })
	e.peers.Poke()
}

// EndPhase ends it.
func (e *Engine) EndPhase(id core.PhaseID) error {
	var wasOpen bool
	e.update(func(registry *core.Registry) { wasOpen = registry.EndPhase(id) })
	if !wasOpen {
		return core.Errorf(core.InvalidHandle, "phase %#x is not open: it has ended already, or is no phase's handle", id)
	}
	e.peers.Poke()
	return nil
}
