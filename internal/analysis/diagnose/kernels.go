package diagnose

import (
	"regexp"
	"slices"
)

// These are the facts that come from a dump of the GPUs.

// waitingKernel matches the names of kernels that wait for other ranks: NCCL's, and the engines' own.
var waitingKernel = regexp.MustCompile(`(?i)nccl|all_?reduce|cross_device|all_?gather|reduce_?scatter|all_?to_?all|a2a|deep_ep|dispatch|combine|barrier`)

func (r *Rank) isDumped() bool {
	dump := r.Process.GPUDump
	return dump != nil && dump.Error == "" && len(r.Process.Ranks) == 1 && !slices.Contains(dump.Kernels, "?")
}

// Kernels returns what a dump has shown to run on the rank's GPU, or nil.
func (r *Rank) Kernels() []string {
	if !r.isDumped() {
		return nil
	}
	return r.Process.GPUDump.Kernels
}

func (r *Rank) isInWaitingKernel() bool {
	return slices.ContainsFunc(r.Kernels(), waitingKernel.MatchString)
}

// outsideNCCL tells apart ranks that are all inside one replay, by their dumps. It returns those that
// are in no kernel that waits, unless all are; complete says that every rank was dumped.
func (m *Operation) outsideNCCL() (members []*Member, complete bool) {
	dumped := 0
	for _, s := range m.Inside {
		if len(s.Owner.Kernels()) > 0 {
			if dumped++; !s.Owner.isInWaitingKernel() {
				members = append(members, s)
			}
		}
	}
	if len(members) == dumped {
		return nil, false
	}
	return members, dumped == len(m.Inside)
}

// oddGPU returns the one rank that waits neither in a kernel nor on the host, or nil. Of two,
// one might be in a kernel that waits under a name which is not known.
func (j *job) oddGPU() (odd *Rank) {
	others := 0
	for _, r := range j.Ranks {
		switch {
		case r.Process.Schedules():
		case !r.isDumped() || r.Failure != "":
			return nil
		case r.isInWaitingKernel():
			others++
		case len(r.Kernels()) == 0 && slices.ContainsFunc(r.Waits, func(w Wait) bool { return w.isOnHost() && w.holds() }):
		case odd != nil:
			return nil
		default:
			odd = r
		}
	}
	if others == 0 {
		return nil
	}
	return odd
}

// dumpsCouldDecide reports whether the waits end among GPUs that only their kernels can tell apart, and every rank can answer.
func (j *job) dumpsCouldDecide(findings []*Finding) bool {
	mayBeInAKernel := func(f *Finding) bool {
		return f.Reason == CannotTellApart || f.Reason == GPUStuck || f.Reason == HeldInStep && !f.Rank.Process.Schedules()
	}
	cannotAnswer := func(r *Rank) bool { return r.Failure != "" || len(r.Process.Ranks) > 1 }
	return len(j.Ranks) > 1 && slices.ContainsFunc(findings, mayBeInAKernel) && !slices.ContainsFunc(j.Ranks, cannotAnswer)
}

func hasOddKernel(f *Finding) bool { return f.Rank == f.graph.odd && len(f.Rank.Kernels()) > 0 }
