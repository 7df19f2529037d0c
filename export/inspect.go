package main

// #include "front/bridge.h"
import "C"

import (
	"errors"
	"path/filepath"
	"runtime"
	"time"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/internal/process/driver"
	"github.com/collwatch/collwatch/internal/process/helper"
	"github.com/collwatch/collwatch/internal/process/network"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// askLimit bounds the wait for the driver or for Python, whose lock may be held for ever.
const askLimit = 500 * time.Millisecond

// hostHelper is a cluster.Helper. It adds to an inspection what only the process itself can find out.
type hostHelper struct{ helper.Helper }

func newHelper() hostHelper {
	go network.NoteStart()
	path := filepath.Join(C.GoString(host.front.folder), "collwatch-helper")
	return hostHelper{helper.Helper{Path: path, Environ: host.environ}}
}

func (h hostHelper) Inspect(devices, latecomers []int, inStep bool) *snapshot.Inspection {
	found := h.Helper.Inspect(locate(devices), latecomers, inStep)
	found.Calls = recentCalls()
	return found
}

func (h hostHelper) AskAboutGPUs(devices []int) []snapshot.GPU {
	return h.Helper.AskAboutGPUs(locate(devices))
}

func (h hostHelper) DumpGPU() *snapshot.GPUDump { return h.Helper.DumpGPU(dumpCore) }

// dumpCore uses the first context that can start a dump.
func dumpCore(file string) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for index := range host.counters.Range {
		context, _, counters := host.Context(index.(int))
		if gpu := (capture.GPU{Context: context, Driver: driver.CUDA{}, Counters: counters}); gpu.CanDump() {
			return gpu.DumpCore(file)
		}
	}
	return errors.New("a dump needs a process that has made a communicator, or captured a graph through a hook")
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
