package main

/*
#include <stdlib.h>
#include "front/bridge.h"
*/
import "C"

import (
	"encoding/json"
	"runtime"
	"sync"
	"unsafe"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/watchdog"
)

// lent is the last verdict that the host has asked for, in memory that is pinned for good.
var lent struct {
	sync.Mutex
	of   *watchdog.Verdict
	copy C.collwatchVerdict
	pins runtime.Pinner
}

//export collwatchGoGetVerdict
func collwatchGoGetVerdict(out *C.collwatchVerdict) C.int {
	return call(func(e *watchdog.Engine) error {
		lent.Lock()
		defer lent.Unlock()
		verdict := e.Verdict()
		if verdict == nil {
			return nil
		}
		if verdict != lent.of {
			lent.of, lent.copy = verdict, copyToC(verdict)
		}
		lent.copy.size = out.size
		*out = lent.copy
		return nil
	})
}

func copyToC(verdict *watchdog.Verdict) C.collwatchVerdict {
	var parsed diagnose.Verdict
	_ = json.Unmarshal(verdict.JSON, &parsed)
	ranks := make([]C.int32_t, 0, len(parsed.Culprits)+1)
	for _, culprit := range parsed.Culprits {
		if culprit.Rank != nil {
			ranks = append(ranks, C.int32_t(*culprit.Rank))
		}
	}
	return C.collwatchVerdict{
		kind: pinned(cString(string(parsed.Kind))), text: pinned(cString(verdict.Text)), json: pinned(cString(string(verdict.JSON))),
		culprits: pinned(unsafe.SliceData(ranks)), nCulprits: C.size_t(len(ranks)),
	}
}

func pinned[T any](memory *T) *T {
	lent.pins.Pin(memory)
	return memory
}
