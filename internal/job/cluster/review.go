package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// mostReviewedAtExit is what the last process out can read in the time that it has.
const mostReviewedAtExit = 1024

// review compares the entries of this process's run, and warns if they differ, unless another
// process has. keep says that the entries are still needed.
func (c client) review(ctx context.Context, ids []string) (keep bool, err error) {
	entries, err := c.entries(ctx, c.probe, ids...)
	isOwn := func(m *membership.Member) bool { return m.Process.ID == c.self.ID }
	members := make([]*membership.Member, len(entries))
	for i := range entries {
		members[i] = &entries[i].Member
	}
	at := slices.IndexFunc(members, isOwn)
	if err != nil || at < 0 {
		return false, err
	}
	run := runOf(members[at], members)
	if own := members[at]; own.State != snapshot.Running && run.Missing() > 0 && isYoung(own.Snapshot) {
		return true, nil // a rank that has yet to report will be the last one out
	}
	if run.Contested {
		return false, nil
	}
	if members[at].State == snapshot.Running {
		if err := errors.Join(c.reviewTiming(ctx, run), c.reviewQuiet(ctx, run, entries)); err != nil {
			return false, err
		}
	}
	key, found := diagnose.Disagreement(run.Inputs())
	if key == "" {
		return false, nil
	}
	if members[at].State == snapshot.Running {
		if first, _ := c.claimWarning(ctx, key+" lines", ""); first && c.askForLines(ctx, run, found.Findings[0].Difference) == nil {
			_, found = diagnose.Disagreement(run.Inputs())
		}
	}
	if won, err := c.claimWarning(ctx, key, ""); !won {
		return true, err
	}
	warning := report.Text(report.Verdict(found))
	if folder := c.folder(); folder != "" {
		warning += "\n  records:  " + folder
	}
	c.warn(warning)
	return true, nil
}

// claimWarning is won by the first process to ask, for each subject and occasion.
func (c client) claimWarning(ctx context.Context, subject, occasion string) (won bool, err error) {
	return c.post(ctx, store.Messages, protocol.WarnedKind+"-"+folder.JobKey(subject, occasion), struct{}{})
}

func runOf(own *membership.Member, members []*membership.Member) membership.Run {
	sort := membership.Recorded
	if own.State == snapshot.Running {
		sort = membership.Running
		for _, m := range members {
			m.Heard = membership.IsFresh(m.Snapshot, time.UnixMilli(own.TakenAt))
		}
	}
	for _, run := range sort(members) {
		if slices.Contains(run.Members, own) {
			return run
		}
	}
	return membership.Run{}
}

// disagree is for the records on one host.
func disagree(own *snapshot.Snapshot, records []*snapshot.Snapshot) bool {
	members := make([]*membership.Member, len(records))
	for i, record := range records {
		members[i] = &membership.Member{Snapshot: record, Presence: membership.Gone}
	}
	at := slices.IndexFunc(records, func(record *snapshot.Snapshot) bool { return record.Process.ID == own.Process.ID })
	if at < 0 {
		return false
	}
	key, _ := diagnose.Disagreement(runOf(members[at], members).Inputs())
	return key != ""
}
