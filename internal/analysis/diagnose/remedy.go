package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

var (
	// programsFaults come again in every run.
	programsFaults = []Kind{ExtraCall, Mismatch, Cycle, Capturing}
	// hardwareCanCause leaves out the kinds in which a host is at fault, whatever state its GPU is in.
	hardwareCanCause = []Kind{DeviceFault, DeviceStall, Transport, Unknown}
)

func (n *worker) gpu() *snapshot.GPU {
	gpus := n.process.inspection().GPUs
	if at := slices.IndexFunc(gpus, func(gpu snapshot.GPU) bool { return gpu.Device == n.device }); at >= 0 {
		return &gpus[at]
	}
	return nil
}

// remedy excludes a host only on its hardware's own word. A stuck kernel, a fault, a death and
// even a silent host may all be the program's doing.
func (j *job) remedy(v *Verdict) *Remedy {
	if v.Kind == InPhase {
		return nil
	}
	remedy := &Remedy{Action: Retry}
	for _, n := range j.workers {
		kind, gpu, host := v.Kind, n.gpu(), n.process.Process.Host
		if n.blamedBy != nil {
			kind = n.blamedBy.kind
		} else if len(v.Culprits) > 0 {
			continue
		}
		if gpu != nil && gpu.Broken && slices.Contains(hardwareCanCause, kind) {
			remedy.Action, remedy.Hosts, remedy.GPUs = Exclude, append(remedy.Hosts, host), append(remedy.GPUs, BrokenGPU{host, *gpu})
		}
	}
	slices.Sort(remedy.Hosts)
	if remedy.Hosts = slices.Compact(remedy.Hosts); remedy.Action == Retry && slices.Contains(programsFaults, v.Kind) {
		remedy.Action = Stop
	}
	return remedy
}
