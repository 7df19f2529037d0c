package main

// #include "front/bridge.h"
import "C"

import (
	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/watchdog"
)

// These are the driver's graph calls, as the preload sees them.

func withGraphs(change func(*capture.Graphs, *core.Registry)) C.int {
	return call(func(e *watchdog.Engine) error {
		introduce(e, watchdog.GroupConfig{})
		e.WithGraphs(change)
		return nil
	})
}

func object(handle C.uintptr_t, kind C.int) capture.Object {
	return capture.Object{Handle: uintptr(handle), Executable: kind == C.CW_EXECUTABLE}
}

//export collwatchGoDrainUnlessHooked
func collwatchGoDrainUnlessHooked(hook C.collwatchCapture) C.int {
	return call(func(e *watchdog.Engine) error {
		e.DrainUnlessHooked(capture.ID(hook))
		return nil
	})
}

//export collwatchGoStreamBegan
func collwatchGoStreamBegan(stream C.uintptr_t, hook C.collwatchCapture) C.int {
	chosen := programTimeouts.Load().isChosen()
	return withGraphs(func(graphs *capture.Graphs, registry *core.Registry) {
		graphs.StreamBegan(registry, capture.Stream(stream), capture.ID(hook), chosen)
	})
}

//export collwatchGoStreamEnded
func collwatchGoStreamEnded(stream, graph C.uintptr_t) C.int {
	return call(func(e *watchdog.Engine) error {
		e.StreamEnded(capture.Stream(stream), capture.GraphHandle(graph))
		return nil
	})
}

//export collwatchGoGraphCopied
func collwatchGoGraphCopied(from, to C.uintptr_t, kind C.int) C.int {
	return withGraphs(func(graphs *capture.Graphs, registry *core.Registry) {
		graphs.Copied(registry, capture.GraphHandle(from), object(to, kind))
	})
}

//export collwatchGoGraphDestroyed
func collwatchGoGraphDestroyed(handle C.uintptr_t, kind C.int) C.int {
	return withGraphs(func(graphs *capture.Graphs, registry *core.Registry) {
		graphs.Destroyed(registry, object(handle, kind))
	})
}
