package main

/*
#include <string.h>
#include "front/bridge.h"
*/
import "C"

import (
	"os"
	"path/filepath"
	"sync"
	"unsafe"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/driver"
	"github.com/collwatch/collwatch/watchdog"
)

const knownFlags = C.COLLWATCH_GROUP_NONBLOCKING_COMM | C.COLLWATCH_GROUP_RELEASE_ON_NOTICE | C.COLLWATCH_GROUP_RELEASES_PLUGIN

var (
	namer watchdog.Namer
	// tellRun leaves word for `collwatch run` that something was watched.
	tellRun = sync.OnceFunc(func() {
		if folder := host.Getenv("COLLWATCH_RUN_DIR"); folder != "" {
			// The folder is missing on other hosts, and a slow disk must not hold up the caller.
			go func() { _ = os.WriteFile(filepath.Join(folder, "watched"), nil, 0o600) }()
		}
	})
)

//export collwatchGoGroupRegister
func collwatchGoGroupRegister(group C.collwatchGroup, given *C.collwatchGroupConfig, context C.int) C.int {
	return call(func(e *watchdog.Engine) error {
		config, err := readGroup(given)
		if err != nil {
			return err
		}
		config.Context = int(context)
		e.Register(core.GroupID(group), config)
		if !config.ReleasesPlugin {
			tellRun()
		}
		return nil
	})
}

func readGroup(given *C.collwatchGroupConfig) (config watchdog.GroupConfig, err error) {
	switch {
	case given.name == nil || *given.name == 0:
		return config, core.Errorf(core.InvalidArgument, "collwatchGroupConfig.name is missing")
	case C.strnlen(given.name, maxName+1) > maxName:
		return config, core.Errorf(core.InvalidArgument, "collwatchGroupConfig.name is longer than %d bytes", maxName)
	case given.flags&^knownFlags != 0:
		return config, core.Errorf(core.InvalidArgument, "collwatchGroupConfig.flags is %#x, with bits that this library does not know", given.flags)
	}
	timeout, err := threshold("collwatchGroupConfig.timeoutMs", given.timeoutMs)
	if err != nil {
		return config, err
	}
	// These may be any bits at all, so they never live in Go as pointers.
	user, comm := *(*uintptr)(unsafe.Pointer(&given.user)), *(*uintptr)(unsafe.Pointer(&given.comm))
	config = watchdog.GroupConfig{
		Drain: host.drainHook(given.drainHook, user), Release: releaseHook(given.releaseHook, user),
		NonBlocking:     given.flags&C.COLLWATCH_GROUP_NONBLOCKING_COMM != 0,
		ReleaseOnNotice: given.flags&C.COLLWATCH_GROUP_RELEASE_ON_NOTICE != 0,
		ReleasesPlugin:  given.flags&C.COLLWATCH_GROUP_RELEASES_PLUGIN != 0,
	}
	if comm != 0 {
		if config.Comm, err = driver.OpenComm(comm); err != nil {
			return config, err
		}
	}
	var members []int32
	if given.globalRanks != nil && given.nRanks > 0 {
		members = unsafe.Slice((*int32)(given.globalRanks), given.nRanks)
	}
	config.GroupSpec, err = namer.Named(label(given.name), int(given.rank), int(given.nRanks), members)
	config.Timeout = timeout
	return config, err
}

//export collwatchGoPluginRegister
func collwatchGoPluginRegister(group C.collwatchGroup, hash C.uint64_t, name *C.char, rank, size, context C.int) C.int {
	return call(func(e *watchdog.Engine) error {
		spec := namer.Hashed(uint64(hash), label(name), int(rank), int(size))
		e.Register(core.GroupID(group), watchdog.GroupConfig{GroupSpec: spec, Context: int(context), FromPlugin: true})
		tellRun()
		return nil
	})
}

//export collwatchGoGroupUnregister
func collwatchGoGroupUnregister(group C.collwatchGroup) C.int {
	return call(func(e *watchdog.Engine) error { return e.Unregister(core.GroupID(group)) })
}

//export collwatchGoGroupSetTimeout
func collwatchGoGroupSetTimeout(group C.collwatchGroup, ms C.int64_t) C.int {
	return call(func(e *watchdog.Engine) error {
		if planted := plantedPanic("export"); planted != nil {
			planted()
		}
		timeout, err := threshold("timeoutMs", ms)
		if err != nil {
			return err
		}
		return e.SetTimeout(core.GroupID(group), timeout)
	})
}

//export collwatchGoGroupCheck
func collwatchGoGroupCheck(group C.collwatchGroup) C.int {
	return call(func(e *watchdog.Engine) error { return e.Check(core.GroupID(group)) })
}

//export collwatchGoUnwatched
func collwatchGoUnwatched(group C.collwatchGroup, reason *C.char) C.int {
	return call(func(e *watchdog.Engine) error {
		e.Unwatched(core.GroupID(group), C.GoString(reason))
		return nil
	})
}
