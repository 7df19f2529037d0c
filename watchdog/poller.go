package watchdog

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
)

// NoContext is the index of no context.
const NoContext = -1

// poller asks the driver about one context, in a goroutine of its own.
type poller struct {
	*capture.GPU
	wake chan struct{}
	// The engine's lock guards these two.
	wokenAt core.Time
	waiters []chan struct{}
}

// pollerOf returns a context's poller, and starts it at first use. The lock is held.
func (e *Engine) pollerOf(index int) *poller {
	if index < len(e.pollers) && e.pollers[index] != nil {
		return e.pollers[index]
	}
	context, ordinal, counters := e.host.Context(index)
	p := &poller{
		GPU:  &capture.GPU{Context: context, Driver: e.driver, Device: e.registry.AddDevice(ordinal), Counters: counters},
		wake: make(chan struct{}, 1),
	}
	if missing := index + 1 - len(e.pollers); missing > 0 {
		e.pollers = append(e.pollers, make([]*poller, missing)...)
	}
	e.pollers[index], e.gpus = p, append(slices.Clip(e.gpus), p.GPU)
	e.spawn(func() { e.poll(p) })
	return p
}

func (e *Engine) gpuAt(index int) (gpu *capture.GPU) {
	if index != NoContext {
		e.update(func(*core.Registry) { gpu = e.pollerOf(index).GPU })
	}
	return gpu
}

// poll looks when it is woken, and while launches come and go, also at random moments to time them.
// Only those looks then count as samples: the keeper's are regular, and could keep step with the job.
func (e *Engine) poll(p *poller) {
	looker := capture.Looker{Ledger: e}
	timer := time.NewTimer(0)
	timer.Stop()
	for usable, sampling := true, false; usable; {
		var waiters []chan struct{}
		woken, ask := true, true
		select {
		case <-e.stop:
			return
		case <-p.wake:
			waiters = e.takeWaiters(p)
		case <-timer.C:
			woken, sampling = false, false
			e.update(func(*core.Registry) { ask = p.Device.HasMarks() })
		}
		if ask {
			e.look(p, &looker)
		}
		e.update(func(registry *core.Registry) {
			if usable = p.Device.Usable(); woken {
				registry.SampleHost()
			}
			if sampling {
				return
			}
			if next := registry.SampleLaunches(p.Device, rand.Float64()); next > 0 {
				sampling = true
				timer.Reset(next)
			}
		})
		for _, done := range waiters {
			close(done)
		}
	}
}

// look keeps its thread only while in the context. A goroutine that slept on a thread of its
// own would wake two more at every tick.
func (e *Engine) look(p *poller, looker *capture.Looker) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := p.Poll(looker); err != nil {
		e.Trouble(p.GPU, err)
	}
}

func (e *Engine) takeWaiters(p *poller) (waiters []chan struct{}) {
	e.Lock()
	defer e.Unlock()
	waiters, p.waiters = p.waiters, nil
	return waiters
}

// wakePollers starts a look wherever there is work. A context with only idle groups is asked
// now and then too, so that peers can be told of its fault. The lock is held.
func (e *Engine) wakePollers(registry *core.Registry, idleEvery time.Duration) {
	var woken bool
	for _, p := range e.pollers {
		if p == nil || !p.Device.Usable() {
			continue
		}
		due := registry.Now()-p.wokenAt >= idleEvery
		if p.Device.HasMarks() || (due && (p.Device.Busy() || registry.InUse(p.Device))) {
			p.wokenAt, woken = registry.Now(), true
			poke(p.wake)
		}
	}
	if !woken {
		registry.SampleHost()
	}
}

// refresh waits, within limit, for a new look at every context in use.
func (e *Engine) refresh(limit time.Duration) {
	var looks []chan struct{}
	e.update(func(registry *core.Registry) {
		for _, p := range e.pollers {
			if p != nil && p.Device.Usable() && (p.Device.Busy() || registry.InUse(p.Device)) {
				done := make(chan struct{})
				looks, p.waiters = append(looks, done), append(p.waiters, done)
				poke(p.wake)
			}
		}
	})
	began := time.Now()
	for _, done := range looks {
		e.await(done, timeLeft(limit, began))
	}
	e.update(func(registry *core.Registry) { e.graphs.Observe(registry) })
}

// Trouble implements capture.Site. After an error that it does not know, finished work could
// look hung, so the GPU is no longer watched.
func (e *Engine) Trouble(gpu *capture.GPU, err error) {
	failure, _ := errors.AsType[capture.DriverError](err)
	e.update(func(registry *core.Registry) {
		switch {
		case !gpu.Device.Usable():
		case failure.ContextGone():
			registry.DropDevice(gpu.Device)
		case failure.DeviceFault():
			reason := fmt.Sprintf("a kernel failed on GPU %d: %v", gpu.Device.Ordinal, err)
			e.graphs.Observe(registry)
			for _, group := range registry.FailDevice(gpu.Device, reason) {
				e.host.Refuse(group.ID)
			}
			e.reportFault(registry, "device fault", cause{reason: reason, device: gpu.Device})
		default:
			reason := fmt.Sprintf("GPU %d cannot be polled: %v", gpu.Device.Ordinal, err)
			registry.UnwatchDevice(gpu.Device, reason)
			e.say(nil, "note", reason+"; its groups are no longer watched")
			e.peers.Poke()
		}
	})
}
