package diagnose

import "slices"

// isSilence reports a cause that names a rank which may have died, or may only have lost the store.
// Afterwards, that is ruled out if its neighbours' records went on.
func (j *job) isSilence(f *cause) bool {
	if f.kind != SilentRank {
		return false
	}
	p := f.blamed[0].worker.process
	return p.liveness == Silent && j.lastOnHost[p.Process.Host] < p.TakenAt+3*p.IntervalMs
}

// settleSilence lets silence stand as blame only where it is the one explanation of the stall:
// it is on one host, and no other rank is at fault, in a phase or unseen.
func (j *job) settleSilence() {
	var silent []*worker
	var first *cause
	explained := false
	for _, f := range j.causes {
		if !j.isSilence(f) {
			explained = explained || len(f.blamed) > 0 || f.unseen || f.kind == InPhase
		} else if silent = append(silent, f.blamed[0].worker); first == nil {
			first = f
		}
	}
	onOtherHost := func(n *worker) bool { return n.process.Process.Host != silent[0].process.Process.Host }
	if first == nil || !explained && !slices.ContainsFunc(silent, onOtherHost) {
		return
	}
	for _, f := range j.causes {
		if j.isSilence(f) {
			f.kind, f.suspects, f.blamed, f.advice = Unknown, f.blamed, nil, advice[SilentRank]
		}
	}
	j.silent = silent
	first.summary = nameAll(silent) + " stopped reporting, and may have died or only lost the store"
}
