package main

// #include "front/bridge.h"
import "C"

import (
	"fmt"
	"strings"
	"sync"

	"github.com/collwatch/collwatch/internal/process/driver"
	"github.com/collwatch/collwatch/internal/settings"
	"github.com/collwatch/collwatch/watchdog"
)

// started is the present initialisation. The front's lock guards it.
var started struct {
	inForce settings.Settings
	// timeoutChosen says that some collwatchConfig has given a timeout.
	timeoutChosen bool
}

var straysNoted sync.Once

func start(config *C.collwatchConfig) error {
	given, err := readConfig(config)
	if err != nil {
		return err
	}
	loaded, err := settings.Load(given, host.Getenv)
	if err != nil {
		return err
	}
	started.inForce, started.timeoutChosen = loaded, given.Timeout != 0
	parts := watchdog.Parts{Settings: loaded, Host: &host, Driver: driver.CUDA{}, OnWork: plantedPanic("goroutine"), Helper: newHelper(), OnExit: host.holdCalls}
	if host.front.gpu_waits != nil {
		parts.GPUWaits = host.gpuWait
	}
	if !loaded.Untimed {
		parts.Timers = frontTimers{}
	}
	e, err := watchdog.Start(parts)
	if engine.Store(e); err != nil {
		return err
	}
	straysNoted.Do(func() {
		for _, name := range settings.Strays(host.environ()) {
			e.Note(settings.DescribeStray(name))
		}
	})
	return nil
}

// collwatchGoStartAgain takes a later collwatchInit's timeout if none was given before, since the
// plugin or the adapter often comes first, and says what else it cannot take.
//
//export collwatchGoStartAgain
func collwatchGoStartAgain(config *C.collwatchConfig) C.int {
	return call(func(e *watchdog.Engine) error {
		given, err := readConfig(config)
		if err != nil {
			e.Note(fmt.Sprintf("a later collwatchInit's settings are ignored: %v", err))
			return nil
		}
		if given.Timeout != 0 && !started.timeoutChosen {
			started.inForce.Timeout, started.timeoutChosen = given.Timeout, true
			err = e.SetTimeout(0, given.Timeout)
		}
		if names := settings.TooLate(given, started.inForce, host.Getenv); len(names) > 0 {
			e.Note(fmt.Sprintf("watching has already begun, so these settings come too late: %s; "+
				"give them to the first init, or as COLLWATCH_ variables", strings.Join(names, ", ")))
		}
		return err
	})
}
