package main

// #include "front/bridge.h"
import "C"

import (
	"path/filepath"
	"time"
	"unsafe"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/evidence/torchdump"
	"github.com/collwatch/collwatch/internal/process/driver"
	"github.com/collwatch/collwatch/internal/process/helper"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/watchdog"
)

// askLimit bounds the wait for the driver or for Python, whose lock may be held for ever.
const askLimit = 500 * time.Millisecond

// hostHelper is a cluster.Helper. It adds to an inspection what only the process itself can find out.
type hostHelper struct{ helper.Helper }

func newHelper() hostHelper {
	path := filepath.Join(C.GoString(host.front.folder), "collwatch-helper")
	return hostHelper{helper.Helper{Path: path, Environ: host.environ, Getenv: host.Getenv}}
}

func (h hostHelper) Inspect(devices, latecomers []int) *snapshot.Inspection {
	found := h.Helper.Inspect(locate(devices), latecomers)
	found.Calls = recordedCalls()
	return found
}

func (h hostHelper) AskAboutGPUs(devices []int) []snapshot.GPU {
	return h.Helper.AskAboutGPUs(locate(devices))
}

func (h hostHelper) DumpGPU(devices []int) *snapshot.GPUDump {
	return h.Helper.DumpGPU(locate(devices))
}

func locate(devices []int) []snapshot.GPU {
	located := make(chan []snapshot.GPU, 1)
	go func() {
		var gpus []snapshot.GPU
		for _, device := range devices {
			if id := driver.BusID(device); id != "" {
				gpus = append(gpus, snapshot.GPU{Device: device, BusID: id})
			}
		}
		located <- gpus
	}()
	select {
	case gpus := <-located:
		return gpus
	case <-time.After(askLimit):
		return nil
	}
}

// A thread of the PyTorch adapter waits in collwatchGoOfferDump until a Flight Recorder dump is wanted.
var (
	dumpWanted = make(chan struct{})
	dumpCalls  atomic.Pointer[chan []snapshot.Call]
)

func recordedCalls() []snapshot.Call {
	answer := make(chan []snapshot.Call, 1)
	dumpCalls.Store(&answer)
	select {
	case dumpWanted <- struct{}{}:
	default:
		return nil
	}
	select {
	case calls := <-answer:
		return calls
	case <-time.After(askLimit):
		return nil
	}
}

//export collwatchGoOfferDump
func collwatchGoOfferDump(data unsafe.Pointer, size C.size_t) C.int {
	return call(func(*watchdog.Engine) error {
		var calls []snapshot.Call
		if dump, err := torchdump.Decode(unsafe.Slice((*byte)(data), size)); err == nil {
			calls = dump.RecentCalls()
		}
		if answer := dumpCalls.Swap(nil); answer != nil {
			*answer <- calls
		}
		<-dumpWanted
		return nil
	})
}
