package core

import (
	"slices"

	"github.com/collwatch/collwatch/internal/process/timing"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Device is one CUDA context.
type Device struct {
	Ordinal int

	lanes []*lane
	// eagerLanes counts those that are not of graphs' launches.
	eagerLanes int
	progress   progress
	// lookedAt is when the last complete look at its work began, and answeredAt when such a look last got on.
	lookedAt, answeredAt Time
	// replaying says that the last Judge found a replay in flight.
	replaying bool
	fault     string
	faultAt   Time
	// gone says that the context was destroyed, or for the reason in unwatched cannot be asked.
	gone      bool
	unwatched string
	// spent are marks that no work uses any more.
	spent []Mark
	// sampler paces the looks that time its launches.
	sampler timing.Sampler
}

// AddDevice starts to keep work for a context.
func (r *Registry) AddDevice(ordinal int) *Device {
	device := &Device{Ordinal: ordinal}
	r.devices = append(r.devices, device)
	return device
}

// Usable reports whether the context can still be asked about its work.
func (d *Device) Usable() bool { return d.fault == "" && !d.gone }

// Busy reports whether the device has eager work or a replay to look at.
func (d *Device) Busy() bool { return d.Usable() && (len(d.lanes) > 0 || d.replaying) }

// HasMarks reports whether a look at the device would have anything to ask about.
func (d *Device) HasMarks() bool { return len(d.lanes) > 0 }

// TakeSpentMarks returns the marks that may be recorded again. The slice is valid until
// the registry is next used.
func (d *Device) TakeSpentMarks() []Mark {
	spent := d.spent
	d.spent = d.spent[:0]
	return spent
}

func (d *Device) spend(mark *Mark) {
	if *mark != 0 {
		d.spent = append(d.spent, *mark)
		*mark = 0
	}
}

// Holds reports whether anything is waited for on the device.
func (r *Registry) Holds(device *Device) (holds bool) {
	r.eachWait(func(s stall) { holds = holds || s.device() == device })
	return holds
}

// AnyBusy reports whether any device is Busy.
func (r *Registry) AnyBusy() bool { return slices.ContainsFunc(r.devices, (*Device).Busy) }

// InUse reports whether a registered group uses the device.
func (r *Registry) InUse(device *Device) bool {
	for _, group := range r.groups {
		if group.Device == device {
			return true
		}
	}
	return false
}

// FailDevice records a fault that has ended all work in a context, and fails its groups.
// The work stays listed, as evidence.
func (r *Registry) FailDevice(device *Device, reason string) (failed []*Group) {
	device.fault, device.faultAt = reason, r.now
	r.revision++
	for _, group := range r.groups {
		if group.Device == device || slices.ContainsFunc(group.lanes, func(l *lane) bool { return l.Device == device }) {
			r.Fail(group, reason)
			failed = append(failed, group)
		}
	}
	return failed
}

// DropDevice forgets the work of a context that was destroyed.
func (r *Registry) DropDevice(device *Device) {
	device.gone = true
	r.dropWork(func(w *work) bool { return w.device == device })
	for graph := range r.graphs {
		if graph.device == device {
			r.DropGraph(graph)
		}
	}
}

// UnwatchDevice gives up on a context that lives on, so that its groups' counts stand still.
func (r *Registry) UnwatchDevice(device *Device, reason string) {
	for _, l := range device.lanes {
		r.Unwatch(l.group, reason)
	}
	device.unwatched = reason
	r.DropDevice(device)
}

func (r *Registry) faults() (faults []snapshot.Fault) {
	for _, device := range r.devices {
		if device.fault != "" {
			faults = append(faults, snapshot.Fault{
				Kind: snapshot.DeviceFault, Device: device.Ordinal, Message: device.fault, AgeMs: (r.now - device.faultAt).Milliseconds(),
			})
		}
	}
	for _, group := range append(r.Groups(), r.departed...) {
		if group.fault != nil {
			faults = append(faults, *group.fault)
			faults[len(faults)-1].AgeMs = (r.now - group.faultAt).Milliseconds()
		}
	}
	return faults
}
