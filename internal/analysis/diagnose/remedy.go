package diagnose

import "slices"

var (
	// programsFaults come again in every run.
	programsFaults = []Kind{ExtraCall, Mismatch, Cycle, Capturing}
	// hardwareCanCause leaves out the kinds in which a host is at fault, whatever state its GPU is in.
	hardwareCanCause = []Kind{DeviceFault, DeviceStall, Transport, Unknown}
)

// remedy excludes a host only on its hardware's own word, or the network's. A stuck kernel, a fault, a death and
// even a silent host may all be the program's doing.
func (j *job) remedy(d *Diagnosis) *Remedy {
	if d.Verdict.Kind == InPhase {
		return nil
	}
	remedy := &Remedy{Action: Retry}
	for _, r := range j.Ranks {
		kind, host := d.Verdict.Kind, r.Process.Process.Host
		if r.Named != nil {
			kind = r.Named.Kind
		} else if len(d.Culprits) > 0 {
			continue
		}
		if r.hasBrokenGPU() && slices.Contains(hardwareCanCause, kind) {
			remedy.Action, remedy.Hosts, remedy.GPUs = Exclude, append(remedy.Hosts, host), append(remedy.GPUs, BrokenGPU{host, *r.GPU()})
		}
	}
	if d.HasDeadLink() {
		for _, h := range j.network.Excluded() {
			remedy.Action, remedy.Hosts = Exclude, append(remedy.Hosts, h.Name)
		}
	}
	slices.Sort(remedy.Hosts)
	if remedy.Hosts = slices.Compact(remedy.Hosts); remedy.Action == Retry && slices.Contains(programsFaults, d.Verdict.Kind) {
		remedy.Action = Stop
	}
	return remedy
}
