package core

import (
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/process/timing"
)

// Timer is the events around a timed launch, which keep the time as marks do not.
type Timer struct {
	// Previous is the End of the group's timer before, or 0.
	Previous, Begin, End Mark
	// Weight is how many launches it stands for. With 0, only its End is of use.
	Weight int
	Group  *Group

	call     uint32
	blocking bool
}

// groupTime is a member's timers, and what they have shown.
type groupTime struct {
	timing.Group
	// queue is oldest first. Each timer owns its Previous and Begin, and the group owns last.
	queue []Timer
	last  Mark
	// listed says that the group is among processTime's.
	listed bool
}

// AddTimer gives an open bracket its timer.
func (r *Registry) AddTimer(id WorkID, device *Device, begin, end Mark, weight int) {
	if w := r.open.find(id); w != nil && w.group.time != nil && w.group.Device == device {
		w.timer = &Timer{Begin: begin, End: end, Weight: weight, Group: w.group}
	} else {
		device.spendTimers(begin, end)
	}
}

// queueTimer is for a work that has been launched.
func (r *Registry) queueTimer(w *work) {
	// Small calls, such as for a loss, need not come in every step.
	const leastCallBytes, lastDefaultStream = 64 << 10, 1
	t, own := *w.timer, w.group.time
	if w.timer = nil; r.isRequest(w.group, w.ops) {
		t.Weight = 0
	}
	if op := w.ops[0]; int(op.Type) < len(typeSizes) && op.Count*typeSizes[op.Type] >= leastCallBytes {
		t.call = uint32(scramble(op.Count<<kindBits | uint64(op.Kind)))
	}
	// The per-thread streams have keys from the top down.
	t.blocking = int(w.stream) <= lastDefaultStream
	t.Previous, own.last = own.last, t.End
	own.queue = append(own.queue, t)
	r.keepTimeOf(w.group)
}

// AppendTimers adds the device's that are unread. Those of a group are together, oldest first.
func (r *Registry) AppendTimers(timers []Timer, device *Device) []Timer {
	for _, group := range r.time.groups {
		if group.Device == device {
			timers = append(timers, group.time.queue...)
		}
	}
	return timers
}

// ReadTimer takes the times from Begin to End and from Previous to Begin. A negative length is none.
func (r *Registry) ReadTimer(t Timer, length, gap time.Duration) {
	own := t.Group.time
	if own == nil {
		return
	}
	own.queue = own.queue[1:]
	t.Group.Device.spendTimers(t.Previous, t.Begin)
	if t.Weight > 0 && length >= 0 {
		// On two streams, a launch may begin before the one before it has ended.
		r.time.Add(&own.Group, r.now, timing.Sample{
			Length: max(length+min(gap, 0), 0), Gap: max(gap, 0), Weight: float64(t.Weight), Call: t.call, Blocking: t.blocking,
		})
	}
}

func (r *Registry) dropTimers(group *Group) {
	if own := group.time; own != nil && own.last != 0 {
		for _, t := range own.queue {
			group.Device.spendTimers(t.Previous, t.Begin)
		}
		group.Device.spendTimers(own.last)
	}
	group.time = nil
	r.time.groups = slices.DeleteFunc(r.time.groups, func(other *Group) bool { return other == group })
}

func (d *Device) spendTimers(timers ...Mark) {
	for _, timer := range timers {
		if timer != 0 {
			d.spentTimers = append(d.spentTimers, timer)
		}
	}
}

// TakeSpentTimers is TakeSpentMarks for timers.
func (d *Device) TakeSpentTimers() []Mark {
	spent := d.spentTimers
	d.spentTimers = d.spentTimers[:0]
	return spent
}
