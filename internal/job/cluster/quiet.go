package cluster

import (
	"context"
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/job/store/folder"
)

// reviewQuiet warns of a run in which no rank has finished anything for unusually long. It does
// so once in a run, since a server may be idle again and again.
func (c client) reviewQuiet(ctx context.Context, run membership.Run, entries []protocol.Entry) error {
	lacksItsStack := func(e protocol.Entry) bool { return e.Quiet && e.Header.Inspects && e.Inspection == nil && e.Reports() }
	if !slices.ContainsFunc(run.Members, func(m *membership.Member) bool { return m.Quiet }) || slices.ContainsFunc(entries, lacksItsStack) {
		return nil
	}
	found := diagnose.Diagnose(run.Inputs())
	if !found.Quiet {
		return nil
	}
	won, err := c.post(ctx, store.Messages, protocol.WarnedKind+"-"+folder.JobKey(c.self.ID+" quiet", ""), struct{}{})
	if won {
		c.warn(report.Text(report.Verdict(found)))
	}
	return err
}
