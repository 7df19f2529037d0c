// Package main is the Go half of the library. Its exports convert, call and recover; the C
// front in front/ is their only caller.
package main

// #include "front/bridge.h"
import "C"

import (
	"runtime"
	"time"
	"unsafe"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/process/driver"
	"github.com/collwatch/collwatch/watchdog"
)

// maxProcs keeps the runtime small on machines with hundreds of cores.
const maxProcs = 4

var engine atomic.Pointer[watchdog.Engine]

func main() {}

// call runs an export's body. A panic turns watching off, and the call then counts as a success.
func call(body func(e *watchdog.Engine) error) C.int {
	e := engine.Load()
	if e == nil {
		return status(core.Errorf(core.NotInitialized, "collwatch is not initialised: call collwatchInit first"))
	}
	defer func() {
		if cause := recover(); cause != nil {
			e.Panicked(cause)
		}
	}()
	return status(body(e))
}

func status(err error) C.int {
	if err != nil {
		host.setError(err.Error())
	}
	return C.int(core.StatusOf(err))
}

//export collwatchGoStart
func collwatchGoStart(front *C.cw_front, config *C.collwatchConfig) (result C.int) {
	defer func() {
		if cause := recover(); cause != nil {
			result = status(core.Errorf(core.InternalError, "internal error while starting: %v", cause))
		}
	}()
	if host.front == nil {
		host.front = front
		settleRuntime()
	}
	if front.size != C.sizeof_cw_front || front.version != C.COLLWATCH_VERSION {
		return status(core.Errorf(core.Unavailable, "libcollwatch.so and the Go library beside it are of different versions"))
	}
	return status(start(config))
}

func settleRuntime() {
	runtime.GOMAXPROCS(min(runtime.NumCPU(), maxProcs))
	// The first timer opens the runtime's descriptors, while the front still guards 0 to 2.
	time.NewTimer(time.Hour).Stop()
	time.Sleep(time.Nanosecond)
}

//export collwatchGoStop
func collwatchGoStop(exiting, code C.int) C.int {
	return call(func(e *watchdog.Engine) error {
		var exitCode *int
		if exiting != 0 {
			exitCode = new(int(code))
		}
		e.Stop(exitCode)
		return nil
	})
}

//export collwatchGoLoadDriver
func collwatchGoLoadDriver(table *unsafe.Pointer) C.int {
	return call(func(*watchdog.Engine) (err error) {
		*table, err = driver.LoadCUDA()
		return err
	})
}

//export collwatchGoIngest
func collwatchGoIngest() C.int {
	return call(func(e *watchdog.Engine) error {
		e.Ingest()
		return nil
	})
}
