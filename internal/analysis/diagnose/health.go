package diagnose

import (
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// judgeHealth is for a job in which no stall is seen. That makes it healthy only if every rank can be vouched for.
func (j *job) judgeHealth(d *Diagnosis) {
	for _, r := range j.Ranks {
		if reason, lapsed := r.lapse(); lapsed {
			d.Findings = append(d.Findings, &Finding{Rank: r, Reason: reason, Kind: Unknown})
		}
	}
	v := &d.Verdict
	if d.Quiet = j.isQuiet(); d.Quiet {
		for _, r := range j.Ranks {
			if r.Process.Quiet {
				d.Findings = append(d.Findings, &Finding{Rank: r, Reason: Quiet, Kind: Unknown})
			}
		}
		v.Since = j.lastProgress()
	}
	if v.Kind, v.Unseen = Healthy, j.missingRanks(); len(j.Ranks) == 0 || len(d.Findings)+v.Unseen.Count > 0 {
		v.Kind, d.Suspects = Unknown, likeliest(j.failuresNobodyWaitedFor())
	}
	if d.NoStall = true; d.Quiet && len(d.Suspects) == 0 {
		d.Suspects = j.oddStacks()
	}
}

// isQuiet reports whether every rank is. Once one has finished, the rest may take their time over a last save.
func (j *job) isQuiet() bool {
	isOccupied := func(r *Rank) bool {
		return r.finishedCleanly() || r.Process.Phase != nil || len(r.Members) > 0 && !r.Process.Quiet
	}
	return slices.ContainsFunc(j.processes, func(p *Process) bool { return p.Quiet }) && !slices.ContainsFunc(j.Ranks, isOccupied)
}

func (j *job) lastProgress() time.Time {
	var last int64
	for _, p := range j.processes {
		if p.Quiet {
			last = max(last, p.TakenAt-p.SinceProgressMs)
		}
	}
	return wallTime(last)
}

func (r *Rank) lapse() (Reason, bool) {
	switch p := r.Process; {
	case p.State == snapshot.Off:
		return NotWatching, true
	case p.State == snapshot.Ended:
		return WasEnded, true
	case r.finishedCleanly():
		return 0, false
	case p.HiddenWaits:
		return ViewHidesWaits, true
	case p.Liveness == Unobserved && p.Phase != nil:
		return QuietInPhase, true
	case p.Fate() != "":
		return Gone, true
	case r.isStalledInBackground():
		return WaitsInBackground, true
	case r.UnwatchedMember() != nil:
		return ViewIsUnwatched, true
	}
	return MayNeverFinish, r.Process.Liveness == Unobserved && r.BusyMember() != nil
}

// BusyMember returns one with unfinished work, or nil.
func (r *Rank) BusyMember() *Member {
	if at := slices.IndexFunc(r.Members, func(s *Member) bool { return len(s.Pending) > 0 && !s.Left }); at >= 0 {
		return r.Members[at]
	}
	return nil
}

// missingRanks are those that the launcher or some group counts, and that have not reported.
func (j *job) missingRanks() RankSet {
	size, count := 0, 0
	for _, p := range j.processes {
		size = min(max(size, p.Process.WorldSize), maxGroupSize)
	}
	for _, g := range j.groups {
		// Those that a group lacks while it is being made may well have reported.
		if slices.ContainsFunc(g.Present, func(s *Member) bool { return !s.Left && !s.IsCreating() }) {
			count = max(count, g.Unseen)
		}
	}
	var ranks []int
	for rank := 0; rank < size && len(j.Ranks) < size; rank++ {
		if _, reported := j.byRank[rank]; !reported {
			ranks = append(ranks, rank)
		}
	}
	if len(ranks) != size-len(j.Ranks) {
		ranks = nil // some that have reported have no number
	}
	missing := NewRankSet(ranks)
	missing.Count = max(missing.Count, count, size-len(j.Ranks))
	return missing
}

// failuresNobodyWaitedFor suspects the ranks that exited with an error, or else are gone without having
// issued what others have. Nobody waited long, and the others may have been ended because of them.
func (j *job) failuresNobodyWaitedFor() (findings []*Finding) {
	suspect := func(r *Rank, a *Absence) {
		f := &Finding{Rank: r, Absence: a, Reason: Failed, Kind: Unknown}
		suspectTheRank(f)
		findings = append(findings, f)
	}
	for _, r := range j.Ranks {
		if r.Failure != "" && r.Process.crashed() {
			suspect(r, nil)
		}
	}
	if len(findings) > 0 {
		return findings
	}
	for m := range j.operations {
		for _, a := range m.Absences {
			if a.Member.Owner.Failure != "" && !a.Issued() {
				suspect(a.Member.Owner, a)
			}
		}
	}
	return findings
}
