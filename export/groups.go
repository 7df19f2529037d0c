package main

/*
#include <string.h>
#include "front/bridge.h"
*/
import "C"

import (
	"unsafe"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/process/driver"
	"github.com/collwatch/collwatch/watchdog"
)

const knownFlags = C.COLLWATCH_GROUP_NONBLOCKING_COMM | C.COLLWATCH_GROUP_RELEASE_ON_NOTICE | C.COLLWATCH_GROUP_RELEASES_PLUGIN

var namer watchdog.Namer

// A scope makes it a group on the host, and tells it from those of other rendezvous in the job.
//
//export collwatchGoGroupRegister
func collwatchGoGroupRegister(group C.collwatchGroup, given *C.collwatchGroupConfig, context C.int, scope *C.char) C.int {
	return call(func(e *watchdog.Engine) error {
		config, err := readGroup(given)
		if err != nil {
			return err
		}
		if config.Context, config.OnHost = int(context), scope != nil; config.OnHost {
			config.Key = label(scope) + "/" + config.Key
		}
		e.Register(core.GroupID(group), config)
		if config.OnHost {
			groupOwners.identify(core.GroupID(group), 0)
			groupOwners.follow(e, core.GroupID(group))
		} else {
			programTimeouts.Load().addRegistered(e, core.GroupID(group), config.GroupSpec, host.groupOfComm(given))
		}
		if !config.ReleasesUnowned {
			introduce(e, config)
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
		ReleasesUnowned: given.flags&C.COLLWATCH_GROUP_RELEASES_PLUGIN != 0,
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

//export collwatchGoGroupUnregister
func collwatchGoGroupUnregister(group C.collwatchGroup) C.int {
	return call(func(e *watchdog.Engine) error {
		groupOwners.forget(core.GroupID(group))
		programTimeouts.Load().remove(e, core.GroupID(group))
		return e.Unregister(core.GroupID(group))
	})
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
		return programTimeouts.Load().set(e, core.GroupID(group), timeout)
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
