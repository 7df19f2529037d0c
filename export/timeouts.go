package main

import (
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/watchdog"
)

// timeouts keeps the default from ending a wait that the program may have allowed. A communicator that the preload
// or the plugin has found has no timeout of its own, and gets the longest that the program may have meant for it.
type timeouts struct {
	mu sync.Mutex
	// chosen says that the user or the program has set the process's timeout.
	chosen     bool
	found      map[core.GroupID]*foundGroup
	registered map[core.GroupID]*registeredGroup
	// hostCalls are the open ones of registered groups.
	hostCalls map[core.WorkID]*registeredGroup
}

type foundGroup struct {
	core.GroupSpec
	// allowed is what registered groups gave it before they left: its teardown comes after theirs.
	allowed time.Duration
	// unknown says that its owner has a timeout which nothing tells of.
	unknown bool
}

type registeredGroup struct {
	core.GroupSpec
	// twin is the found group of its communicator, or 0 if that is not known.
	twin      core.GroupID
	hostCalls int
}

// programTimeouts is replaced at each start.
var programTimeouts atomic.Pointer[timeouts]

func newTimeouts(chosen bool) *timeouts {
	return &timeouts{
		chosen: chosen, found: map[core.GroupID]*foundGroup{}, registered: map[core.GroupID]*registeredGroup{},
		hostCalls: map[core.WorkID]*registeredGroup{},
	}
}

func (r *registeredGroup) mayBe(id core.GroupID, found *foundGroup) bool {
	return r.twin == id || r.twin == 0 && r.Rank == found.Rank && r.Size == found.Size
}

// longer takes Off for the longest, and Inherit for the shortest.
func longer(a, b time.Duration) time.Duration {
	if a == core.Off || b == core.Off {
		return core.Off
	}
	return max(a, b)
}

// of is the timeout that a found group should have.
func (t *timeouts) of(id core.GroupID, found *foundGroup, process time.Duration) time.Duration {
	timeout := longer(process, found.allowed)
	if found.unknown && !t.chosen {
		timeout = longer(timeout, core.NoDeadline)
	}
	for _, registered := range t.registered {
		if registered.hostCalls > 0 || registered.mayBe(id, found) {
			timeout = longer(timeout, registered.Timeout)
		}
	}
	if timeout == process {
		return core.Inherit
	}
	return timeout
}

// apply follows every change. The lock is held.
func (t *timeouts) apply(e *watchdog.Engine) {
	process := e.Timeout()
	for id, found := range t.found {
		if timeout := t.of(id, found, process); timeout != found.Timeout {
			found.Timeout = timeout
			_ = e.SetTimeout(id, timeout) // it may be leaving
		}
	}
}

// addFound registers a communicator of the preload's or the plugin's, and returns the config that it got.
func (t *timeouts) addFound(e *watchdog.Engine, id core.GroupID, config watchdog.GroupConfig, unknown bool) watchdog.GroupConfig {
	found := &foundGroup{GroupSpec: config.GroupSpec, unknown: unknown || torchWaitsOn()}
	e.Register(id, config)
	groupOwners.follow(e, id)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.found[id] = found
	if found.Timeout = t.of(id, found, e.Timeout()); found.Timeout != core.Inherit {
		config.Timeout = found.Timeout
		_ = e.SetTimeout(id, found.Timeout)
	}
	return config
}

func (t *timeouts) addRegistered(e *watchdog.Engine, id core.GroupID, spec core.GroupSpec, twin core.GroupID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.registered[id] = &registeredGroup{GroupSpec: spec, twin: twin}
	if spec.Timeout != core.Inherit {
		t.apply(e)
	}
}

func (t *timeouts) remove(e *watchdog.Engine, id core.GroupID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	leaving := t.registered[id]
	delete(t.found, id)
	delete(t.registered, id)
	if leaving == nil || leaving.Timeout == core.Inherit {
		return
	}
	for foundID, found := range t.found {
		if leaving.mayBe(foundID, found) {
			found.allowed = longer(found.allowed, leaving.Timeout)
		}
	}
	t.apply(e)
}

// set is the program's choice for a group, or with 0 for the process.
func (t *timeouts) set(e *watchdog.Engine, id core.GroupID, timeout time.Duration) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if id == 0 {
		t.chosen = true
	} else if registered := t.registered[id]; registered != nil {
		registered.Timeout = timeout
	}
	defer t.apply(e)
	return e.SetTimeout(id, timeout)
}

// suggest is the PyTorch adapter's, and yields to a choice.
func (t *timeouts) suggest(e *watchdog.Engine, timeout time.Duration) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.chosen {
		return nil
	}
	defer t.apply(e)
	return e.SetTimeout(0, timeout)
}

// beginHostCall lets the bracket's timeout cover whatever NCCL is asked to do inside it.
func (t *timeouts) beginHostCall(e *watchdog.Engine, work core.WorkID, id core.GroupID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if registered := t.registered[id]; registered != nil && registered.Timeout != core.Inherit {
		t.hostCalls[work] = registered
		registered.hostCalls++
		t.apply(e)
	}
}

// spareTeardown lets ranks that have finished wait for one that still saves. The program's own brackets keep
// their deadlines, and so does the adapter's when its name tells of an exception.
func (t *timeouts) spareTeardown(e *watchdog.Engine, work core.WorkID, id core.GroupID, name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ofNCCL := t.found[id] != nil && (name == "ncclCommDestroy" || name == "ncclCommFinalize")
	if !t.chosen && (ofNCCL || id == 0 && name == "destroy_process_group") {
		e.SpareTeardown(work)
	}
}

func (t *timeouts) endHostCall(e *watchdog.Engine, work core.WorkID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if registered := t.hostCalls[work]; registered != nil {
		delete(t.hostCalls, work)
		registered.hostCalls--
		t.apply(e)
	}
}

// isChosen is false before the start.
func (t *timeouts) isChosen() bool {
	if t == nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.chosen
}
