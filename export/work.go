package main

// #include "front/bridge.h"
import "C"

import (
	"unsafe"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/watchdog"
)

// Streams and graphs arrive as integers: a default stream's handle is no valid pointer.

//export collwatchGoHostCallBegin
func collwatchGoHostCallBegin(work C.uint64_t, group C.collwatchGroup, name *C.char) C.int {
	return call(func(e *watchdog.Engine) error {
		workID, groupID, callName := core.WorkID(work), core.GroupID(group), label(name)
		if callName == "ncclCommAbort" {
			e.HoldRelease(groupID)
		}
		programTimeouts.Load().beginHostCall(e, workID, groupID)
		defer programTimeouts.Load().spareTeardown(e, workID, groupID, callName)
		return e.BeginHostCall(workID, groupID, callName)
	})
}

//export collwatchGoHostCallEnd
func collwatchGoHostCallEnd(work C.uint64_t) C.int {
	return call(func(e *watchdog.Engine) error {
		e.EndHostCall(core.WorkID(work))
		programTimeouts.Load().endHostCall(e, core.WorkID(work))
		return nil
	})
}

//export collwatchGoRecordBegin
func collwatchGoRecordBegin(work C.uint64_t, group C.collwatchGroup, context C.int, stream C.uintptr_t, ops *C.cw_op, n C.size_t, check C.int) C.int {
	return call(func(e *watchdog.Engine) error {
		bracket := watchdog.Captured{Work: core.WorkID(work), Group: core.GroupID(group), Context: int(context), Stream: capture.Stream(stream)}
		return e.BeginCaptured(bracket, unsafe.Slice((*core.Op)(unsafe.Pointer(ops)), n), check != 0)
	})
}

//export collwatchGoRecordEnd
func collwatchGoRecordEnd(work C.uint64_t, ending C.int, out *C.cw_leaf) C.int {
	return call(func(e *watchdog.Engine) error {
		leaf, err := e.EndCaptured(core.WorkID(work), capture.Ending(ending))
		*out = C.cw_leaf{capture: C.uint64_t(leaf.Capture), node: C.uintptr_t(leaf.Node), after: C.uintptr_t(leaf.After)}
		return err
	})
}

//export collwatchGoDrain
func collwatchGoDrain(ticket *C.uint64_t, ms C.int64_t) C.int {
	return call(func(e *watchdog.Engine) error { return e.Drain((*core.Ticket)(ticket), callLimit(ms)) })
}

//export collwatchGoDrainBriefly
func collwatchGoDrainBriefly() C.int {
	return call(func(e *watchdog.Engine) error {
		e.DrainBriefly()
		return nil
	})
}

//export collwatchGoCaptureBegin
func collwatchGoCaptureBegin(id C.collwatchCapture, name *C.char, context C.int, ms C.int64_t) C.int {
	return call(func(e *watchdog.Engine) error {
		return e.BeginCapture(capture.ID(id), label(name), int(context), callLimit(ms))
	})
}

//export collwatchGoCaptureEnd
func collwatchGoCaptureEnd(id C.collwatchCapture, context C.int, graph C.uintptr_t) C.int {
	return call(func(e *watchdog.Engine) error {
		if graph != 0 {
			tellRun()
		}
		return e.EndCapture(capture.ID(id), int(context), capture.GraphHandle(graph))
	})
}

//export collwatchGoPhaseBegin
func collwatchGoPhaseBegin(id C.collwatchPhase, name *C.char, ms C.int64_t) C.int {
	return call(func(e *watchdog.Engine) error {
		if ms == C.COLLWATCH_NO_TIMEOUT {
			ms = snapshot.NoLimitMs
		}
		if ms <= 0 {
			return core.Errorf(core.InvalidArgument, "budgetMs is %d; a phase needs a budget above 0, or COLLWATCH_NO_TIMEOUT", ms)
		}
		e.BeginPhase(core.PhaseID(id), label(name), milliseconds(ms))
		return nil
	})
}

//export collwatchGoPhaseEnd
func collwatchGoPhaseEnd(id C.collwatchPhase) C.int {
	return call(func(e *watchdog.Engine) error { return e.EndPhase(core.PhaseID(id)) })
}
