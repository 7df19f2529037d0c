package core

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// MaxGPUWaits is how many threads' waits for the GPU are watched at once.
const MaxGPUWaits = 64

// GPUWait is one place in which threads note that they wait for the GPU.
type GPUWait struct {
	// Serial grows as a wait begins and as it ends, so it is odd during one.
	Serial uint64
	// Name is the driver's function.
	Name string
	// Background says that the thread is not the main one.
	Background bool
}

type gpuWaitSlot struct {
	hostCall
	serial     uint64
	background bool
}

func (s *gpuWaitSlot) waiting() bool { return s.serial%2 == 1 }

// ObserveGPUWait takes the present state of a place. Most waits come and go between two looks.
func (r *Registry) ObserveGPUWait(place int, now GPUWait) {
	slot := &r.gpuWaits[place]
	if slot.name, slot.background = now.Name, now.Background; now.Serial == slot.serial {
		return
	}
	if now.Serial/2 > slot.serial/2 {
		r.noteProgress()
	}
	*slot = gpuWaitSlot{hostCall{wait: wait{since: r.now, ticket: r.next}, kind: gpuWait, name: now.Name}, now.Serial, now.Background}
}

func (r *Registry) oldestGPUWait() (oldest *hostCall) {
	for i := range r.gpuWaits {
		if slot := &r.gpuWaits[i]; slot.waiting() && (oldest == nil || slot.since < oldest.since) {
			oldest = &slot.hostCall
		}
	}
	return oldest
}

// WaitsForGPU reports whether a thread is known to be in such a wait.
func (r *Registry) WaitsForGPU() bool { return r.oldestGPUWait() != nil }

func (r *Registry) gpuWaitView() *snapshot.HostCall {
	call := r.oldestGPUWait()
	if call == nil {
		return nil
	}
	view := r.hostCallView(call)
	view.Background = !slices.ContainsFunc(r.gpuWaits[:], func(s gpuWaitSlot) bool { return s.waiting() && !s.background })
	return &view
}
