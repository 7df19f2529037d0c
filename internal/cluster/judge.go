package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/diagnose"
	"github.com/collwatch/collwatch/internal/report"
)

const sharedNameAdvice = "Several running processes claim the same rank in one group. If they belong to different jobs, give each its own COLLWATCH_JOB."

// judge diagnoses one circle. It returns nil if its processes have nothing to learn.
func (q *inquiry) judge(ctx context.Context, c circle, liveness map[*Entry]diagnose.Liveness) (*finding, error) {
	everyone := c.everyone()
	troubled := c.isTroubled()
	held := slices.ContainsFunc(everyone, func(e *Entry) bool { return e.live && e.Held })
	serving := slices.ContainsFunc(everyone, func(e *Entry) bool { return e.live && awaitedRequest(&e.Snapshot) != nil })
	if !troubled && !held && !serving && !c.hasDeparted() {
		return nil, nil
	}
	verdict := c.diagnose(liveness)
	f := finding{Key: verdictKey(verdict), Since: q.number, HeldMs: verdict.HeldMs, Proof: q.proof(verdict), Ended: c.ended(q.tolerant)}
	f.Overrun = verdict.Kind == diagnose.PhaseOverrun ||
		slices.ContainsFunc(verdict.Culprits, func(c diagnose.Culprit) bool { return c.Kind == diagnose.PhaseOverrun })

	var doomed []string
	before := q.earlier(f.Key)
	if before != nil {
		f.Since = before.Since
		if f.Proof != "" && f.Proof == before.Proof {
			doomed, f.Summary = verdict.Doomed, verdict.Summary
		}
	}
	// Just after a phase, the rank that was in it still looks absent.
	justExcused := held && len(verdict.Held) == 0 && !f.Overrun && verdict.Kind != diagnose.DeviceFault
	alarming := verdict.Kind != diagnose.Healthy && verdict.Kind != diagnose.InPhase && len(verdict.Culprits)+len(verdict.Stalled) > 0
	alarming = alarming && (len(doomed) > 0 || f.Overrun || troubled && !justExcused)
	if !alarming && f.Proof == "" && f.Ended == "" && len(verdict.Held)+len(verdict.Expecting) == 0 {
		return nil, nil
	}
	// Ranks pass warn one by one, so a first look that names nobody is often just early.
	if alarming && (verdict.Kind != diagnose.Unknown || before != nil || q.consulted || slices.ContainsFunc(everyone, isFailing)) {
		f.Text = report.Text(verdict)
	}
	var err error
	for to, ids := range map[*audience][]string{
		&f.Told: processIDs(everyone), &f.Bound: processIDs(c.members), &f.Doomed: doomed, &f.Held: verdict.Held, &f.Expecting: verdict.Expecting,
	} {
		if *to, err = q.job.address(ctx, ids); err != nil {
			return nil, err
		}
	}
	return &f, nil
}

func isFailing(e *Entry) bool { return len(e.Faults) > 0 || e.Stall != nil && e.Stall.TimedOut }

func (c circle) diagnose(liveness map[*Entry]diagnose.Liveness) diagnose.Verdict {
	inputs := make([]diagnose.Input, 0, len(c.members)+len(c.guests))
	for _, e := range c.everyone() {
		l, known := liveness[e]
		if !known {
			continue
		}
		// The diagnosis compares the times of different hosts, so they go on the store's clock.
		e.TakenAt, e.Process.StartedAt = e.written.UnixMilli(), e.born.UnixMilli()
		if e.isStillExiting() {
			e.ExitCode = nil
		}
		inputs = append(inputs, diagnose.Input{Snapshot: &e.Snapshot, Liveness: l})
	}
	verdict := diagnose.Diagnose(inputs)
	if c.contested {
		verdict.Advice = append(verdict.Advice, sharedNameAdvice)
	}
	return verdict
}

// verdictKey leaves out what changes as more ranks pass their warn threshold.
func verdictKey(verdict diagnose.Verdict) string {
	parts := []string{string(verdict.Kind)}
	for _, culprit := range slices.Concat(verdict.Culprits, verdict.Suspects) {
		parts = append(parts, culprit.Process+" "+string(culprit.Kind))
	}
	if len(verdict.Culprits) == 0 {
		parts = append(parts, verdict.Graph)
	}
	return digest(parts...)
}

// proof stands for where the processes that a proven verdict rests on are. Snapshots are
// not taken at one instant, so only two equal proofs in a row show that they stand still.
func (q *inquiry) proof(verdict diagnose.Verdict) string {
	if !verdict.Proven || len(verdict.Doomed) == 0 {
		return ""
	}
	ids := slices.Clone(verdict.Doomed)
	for _, culprit := range verdict.Culprits {
		ids = append(ids, culprit.Process)
	}
	slices.Sort(ids)
	var positions []string
	for _, id := range slices.Compact(ids) {
		e := q.entries[entryName(id)]
		if e == nil {
			continue
		}
		if !q.isSettled(e) {
			return ""
		}
		position := id
		if group, _ := longestWait(&e.Snapshot); group != nil {
			position = fmt.Sprint(id, " ", group.ID, " ", group.Finished+group.FinishedTransfers())
		}
		positions = append(positions, position)
	}
	return digest(positions...)
}
