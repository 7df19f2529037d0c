package report

import (
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
)

func addStoreHost(v *diagnose.Verdict, host *diagnose.StoreHost) {
	if host == nil {
		return
	}
	suspect := diagnose.Culprit{Kind: diagnose.Unknown, Host: host.Name, Why: "has the job's store, and hears from no other host: it may be the one that is cut off"}
	if host.Lost {
		suspect.Why = "has the job's store, which no longer answers: its server has ended, or one of the two hosts is cut off"
	}
	v.Suspects = slices.Insert(v.Suspects[:min(len(v.Suspects), diagnose.MaxSuspects-1)], 0, suspect)
}
