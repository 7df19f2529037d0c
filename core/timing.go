package core

import (
	"time"

	"github.com/collwatch/collwatch/internal/process/timing"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// processTime is where the process's time goes, for comparing it with its peers.
type processTime struct {
	timing.Process
	// setStride is nil unless time is kept.
	setStride func(GroupID, int)
	// groups are those that have had a timer or a replay.
	groups []*Group
	// finished counts operations on the GPU.
	finished int64
}

// KeepTime has the groups that register from now on timed. setStride asks for timers around one
// run of a group's launches in 2 to the power of stride.
func (r *Registry) KeepTime(setStride func(group GroupID, stride int)) { r.time.setStride = setStride }

func (r *Registry) startTiming(group *Group) {
	if r.time.setStride != nil && !group.OnHost {
		group.time = &groupTime{}
		r.time.setStride(group.ID, 0)
	}
}

func (r *Registry) keepTimeOf(group *Group) {
	if !group.time.listed {
		group.time.listed, r.time.groups = true, append(r.time.groups, group)
	}
}

// TimeReplays takes the total, over a track's finished replays, of the time from its first step to its end.
func (r *Registry) TimeReplays(track *Track, total time.Duration) {
	group, more := track.group, total-track.spent
	if track.timedReplays == track.endCount || track.dropped || group == nil || group.time == nil {
		return
	}
	// The total falls if the GPU's clock is set back, or after a wait too long for the counter.
	if track.spent, track.timedReplays = total, track.endCount; more > 0 && !r.isRequest(group, track.ops[:min(1, len(track.ops))]) {
		group.time.AddReplays(r.now, more, len(track.launches) > 1)
		r.keepTimeOf(group)
	}
}

// SampleHost notes whether the GPU is waiting for the host. Call it after a look, or where none is needed.
func (r *Registry) SampleHost() {
	t := &r.time
	if len(t.groups) == 0 {
		t.Observe(r.now, false, false)
		return
	}
	excused := r.inPhase()
	for _, call := range r.hostCalls {
		excused = excused || call.kind == hostOp && !r.awaitsRequest(call.stall())
	}
	if t.Observe(r.now, !r.AnyBusy() && !r.open.any() && !r.WaitsForGPU(), excused); !t.IsDue(r.now) {
		return
	}
	timed := make([]*timing.Group, len(t.groups))
	for i, group := range t.groups {
		timed[i] = &group.time.Group
	}
	t.Review(r.now, t.finished, timed)
	for _, group := range t.groups {
		t.setStride(group.ID, group.time.Stride)
	}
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
