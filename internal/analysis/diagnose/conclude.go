package diagnose

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// MaxSuspects is as many as can be of help.
const MaxSuspects = 8

// gravity orders the kinds: the first one found gives the verdict its kind.
var gravity = []Kind{
	DeviceFault, DeadRank, SilentRank, ExitedRank, ExtraCall, Mismatch, Cycle,
	DeviceStall, Capturing, PhaseOverrun, Absent, StepStall, Transport, Unknown, InPhase,
}

func (j *job) conclude(findings []*Finding) *Diagnosis {
	d := &Diagnosis{Findings: findings, Ranks: j.Ranks, Network: cmp.Or(j.network, &Network{})}
	v := &d.Verdict
	if v.Expecting = j.expecting(); len(j.processes) > 0 {
		v.Job = j.processes[0].Job
	}
	if len(findings) == 0 {
		j.judgeHealth(d)
		return d
	}
	slices.SortStableFunc(findings, func(a, b *Finding) int { return cmp.Compare(a.lightness(), b.lightness()) })
	v.Kind = findings[0].Kind
	for _, f := range findings {
		for _, b := range f.Culprits {
			if b.Rank.Named == nil {
				b.Rank.Named, d.Culprits = f, append(d.Culprits, b)
			}
		}
	}
	slices.SortStableFunc(d.Culprits, compareRanks)
	if len(d.Culprits) == 0 && v.Kind != InPhase {
		d.Suspects = likeliest(findings)
	}
	j.listWaiting(d)
	j.listUnseen(d)
	if v.Kind == Unknown && len(d.Suspects)+v.Unseen.Count == 0 {
		d.Suspects = j.oddStacks()
	}
	d.keepSuspectsOfTheLink()
	v.Since, v.Remedy = j.since(), j.remedy(d)
	d.StoreHost, v.NeedsDumps = suspectStoreHost(d), len(d.Culprits) == 0 && j.dumpsCouldDecide(findings)
	return d
}

// lightness puts the findings with culprits first, and those that others explain last.
func (f *Finding) lightness() int {
	tier := 1
	switch {
	case len(f.Culprits) > 0:
		tier = 0
	case f.Standing == Explained:
		tier = 4
	case f.Kind == InPhase:
		tier = 2
	case f.Reason == Unawaited || f.Reason == NoProgress || f.Kind == DeviceFault && f.Rank.WaitedBeforeFaultMs() >= waitedMs:
		tier = 3
	}
	return tier*len(gravity) + slices.Index(gravity, f.Kind)
}

// likeliest lists the findings' suspects. Where they are too many and none stands out, it lists none.
func likeliest(findings []*Finding) (suspects []Blame) {
	times, near := map[*Rank]int{}, map[*Group]bool{}
	for _, f := range findings {
		for _, b := range f.Suspects {
			if times[b.Rank]++; times[b.Rank] == 1 {
				suspects = append(suspects, b)
			}
		}
		if f.Standing == Explained && f.Rank != nil {
			for _, s := range f.Rank.Members {
				near[s.In] = true
			}
		}
	}
	// A wait that cannot be seen is likeliest to be for a rank of the same small group.
	distance := func(b Blame) int {
		size := math.MaxInt
		for _, s := range b.Rank.Members {
			if near[s.In] && b.Finding.Reason == Unawaited {
				size = min(size, s.Size)
			}
		}
		return size
	}
	explained := func(b Blame) bool { return b.Finding.Standing == Explained }
	waits := func(b Blame) bool { return b.Rank.isInWaitingKernel() || maySpinInDriver(b) }
	behind := func(b Blame) bool { return b.Rank.Stuck.Replay != nil && b.Rank.Stuck.Replay.Queued }
	compare := func(a, b Blame) int {
		return cmp.Or(
			trueFirst(explained)(b, a), trueFirst(func(b Blame) bool { return b.LeftPattern })(a, b), cmp.Compare(times[b.Rank], times[a.Rank]),
			cmp.Compare(a.Finding.lightness(), b.Finding.lightness()), trueFirst(waits)(b, a), trueFirst(behind)(a, b), cmp.Compare(distance(a), distance(b)))
	}
	slices.SortStableFunc(suspects, func(a, b Blame) int {
		if a.Finding.Rank == nil || b.Finding.Rank == nil {
			return compare(a, b)
		}
		return cmp.Or(compare(a, b), compareRanks(a, b))
	})
	if len(suspects) > MaxSuspects && !suspects[0].leads && compare(suspects[0], suspects[MaxSuspects]) == 0 && suspects[0].Version == suspects[MaxSuspects].Version {
		return nil
	}
	return suspects[:min(len(suspects), MaxSuspects)]
}

func (j *job) listWaiting(d *Diagnosis) {
	v := &d.Verdict
	for _, f := range d.Findings {
		if r := f.Rank; r != nil && r.Named == nil && f.Kind != InPhase && (r.Failure == "" || r.Failure == DeviceFault) {
			r.Stalled = r.Stalled || len(r.possible) > 0 || r.isOverdue()
		}
	}
	var waiting []*Rank
	for _, p := range j.processes {
		var all outcome
		for _, r := range p.Ranks {
			if r.Stalled {
				all |= r.leadsTo
			}
			if r.Stalled && r.Named == nil && !p.Schedules() {
				waiting = append(waiting, r)
			}
		}
		if all != 0 {
			v.Stalled = append(v.Stalled, p.Process.ID)
		}
		if all&toProof != 0 {
			v.Proven, v.Doomed = true, append(v.Doomed, p.Process.ID)
		}
		if all&^toDoubt == toPhase {
			v.Held = append(v.Held, p.Process.ID)
		}
	}
	v.Waiting = NewRankSet(Numbers(waiting))
	for _, f := range d.Findings {
		if f.Kind == InPhase && len(v.Held) > 0 {
			v.Budgets = append(v.Budgets, Budget{f.Rank.Process.Process.ID, f.Rank.Process.BudgetLeftMs()})
		}
	}
	slices.SortFunc(v.Budgets, func(a, b Budget) int {
		return cmp.Or(cmp.Compare(b.LeftMs, a.LeftMs), cmp.Compare(a.Process, b.Process))
	})
	if v.Budgets = slices.Compact(v.Budgets); v.Kind == InPhase && len(v.Budgets) > 0 {
		v.HoldMs = v.Budgets[len(v.Budgets)-1].LeftMs
	}
}

// listUnseen takes the ranks that may be waited for, and that have not reported or no longer do.
func (j *job) listUnseen(d *Diagnosis) {
	var ranks []int
	unnumbered := 0
	for _, f := range d.Findings {
		if m := f.Operation; f.unseen {
			ranks = append(ranks, m.UnseenRanks...)
			// Members without numbers may be the same ranks in every group.
			unnumbered = max(unnumbered, m.Unseen-len(KnownRanks(m.UnseenRanks)))
		}
	}
	if len(d.Culprits) == 0 {
		d.Missing = slices.DeleteFunc(KnownRanks(ranks), func(rank int) bool { return j.byRank[rank] != nil })
	}
	for _, f := range d.Findings {
		if f.Rank != nil && f.Rank.Failure == SilentRank && f.Rank.Named == nil {
			ranks = append(ranks, f.Rank.Number)
		}
	}
	unseen := NewRankSet(KnownRanks(ranks))
	if unseen.Count += unnumbered; unseen.Count == 0 && d.Findings[0].Standing == Doubtful && d.Findings[0].Kind == Unknown {
		unseen = j.missingRanks()
	}
	if d.Verdict.Unseen = unseen; unseen.Count > MaxSuspects {
		d.Missing = nil
	}
}

// since is when the oldest stalled work last moved, or else when the first culprit failed. Logs do not say.
func (j *job) since() time.Time {
	first := int64(math.MaxInt64)
	for _, r := range j.Ranks {
		p := r.Process
		switch _, waited := p.LongestWait(); {
		case p.TakenAt == 0:
		case r.Failure == DeviceFault:
			first = min(first, r.failedAt())
		case r.Stalled && p.Stall != nil:
			first = min(first, p.TakenAt-p.Stall.AgeMs)
		case r.Stalled:
			first = min(first, p.TakenAt-waited.Milliseconds())
		}
	}
	return wallTime(first)
}

// wallTime is zero for a time that only a damaged snapshot has, and that JSON has no place for.
func wallTime(ms int64) time.Time {
	if at := time.UnixMilli(ms).UTC().Truncate(time.Second); ms > 0 && at.Year() > 0 && at.Year() <= 9999 {
		return at
	}
	return time.Time{}
}
