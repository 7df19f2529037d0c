package main

// #include "front/bridge.h"
import "C"

import (
	"encoding/json"
	"sync/atomic"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/watchdog"
)

// collwatchGoJoinServer takes a core.ServerSpec in JSON, and a core.StepWord that is never freed.
//
//export collwatchGoJoinServer
func collwatchGoJoinServer(description *C.char, word *C.uint64_t) C.int {
	return call(func(e *watchdog.Engine) error {
		var spec core.ServerSpec
		if err := json.Unmarshal([]byte(C.GoString(description)), &spec); err != nil {
			return core.Errorf(core.InvalidArgument, "the engine's description cannot be read: %w", err)
		}
		t := programTimeouts.Load()
		t.mu.Lock()
		spec.KeepsTimeout = t.chosen
		t.mu.Unlock()
		e.JoinServer(spec, func() core.StepWord { return core.StepWord(atomic.LoadUint64((*uint64)(word))) })
		tellRun()
		return nil
	})
}

//export collwatchGoStepRaised
func collwatchGoStepRaised(exception *C.char) C.int {
	return call(func(e *watchdog.Engine) error {
		e.StepRaised(label(exception))
		return nil
	})
}
