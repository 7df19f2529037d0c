package main

/*
#include "front/bridge.h"

static const char* ask_comm(cw_comm_info comm) { return comm.ask(comm.handle); }
static void revoke_comm(cw_comm_info comm) { comm.revoke(comm.handle); }
*/
import "C"

import (
	"cmp"
	"regexp"
	"sync"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/process/driver"
	"github.com/collwatch/collwatch/watchdog"
)

// wrappedComm is a watchdog.Comm that the preload guards against its owner's calls.
type wrappedComm struct{ info C.cw_comm_info }

func (c wrappedComm) AsyncError() error {
	if text := C.ask_comm(c.info); text != nil {
		return driver.NCCLError(C.GoString(text))
	}
	return nil
}

func (c wrappedComm) Revoke() bool {
	C.revoke_comm(c.info)
	return true
}

// Abort is never needed, and would leave the owner a dangling pointer.
func (wrappedComm) Abort() {}

// givenNames holds, by thread, the framework's name for the communicators that the thread is making.
var givenNames sync.Map

func givenName() string {
	name, _ := givenNames.Load(host.Thread())
	text, _ := name.(string)
	return text
}

//export collwatchGoName
func collwatchGoName(name *C.char) C.int {
	return call(func(*watchdog.Engine) error {
		if givenNames.Delete(host.Thread()); name != nil {
			givenNames.Store(host.Thread(), label(name))
		}
		return nil
	})
}

//export collwatchGoCommRegister
func collwatchGoCommRegister(group C.collwatchGroup, info *C.cw_comm_info) C.int {
	return call(func(e *watchdog.Engine) error {
		owner := groupOwners.identify(core.GroupID(group), uintptr(info.config))
		config := watchdog.GroupConfig{
			GroupSpec: namer.Hashed(uint64(info.hash), cmp.Or(givenName(), owner, label(info.name)), int(info.rank), int(info.size)),
			Context:   int(info.context), Unowned: true, Revocable: info.revoke != nil,
			Creation: core.WorkID(info.creation), Creator: label(info.creator),
		}
		if info.ask != nil {
			config.Comm = wrappedComm{C.cw_comm_info{handle: info.handle, ask: info.ask, revoke: info.revoke}}
		}
		introduce(e, programTimeouts.Load().addFound(e, core.GroupID(group), config, lacksAdapter()))
		return nil
	})
}

// launchesNothing matches the calls of NCCL that put no work on a stream.
var launchesNothing = regexp.MustCompile(`^nccl(Get|Param|Mem|RedOp|Team|Dev|Win|Gin|LLA2A|Lsa|Reset|Set|` +
	`Comm(Count|CuDevice|UserRank|Register|Deregister|Window|Get|Set|Mem|Query|Dump))`)

// collwatchGoUnwrapped takes the name of an NCCL call that the program has at hand, and the preload does not wrap.
//
//export collwatchGoUnwrapped
func collwatchGoUnwrapped(group C.collwatchGroup, name *C.char) C.int {
	return call(func(e *watchdog.Engine) error {
		if name := label(name); !launchesNothing.MatchString(name) {
			e.Unwatched(core.GroupID(group), "the program may call "+name+", which this release of collwatch does not know")
		}
		return nil
	})
}
