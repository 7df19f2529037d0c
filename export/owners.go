package main

// #include "front/bridge.h"
import "C"

import (
	"cmp"
	"sync"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/watchdog"
)

// owner is a framework's own group, such as a ProcessGroup, for which communicators and host groups are made.
type owner struct {
	name string
	// config is the address of the ncclConfig_t with which it makes its communicators, or 0.
	config  uintptr
	timeout core.OwnTimeout
}

type ownerID uint64

// owners gives groups their owners' names and timeouts.
type owners struct {
	mu    sync.Mutex
	known map[ownerID]owner
	// making has, by thread, the owner of whatever the thread makes.
	making map[uint64]ownerID
	of     map[core.GroupID]ownerID
}

var groupOwners = owners{known: map[ownerID]owner{}, making: map[uint64]ownerID{}, of: map[core.GroupID]ownerID{}}

// identify finds the owner of a group that this thread is about to register, and returns its name or "".
// A communicator that C++ makes at a group's first use is known only by its config.
func (o *owners) identify(group core.GroupID, config uintptr) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if id := cmp.Or(o.making[host.Thread()], o.withConfig(config)); id != 0 {
		o.of[group] = id
	}
	return o.known[o.of[group]].name
}

// withConfig is 0 if several share it.
func (o *owners) withConfig(config uintptr) (found ownerID) {
	for id, owner := range o.known {
		if config != 0 && owner.config == config {
			if found != 0 {
				return 0
			}
			found = id
		}
	}
	return found
}

// follow gives a group that has been registered its owner's timeout.
func (o *owners) follow(e *watchdog.Engine, group core.GroupID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if id, owned := o.of[group]; owned {
		e.SetOwnTimeout(group, o.known[id].timeout)
	}
}

func (o *owners) forget(group core.GroupID) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.of, group)
}

// collwatchGoOwner describes an owner anew, or without a name forgets it. One that lingers is a backend
// of PyTorch that takes 15 s or more to end the process after its timeout.
//
//export collwatchGoOwner
func collwatchGoOwner(id C.uint64_t, name *C.char, config C.uintptr_t, timeoutMs C.int64_t, lingers C.int) C.int {
	return call(func(e *watchdog.Engine) error {
		o := &groupOwners
		o.mu.Lock()
		defer o.mu.Unlock()
		if delete(o.known, ownerID(id)); name != nil {
			timeout := core.OwnTimeout{After: milliseconds(timeoutMs), Fatal: lingers != 0 && torchErrorHandling() == endsTheProcess}
			o.known[ownerID(id)] = owner{label(name), uintptr(config), timeout}
		}
		for group, owner := range o.of {
			if owner == ownerID(id) {
				e.SetOwnTimeout(group, o.known[owner].timeout)
			}
		}
		return nil
	})
}

// collwatchGoMakeFor says whose groups this thread makes from now on, or with 0 nobody's.
//
//export collwatchGoMakeFor
func collwatchGoMakeFor(id C.uint64_t) C.int {
	return call(func(*watchdog.Engine) error {
		o := &groupOwners
		o.mu.Lock()
		defer o.mu.Unlock()
		if delete(o.making, host.Thread()); id != 0 {
			o.making[host.Thread()] = ownerID(id)
		}
		return nil
	})
}
