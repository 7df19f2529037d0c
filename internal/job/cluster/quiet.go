package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/protocol"
)

// reviewQuiet warns of a run in which no rank has finished anything for unusually long. It does so once
// for each silence. The next must be five times as long, so a server that is often idle gets few.
func (c client) reviewQuiet(ctx context.Context, run membership.Run, entries []protocol.Entry) error {
	lacksItsStack := func(e protocol.Entry) bool { return e.Quiet && e.Header.Inspects && e.Inspection == nil && e.Reports() }
	if !slices.ContainsFunc(run.Members, func(m *membership.Member) bool { return m.Quiet }) || slices.ContainsFunc(entries, lacksItsStack) {
		return nil
	}
	found := diagnose.Diagnose(run.Inputs())
	if !found.Quiet || slices.ContainsFunc(found.Ranks, mayWorkUnseen) {
		return nil
	}
	won, err := c.claimWarning(ctx, c.self.ID+" quiet", position(found.Ranks[0]))
	if won {
		c.warn(report.Text(report.Verdict(found)))
	}
	return err
}

// mayWorkUnseen is true of a busy rank whose calls are not all watched, as under DistributedDataParallel on gloo.
func mayWorkUnseen(r *diagnose.Rank) bool {
	a := r.Process.Inspected().Activity
	return r.UnwatchedMember() != nil && (a == nil || a.Own != "" || a.ThreadWorks || a.ChildDoes != "")
}

// position stays the same throughout a silence.
func position(r *diagnose.Rank) (at string) {
	for _, s := range r.Members {
		at += fmt.Sprintln(s.Finished, s.FinishedTransfers(), s.Unwatched)
	}
	return at
}
