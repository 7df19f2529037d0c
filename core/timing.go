package core

import (
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/process/timing"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// processTime is where the process's time goes, for comparing it with its peers.
type processTime struct {
	timing.Process
	kept bool
	// groups are those that have had a launch or a replay.
	groups []*Group
	// finished counts operations on the GPU.
	finished int64
}

// KeepTime has the groups timed that are used from now on.
func (r *Registry) KeepTime() { r.time.kept = true }

// keepTimeOf reports whether a group that has just been used is timed.
func (r *Registry) keepTimeOf(group *Group) bool {
	if group.time == nil && r.time.kept && group != &r.replays {
		group.time, r.time.groups = &timing.Group{}, append(r.time.groups, group)
	}
	return group.time != nil
}

func (r *Registry) stopTiming(group *Group) {
	if group.time != nil {
		group.time = nil
		r.time.groups = slices.DeleteFunc(r.time.groups, func(other *Group) bool { return other == group })
	}
}

// timeLaunch takes a work that has finished.
func (r *Registry) timeLaunch(w *work) {
	// Small calls, such as for a loss, need not come in every step.
	const leastCallBytes, lastDefaultStream = 64 << 10, 1
	if r.time.finished += int64(len(w.ops)); w.group.time == nil || len(w.ops) == 0 {
		return
	}
	// The per-thread streams have keys from the top down.
	launch := timing.Launch{Blocking: int(w.stream) <= lastDefaultStream, Idle: r.isRequest(w.group, w.ops)}
	if op := w.ops[0]; int(op.Type) < len(typeSizes) && op.Count*typeSizes[op.Type] >= leastCallBytes {
		launch.Call = uint32(scramble(op.Count<<kindBits | uint64(op.Kind)))
	}
	w.group.time.Finish(launch)
}

// SampleLaunches notes which groups the device is inside a launch of. Call it after a look. It gives
// the time until the next sample, from a random number in [0, 1); or 0 if the keeper's looks will do.
func (r *Registry) SampleLaunches(device *Device, random float64) time.Duration {
	started := func(l *lane) bool { return l.works()[0].startedAt != 0 }
	for _, group := range r.time.groups {
		if group.Device == device {
			device.sampler.Sample(group.time, r.now, slices.ContainsFunc(group.lanes, started))
		}
	}
	return device.sampler.Next(r.now, len(device.lanes), random)
}

// TimeReplays takes the total, over a track's finished replays, of the time from its first step to its end.
func (r *Registry) TimeReplays(track *Track, total time.Duration) {
	group, more := track.group, total-track.spent
	if track.timedReplays == track.endCount || track.dropped || group == nil || !r.keepTimeOf(group) {
		return
	}
	// The total falls if the GPU's clock is set back, or after a wait too long for the counter.
	if track.spent, track.timedReplays = total, track.endCount; more > 0 && !r.isRequest(group, track.ops[:min(1, len(track.ops))]) {
		group.time.AddReplays(r.now, more, len(track.launches) > 1)
	}
}

// SampleHost notes whether the GPU is waiting for the host. Call it after a look, or where none is needed.
func (r *Registry) SampleHost() {
	t := &r.time
	if len(t.groups) == 0 {
		t.Observe(r.now, false, false)
		return
	}
	excused := r.InPhase()
	for _, call := range r.hostCalls {
		excused = excused || call.kind == hostOp && !r.awaitsRequest(call.stall())
	}
	t.Observe(r.now, !r.AnyBusy() && !r.open.any() && !r.WaitsForGPU(), excused)
	t.Count(r.now, t.finished)
}

func (r *Registry) timingView() *snapshot.Timing {
	if len(r.time.groups) == 0 {
		return nil
	}
	settled := r.now
	r.eachWait(func(s stall) {
		if s.group != nil && s.call == nil && !r.awaitsRequest(s) {
			settled = min(settled, s.since)
		}
	})
	return r.time.View(r.now, settled)
}
