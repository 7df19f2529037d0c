package main

/*
#include <stdlib.h>
#include "front/bridge.h"
*/
import "C"

import (
	"encoding/json"
	"sync"
	"unsafe"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/watchdog"
)

// lent is the last verdict that the host has asked for, in C memory that is never freed.
var lent struct {
	sync.Mutex
	of   *watchdog.Verdict
	copy C.collwatchVerdict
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
	room := len(parsed.Culprits) + 1
	block := (*C.int32_t)(C.calloc(C.size_t(room), C.sizeof_int32_t))
	ranks := unsafe.Slice(block, room)[:0]
	for _, culprit := range parsed.Culprits {
		if culprit.Rank != nil {
			ranks = append(ranks, C.int32_t(*culprit.Rank))
		}
	}
	return C.collwatchVerdict{
		kind: C.CString(string(parsed.Kind)), text: C.CString(verdict.Text), json: C.CString(string(verdict.JSON)),
		culprits: block, nCulprits: C.size_t(len(ranks)),
	}
}
