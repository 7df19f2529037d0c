package main

// #include "front/bridge.h"
import "C"

import (
	"fmt"
	"strings"
	"sync"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/process/driver"
	"github.com/collwatch/collwatch/internal/settings"
	"github.com/collwatch/collwatch/watchdog"
)

// started is the present initialisation. The front's lock guards it.
var started struct {
	inForce settings.Settings
	// asked says that the program has called collwatchInit, and timeoutGiven that some call has given a timeout.
	asked, timeoutGiven bool
}

var settingsNoted sync.Once

// start has no config when a way in starts the watchdog unasked.
func start(config *C.collwatchConfig) error {
	given, err := readConfig(config)
	if err != nil {
		return err
	}
	loaded, err := settings.Load(given, host.Getenv)
	if err != nil {
		return err
	}
	// Only the preload keeps the program from going on after a dump.
	if loaded.GPUDump == settings.DumpToDecide && host.front.gpu_waits == nil {
		loaded.GPUDump = settings.DumpNever
	}
	parts := watchdog.Parts{Settings: loaded, Host: &host, Driver: driver.CUDA{}, OnWork: plantedPanic("goroutine"), Helper: newHelper(), OnExit: host.holdCalls}
	if host.front.gpu_waits != nil {
		parts.GPUWaits = host.gpuWait
	}
	e, err := watchdog.Start(parts)
	if err != nil {
		return err
	}
	started.inForce, started.asked, started.timeoutGiven = loaded, config != nil, given.Timeout != 0
	programTimeouts.Store(newTimeouts(started.timeoutGiven || loaded.TimeoutPinned))
	engine.Store(e)
	settingsNoted.Do(func() {
		if loaded.Lacks != "" && loaded.Action == core.Report {
			e.Note("this process only reports, since it has not got " + loaded.Lacks)
		}
		for _, name := range settings.Strays(host.environ()) {
			e.Note(settings.DescribeStray(name))
		}
	})
	return nil
}

// collwatchGoStartAgain takes the program's first config, though a way in has started before it. Of later ones it takes
// a timeout, if none was given. It says what it cannot take.
//
//export collwatchGoStartAgain
func collwatchGoStartAgain(config *C.collwatchConfig) C.int {
	return call(func(e *watchdog.Engine) error {
		given, err := readConfig(config)
		if err != nil {
			e.Note(fmt.Sprintf("a later collwatchInit's settings are ignored: %v", err))
			return nil
		}
		if !started.asked {
			wanted, err := settings.Load(given, host.Getenv)
			if err != nil {
				return err
			}
			if (wanted.Store != started.inForce.Store || wanted.Job != started.inForce.Job) && e.HoldsNothing() {
				return restart(e, config)
			}
			e.Reconfigure(wanted)
			wanted.Store, wanted.Job = started.inForce.Store, started.inForce.Job
			started.inForce, started.asked = wanted, true
		}
		if given.Timeout != 0 && !started.timeoutGiven {
			started.inForce.Timeout, started.timeoutGiven = given.Timeout, true
			err = programTimeouts.Load().set(e, 0, given.Timeout)
		}
		if names := settings.TooLate(given, started.inForce, host.Getenv); len(names) > 0 {
			e.Note(fmt.Sprintf("watching has already begun, so these settings come too late: %s; "+
				"give them to a first init before the first communicator, or as COLLWATCH_ variables", strings.Join(names, ", ")))
		}
		return err
	})
}

// restart moves the process to another store or job. If those cannot be read, the old watchdog goes on.
func restart(old *watchdog.Engine, config *C.collwatchConfig) error {
	err := start(config)
	if err == nil {
		old.Stop(nil)
	}
	return err
}
