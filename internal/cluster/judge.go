package cluster

import (
	"context"
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/diagnose"
	"github.com/collwatch/collwatch/internal/flightrecorder"
	"github.com/collwatch/collwatch/internal/report"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const sharedNameAdvice = "Several running processes claim the same rank in one group. If they belong to different jobs, give each its own COLLWATCH_JOB."

// judge diagnoses one circle. It returns nil if its processes have nothing to learn.
func (q *inquiry) judge(ctx context.Context, c circle, liveness map[*Entry]diagnose.Liveness) (*finding, error) {
	everyone := c.everyone()
	troubled := slices.ContainsFunc(everyone, func(e *Entry) bool { return e.live && isTroubled(&e.Snapshot) })
	held := slices.ContainsFunc(everyone, func(e *Entry) bool { return e.live && e.Held })
	if !troubled && !held && !c.hasDeparted() {
		return nil, nil
	}
	verdict := c.diagnose(liveness)
	f := finding{Key: verdictKey(verdict), Since: q.number, HeldMs: verdict.HeldMs, Proof: q.proof(verdict), Ended: c.ended()}
	f.Overrun = verdict.Kind == diagnose.PhaseOverrun ||
		slices.ContainsFunc(verdict.Culprits, func(c diagnose.Culprit) bool { return c.Kind == diagnose.PhaseOverrun })

	var doomed []string
	if before := q.earlier(f.Key); before != nil {
		f.Since = before.Since
		if f.Proof != "" && f.Proof == before.Proof {
			doomed, f.Summary = verdict.Doomed, verdict.Summary
		}
	}
	// Just after a phase, the rank that was in it still looks absent.
	justExcused := held && len(verdict.Held) == 0 && !f.Overrun && verdict.Kind != diagnose.DeviceFault
	alarming := verdict.Kind != diagnose.Healthy && verdict.Kind != diagnose.InPhase
	if alarming && (len(doomed) > 0 || f.Overrun || troubled && !justExcused) {
		f.Text = report.Text(verdict)
	}
	if f.Text == "" && f.Proof == "" && f.Ended == "" && len(verdict.Held) == 0 {
		return nil, nil
	}
	var err error
	for to, ids := range map[*audience][]string{&f.Told: processIDs(everyone), &f.Bound: processIDs(c.members), &f.Doomed: doomed, &f.Held: verdict.Held} {
		if *to, err = q.job.address(ctx, ids); err != nil {
			return nil, err
		}
	}
	return &f, nil
}

func (c circle) diagnose(liveness map[*Entry]diagnose.Liveness) diagnose.Verdict {
	inputs := make([]diagnose.Input, 0, len(c.members)+len(c.guests))
	for _, e := range c.everyone() {
		l, known := liveness[e]
		if !known {
			continue
		}
		// A hold may hide the stall that it excuses, which must still be followed to its phase.
		if e.Held && e.Stall == nil {
			if group, age := longestWait(&e.Snapshot); group != nil {
				e.Stall = &snapshot.Stall{Group: group.ID, AgeMs: age.Milliseconds()}
			} else if len(e.HostCalls)+len(e.Replays) > 0 {
				e.Stall = &snapshot.Stall{}
			}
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
	for _, culprit := range verdict.Culprits {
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
		if !q.isSettled(e) || mayRunUnwatched(e) {
			return ""
		}
		position := id
		if group, _ := longestWait(&e.Snapshot); group != nil {
			finished := group.Finished
			for _, link := range group.Links {
				finished += link.SendsFinished + link.RecvsFinished
			}
			position = fmt.Sprint(id, " ", group.ID, " ", finished)
		}
		positions = append(positions, position)
	}
	return digest(positions...)
}

// mayRunUnwatched reports a process that shut collwatch down and lives on.
func mayRunUnwatched(e *Entry) bool {
	if e.State != snapshot.Exited || e.ExitCode != nil {
		return false
	}
	presence := e.presence()
	return presence == flightrecorder.Alive || presence == flightrecorder.Stopped
}
