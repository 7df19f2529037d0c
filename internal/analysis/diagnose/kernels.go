package diagnose

import (
	"fmt"
	"slices"
	"strings"
)

func (n *worker) kernels() (names []string, known bool) {
	dump := n.process.GPUDump
	if dump == nil || dump.Error != "" || len(n.process.workers) > 1 {
		return nil, false
	}
	return dump.Kernels, len(dump.Kernels) > 0 && !slices.Contains(dump.Kernels, "?")
}

// settleByKernels tells apart ranks that are all inside one replay: those in NCCL's kernels wait for one that is not.
func (f *cause) settleByKernels() {
	m := f.operation
	if f.kind != Unknown || m == nil || !m.vague || m.open() {
		return
	}
	var others []blame
	dumped := 0
	for _, s := range m.inside {
		names, known := s.worker.kernels()
		if !known {
			continue
		}
		if dumped++; !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, "nccl") }) {
			why := fmt.Sprintf("is stuck in the kernel %s, in graph %q, replay %d", strings.Join(names, " or "), m.work.Graph, m.work.Replay)
			others = append(others, blame{s.worker, s, m, why})
		}
	}
	// Several may be waiting for each other, or for a third, in an all-reduce of the program's own.
	switch {
	case len(others) == dumped:
	case len(others) == 1 && dumped == len(m.inside):
		*f = cause{kind: DeviceStall, operation: m, blamed: others, advice: adviceKernel}
	case len(others) > 0:
		f.suspects, f.advice = others, adviceKernel
	}
}

func (j *job) listKernels(v *Verdict) {
	dumped := slices.DeleteFunc(slices.Clone(j.workers), func(n *worker) bool { return n.process.GPUDump == nil })
	for _, set := range sortAlike(dumped, func(n *worker) string { return fmt.Sprint(*n.process.GPUDump) }) {
		if dump := set.workers[0].process.GPUDump; len(v.Kernels) < maxSuspects {
			v.Kernels = append(v.Kernels, Running{setOf(set.workers), dump.Kernels, dump.Error})
		}
	}
}
