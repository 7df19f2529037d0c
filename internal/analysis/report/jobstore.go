package report

import (
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
)

// suspectStoreHost adds the host of the job's own store, where trouble with it explains why ranks are not heard.
// From either side of a cut it looks as if the other side had failed, so it is no more than a suspect.
func suspectStoreHost(v *diagnose.Verdict, d *diagnose.Diagnosis) {
	hardwareIsNamed := v.Remedy != nil && v.Remedy.Action == diagnose.Exclude
	if len(v.Culprits) > 0 || v.Unseen.Count == 0 || v.Kind == diagnose.InPhase || hardwareIsNamed {
		return
	}
	suspect, heard, silent := diagnose.Culprit{Kind: diagnose.Unknown}, map[string]bool{}, map[string]bool{}
	lost := false
	for _, r := range d.Ranks {
		p := r.Process
		if p.Liveness == diagnose.Silent {
			silent[p.Process.Host] = true
			continue
		}
		if heard[p.Process.Host] = true; p.JobStore != nil {
			suspect.Host, lost = p.JobStore.Host, lost || p.JobStore.Lost
		}
	}
	switch {
	case len(heard) > 1:
		return
	case lost && !heard[suspect.Host]:
		suspect.Why = "has the job's store, which no longer answers: its server has ended, or one of the two hosts is cut off"
	case heard[suspect.Host] && !lost && len(silent) > 0 && !silent[suspect.Host]:
		suspect.Why = "has the job's store, and hears from no other host: it may be the one that is cut off"
	default:
		return
	}
	v.Suspects = slices.Insert(v.Suspects[:min(len(v.Suspects), diagnose.MaxSuspects-1)], 0, suspect)
}
