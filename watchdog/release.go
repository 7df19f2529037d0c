package watchdog

import (
	"fmt"
	"runtime"
	"time"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
)

// Comm is a communicator that its owner has handed over.
type Comm interface {
	AsyncError() error
	// Revoke releases stuck kernels without freeing the communicator, if NCCL can.
	Revoke() bool
	Abort()
}

// borrowsComm reports whether its Comm was not handed over, and so must never be freed.
func (m *member) borrowsComm() bool { return m.Unowned && m.Comm != nil }

func (m *member) releasable() bool {
	return m.Release != nil || m.ReleaseOnNotice || m.Comm != nil && !m.borrowsComm()
}

// release frees a group's stuck work, once. The lock is held.
func (e *Engine) release(m *member, reason string) {
	if m.released.Swap(true) {
		return
	}
	if m.ReleaseOnNotice {
		e.notices.post(NoticeRelease, m.group.ID, reason, len(e.members))
		return
	}
	var gpu *capture.GPU
	for _, candidate := range e.gpus {
		if candidate.Device == m.group.Device {
			gpu = candidate
		}
	}
	call := &use{ofComm: m.Release == nil, done: make(chan struct{})}
	m.uses = append(m.uses, call)
	go e.guarded(func() {
		defer e.endUse(m, call)
		runtime.LockOSThread() // for good: the thread ends with whatever the release left on it
		call.thread.Store(e.host.Thread())
		if gpu != nil {
			// A faulted context cannot be entered, and its group is released all the same.
			_, _ = gpu.Driver.Enter(gpu.Context)
		}
		m.awaitQuestion() // the release may free the communicator
		if m.Release != nil {
			m.Release()
		} else if !m.Comm.Revoke() {
			m.commFreed.Store(true)
			m.Comm.Abort()
		}
	})
}

// askAfter is how long something must have stood still before a communicator that is not
// handed over is asked. Its owner has the first word.
func askAfter(registry *core.Registry) time.Duration { return registry.Patience(4*time.Second) / 4 }

// startAsking runs the goroutine that asks NCCL for asynchronous errors. The lock is held.
func (e *Engine) startAsking() {
	if e.asker != nil {
		return
	}
	wake := make(chan struct{}, 1)
	e.asker = wake
	e.spawn(func() {
		var busy []*member
		for {
			select {
			case <-e.stop:
				return
			case <-wake:
			}
			busy = e.busyComms(busy[:0])
			for _, m := range busy {
				e.ask(m)
			}
			clear(busy)
		}
	})
}

func (e *Engine) busyComms(busy []*member) []*member {
	registry := e.Lock()
	defer e.Unlock()
	waited := registry.HasWaited(askAfter(registry))
	for _, m := range e.members {
		due := m.borrowsComm() && waited || !m.borrowsComm() && !m.NonBlocking && m.group.Busy()
		if m.Comm != nil && due && m.group.Failure() == "" {
			busy = append(busy, m)
		}
	}
	return busy
}

func (e *Engine) ask(m *member) {
	err := m.asyncError()
	if err == nil {
		return
	}
	e.update(func(registry *core.Registry) {
		if m.group.Unregistered() || m.group.Failure() != "" {
			return
		}
		reason := fmt.Sprintf("the communicator of group %q reports: %v", m.group.Name, err)
		registry.FailFromNCCL(m.group, reason)
		e.host.Refuse(m.group.ID)
		e.reportFault(registry, "NCCL error", cause{reason: reason, group: m.group, recoverable: m.borrowsComm()})
	})
}

func (m *member) asyncError() error {
	m.asking.Lock()
	defer m.asking.Unlock()
	if m.gone.Load() || m.released.Load() {
		return nil
	}
	return m.Comm.AsyncError()
}

// awaitQuestion returns once no call to AsyncError is under way.
func (m *member) awaitQuestion() {
	m.asking.Lock()
	defer m.asking.Unlock()
}
