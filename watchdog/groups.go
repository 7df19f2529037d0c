package watchdog

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/core"
)

// revokeLimit is how long Unregister waits for NCCL to finish releasing a communicator.
const revokeLimit = 5 * time.Second

// GroupConfig is a group, with what its owner offers the watchdog.
type GroupConfig struct {
	core.GroupSpec
	// Context is the index of the context that is current, or NoContext.
	Context int
	Comm    Comm
	// Drain reports whether the owner's own list of work became empty within limit.
	Drain   func(limit time.Duration) bool
	Release func()

	NonBlocking, ReleaseOnNotice bool
	// Unowned says that no owner registered it, so that it has no release of its own. The owner of another
	// group may release its work too, but on a notice only with ReleasesUnowned.
	Unowned, ReleasesUnowned bool
	// Revocable says that an unowned group's Comm can be revoked, and the program's waits then made to fail.
	Revocable bool
	// Creation, unless 0, is the meeting in which the group is being made, by the call named Creator.
	Creation core.WorkID
	Creator  string
}

type member struct {
	GroupConfig
	group *core.Group
	// uses are the hooks and releases that are running, under the engine's lock.
	uses    []*use
	aborted bool

	gone, released, commFreed atomic.Bool
	asking                    sync.Mutex // held across Comm.AsyncError
}

type use struct {
	thread atomic.Uint64
	ofComm bool
	done   chan struct{}
}

func (e *Engine) endUse(m *member, call *use) {
	defer close(call.done)
	e.update(func(*core.Registry) {
		m.uses = slices.DeleteFunc(m.uses, func(other *use) bool { return other == call })
	})
}

// Register adds a group.
func (e *Engine) Register(id core.GroupID, config GroupConfig) {
	if _, plain := e.host.(goProcess); plain || config.OnHost {
		config.Context = NoContext
	}
	gpu := e.gpuAt(config.Context)
	if gpu != nil {
		config.Device = gpu.Device
	}
	e.update(func(registry *core.Registry) {
		m := &member{GroupConfig: config, group: registry.Register(id, config.GroupSpec)}
		e.members[id] = m
		if config.Creation != 0 {
			registry.BeginMeeting(config.Creation, m.group, core.Meeting{Name: config.Creator, Creates: true})
		}
		if config.Drain != nil {
			e.hooked = append(slices.Clip(e.hooked), m)
		}
		if config.Comm != nil {
			e.startAsking()
		}
	})
	e.peers.Poke()
	poke(e.wake)
	if gpu != nil {
		_ = gpu.Prepare(e) // only graphs need it, and the first of them reports what went wrong
	}
}

// Unregister removes a group, and returns once the watchdog has let go of all that is its owner's.
func (e *Engine) Unregister(id core.GroupID) error {
	var busy bool
	if err := e.withGroup(id, func(_ *core.Registry, group *core.Group) { busy = group.HasEagerWork() }); err != nil {
		return err
	}
	if busy {
		e.refresh(lastLookLimit) // peers go by the final counts
	}
	var m *member
	var uses []*use
	err := e.withGroup(id, func(registry *core.Registry, group *core.Group) {
		m = e.members[id]
		m.gone.Store(true)
		uses = slices.Clone(m.uses)
		delete(e.members, id)
		if m.Drain != nil {
			e.hooked = slices.DeleteFunc(slices.Clone(e.hooked), func(other *member) bool { return other == m })
		}
		e.graphs.Observe(registry)
		registry.Unregister(group)
	})
	if err != nil || (m.Comm == nil && len(uses) == 0) {
		return err
	}
	return e.letGo(m, uses)
}

func (e *Engine) letGo(m *member, uses []*use) error {
	defer e.timeHostCall(m.group, "collwatchGroupUnregister, waiting for a hook or NCCL")()
	m.awaitQuestion()
	taken := false
	for _, call := range uses {
		switch {
		case call.thread.Load() == e.host.Thread():
		case !call.ofComm:
			e.await(call.done, -1)
		case m.commFreed.Load() || !e.await(call.done, revokeLimit):
			taken = true
		}
	}
	if taken || m.commFreed.Load() {
		return core.Errorf(core.CommTaken, "group %q is unregistered, but abort has taken its communicator: do not destroy it", m.group.Name)
	}
	return nil
}

func (e *Engine) unregisterAll() {
	var groups []*core.Group
	e.update(func(registry *core.Registry) { groups = registry.Groups() })
	for _, group := range groups {
		_ = e.Unregister(group.ID) // its owner may have been quicker
	}
}

// WithGroup runs change under the lock, for a registered group.
func (e *Engine) WithGroup(id core.GroupID, change func(*core.Registry, *core.Group)) error {
	if id == 0 {
		return core.Errorf(core.InvalidHandle, "the group handle is null")
	}
	return e.withGroup(id, change)
}

// withGroup runs change under the lock. Group 0 is passed on as nil.
func (e *Engine) withGroup(id core.GroupID, change func(*core.Registry, *core.Group)) error {
	registry := e.Lock()
	defer e.Unlock()
	group := registry.Group(id)
	if group == nil && id != 0 {
		return core.Errorf(core.InvalidHandle, "group %#x is not registered: it was unregistered, or is no group's handle", id)
	}
	change(registry, group)
	return nil
}

// SetTimeout changes a group's timeout, or with 0 the process's.
func (e *Engine) SetTimeout(id core.GroupID, timeout time.Duration) error {
	defer e.peers.Poke()
	defer poke(e.wake)
	return e.withGroup(id, func(registry *core.Registry, group *core.Group) {
		if group == nil && (e.settings.TimeoutPinned || timeout == core.Inherit) {
			timeout = e.settings.Timeout
		}
		registry.SetTimeout(group, timeout)
	})
}

// Check reports a group's failure or overdue work, or with 0 any group's.
func (e *Engine) Check(id core.GroupID) error {
	var trouble error
	err := e.withGroup(id, func(registry *core.Registry, group *core.Group) {
		if failed := registry.Failed(group); failed != nil {
			trouble = core.Errorf(core.GroupFailed, "group %q has failed: %s", failed.Name, failed.Failure())
		} else if overdue := registry.Overdue(group); overdue != "" && !e.deciding.Load() {
			trouble = core.Errorf(core.Stalled, "%s", overdue)
		}
	})
	if err != nil {
		return err
	}
	return trouble
}

// Unwatched says, once for each group, that some of its work could not be watched. Group 0 stands for graphs' launches.
func (e *Engine) Unwatched(id core.GroupID, reason string) {
	_ = e.withGroup(id, func(registry *core.Registry, group *core.Group) { // a group that has left needs no note
		if id == 0 {
			e.launchNoted.Do(func() { e.Note("some launches of graphs are not watched: " + reason) })
		} else if registry.Unwatch(group, reason) {
			e.say(group, "note", fmt.Sprintf("some work in group %q is not watched: %s", group.Name, reason))
		}
	})
}

// Stats are the registry's counts and the watchdog's own.
type Stats struct {
	core.Stats
	Warnings, Failures uint64
}

// Stats counts for the process, or for one group.
func (e *Engine) Stats(id core.GroupID) (Stats, error) {
	stats := Stats{Warnings: e.warnings.Load(), Failures: e.failures.Load()}
	err := e.withGroup(id, func(registry *core.Registry, group *core.Group) {
		e.graphs.Observe(registry)
		stats.Stats = registry.Stats(group)
	})
	return stats, err
}
