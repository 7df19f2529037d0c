package capture

import (
	"time"

	"github.com/collwatch/collwatch/core"
)

// A drain spins at first, as a stream synchronize does. After that it sleeps, for so small
// a share of its wait that the caller cannot tell.
const (
	spinFor     = 50 * time.Millisecond
	sleepShare  = 5000
	longestDoze = time.Millisecond
)

// Site is the watchdog as a drain needs it.
type Site interface {
	Ledger
	// GPUs lists the contexts in use. The lock must be held; the slice is never changed.
	GPUs() []*GPU
	// Trouble takes a driver error, after which the device may no longer be usable.
	Trouble(gpu *GPU, err error)
	// Deciding reports whether a timeout is being weighed or is ending the process.
	Deciding() bool
	// Doze gives up the CPU for d, or with 0 for a moment. False means that watching is over.
	Doze(d time.Duration) bool
}

// Drain waits, on the caller's thread, until the eager work from before ticket has
// finished. A negative limit leaves it to each work's own timeout.
func Drain(site Site, ticket core.Ticket, limit time.Duration) error {
	began := time.Now()
	looker := Looker{Ledger: site}
	for gpu, usable := awaited(site, ticket); gpu != nil; {
		if usable {
			if err := gpu.inside(func() error { return looker.Look(gpu, nil, ticket) }); err != nil {
				site.Trouble(gpu, err)
			}
		}
		looked := gpu
		if gpu, usable = awaited(site, ticket); gpu != looked {
			continue
		}
		waited := time.Since(began)
		if err := giveUp(site, gpu, ticket, limit, waited); err != nil {
			return err
		}
		var doze time.Duration
		if waited > spinFor {
			doze = min(waited/sleepShare, longestDoze)
		}
		if !site.Doze(doze) {
			break
		}
	}
	return nil
}

// awaited returns the first GPU that still has work from before ticket, or nil.
func awaited(site Site, ticket core.Ticket) (gpu *GPU, usable bool) {
	site.Lock()
	defer site.Unlock()
	for _, gpu := range site.GPUs() {
		if gpu.Device.Waiting(ticket) {
			return gpu, gpu.Device.Usable()
		}
	}
	return nil, false
}

// giveUp returns why the drain must end without its work, or nil.
func giveUp(site Site, gpu *GPU, ticket core.Ticket, limit, waited time.Duration) error {
	registry := site.Lock()
	defer site.Unlock()
	// An error during an exit could make the caller end the process first, with another code.
	hopeless := registry.Hopeless(gpu.Device, ticket) && !site.Deciding()
	if !hopeless && (limit < 0 || waited < limit) {
		return nil
	}
	switch obstacle := registry.Obstacle(nil, ticket); {
	case obstacle.Work == "":
		return nil
	case hopeless && obstacle.Failure != "":
		return core.Errorf(core.GroupFailed, "the drain was waiting for %s, and its group has failed: %s", obstacle.Work, obstacle.Failure)
	case hopeless:
		return core.Errorf(core.Stalled, "the drain gave up: %s", registry.Overdue(nil))
	default:
		return core.Errorf(core.OutOfTime, "the drain is still waiting after %s for %s", limit, obstacle.Work)
	}
}

// CheckPending reports a group's unfinished eager work, after a fresh look.
func CheckPending(site Site, group *core.Group) error {
	var gpus []*GPU
	var ticket core.Ticket
	update(site, func(registry *core.Registry) {
		if group.HasEagerWork() {
			gpus, ticket = site.GPUs(), registry.Ticket()
		}
	})
	if gpus == nil {
		return nil
	}
	looker := Looker{Ledger: site}
	for _, gpu := range gpus {
		var waiting bool
		update(site, func(*core.Registry) { waiting = gpu.Device.Usable() && gpu.Device.Waiting(ticket) })
		if !waiting {
			continue
		}
		if err := gpu.inside(func() error { return looker.Look(gpu, group, ticket) }); err != nil {
			site.Trouble(gpu, err)
		}
	}
	var obstacle core.Obstacle
	update(site, func(registry *core.Registry) { obstacle = registry.Obstacle(group, ticket) })
	if obstacle.Work == "" {
		return nil
	}
	return core.Errorf(core.PendingWork, "captured while eager work is pending: %s; call collwatchCaptureBegin before capturing", obstacle.Work)
}
