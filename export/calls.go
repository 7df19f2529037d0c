package main

// #include "front/bridge.h"
import "C"

import (
	"bytes"
	"sync"
	"time"
	"unsafe"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/evidence/torchdump"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/watchdog"
)

// A thread of the PyTorch adapter waits in collwatchGoOfferDump until a Flight Recorder dump is wanted.
var (
	dumpWanted = make(chan struct{})
	dumpAnswer atomic.Pointer[chan []byte]
	dumpAsking sync.Mutex
)

// askForDump returns nil if there is no adapter, or Python is too busy.
func askForDump() []byte {
	dumpAsking.Lock()
	defer dumpAsking.Unlock()
	answer := make(chan []byte, 1)
	dumpAnswer.Store(&answer)
	select {
	case dumpWanted <- struct{}{}:
	default:
		return nil
	}
	select {
	case data := <-answer:
		return data
	case <-time.After(askLimit):
		return nil
	}
}

func recentCalls() []snapshot.Call {
	dump, err := torchdump.Decode(askForDump())
	if err != nil {
		return nil
	}
	return dump.RecentCalls()
}

func (hostHelper) CallsFrom(group string, first uint64) []snapshot.Call {
	return torchdump.CallsFrom(askForDump(), group, first)
}

//export collwatchGoOfferDump
func collwatchGoOfferDump(data unsafe.Pointer, size C.size_t) C.int {
	return call(func(*watchdog.Engine) error {
		if answer := dumpAnswer.Swap(nil); answer != nil {
			*answer <- bytes.Clone(unsafe.Slice((*byte)(data), size))
		}
		<-dumpWanted
		return nil
	})
}
