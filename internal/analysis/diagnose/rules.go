package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Reason is the rule that a finding came by. Package report has the words for each.
type Reason int

// The reasons. The table says when each applies.
const (
	CallsDiffer Reason = iota
	FinishedDifferently
	MembersUnseen
	LeftGroup
	StrayCall
	DeadLink
	CutOff

	MayBeDeadlock
	SkippedCall
	Deadlock

	CallTooMany
	CallTooManyOrTooFew
	OthersMayBeMissing
	KernelInReplay
	CannotTellApart
	CountsTooLow
	JustArrived
	NeedsNobody
	DoesNotFinish

	Failed
	WithinBudget
	GotNCCLError
	Raised
	DroppedAStep
	MakingProgress
	WaitsWithoutLimit
	ViewHidesWaits
	ViewIsUnwatched
	ViewIsOld
	OverBudget
	OddKernel
	GPUStuck
	RecordedInstead
	CreationsCross
	BlockedOnHost
	NeverIssued
	HeldInStep
	Unawaited
	NoProgress
	Unexplained

	// OddStack is for a verdict that names nobody else: see oddStacks.
	OddStack

	// In a job with no stall, these keep a rank from being vouched for: see health.go.
	NotWatching
	WasEnded
	QuietInPhase
	Gone
	WaitsInBackground
	MayNeverFinish
	Quiet
)

// rule applies at one sort of place. Its kind holds if it names a culprit; otherwise the finding has the kind in doubt.
type rule struct {
	reason      Reason
	at          func(*Finding) bool
	when        func(*Finding) bool
	names       func(*Finding)
	kind, doubt Kind
}

// rules is tried from the top, and the first that fits decides.
var rules = []rule{
	{FinishedDifferently, inMismatch, func(f *Finding) bool { return f.finished }, smallerSide, Mismatch, Mismatch},
	{CallsDiffer, inMismatch, always, smallerSide, Mismatch, Mismatch},

	{MayBeDeadlock, inLoop, func(f *Finding) bool { return f.loop.mayBeNoDeadlock() }, suspectLoop, Unknown, Unknown},
	{SkippedCall, inLoop, func(f *Finding) bool { return f.loop.hasSkipped() }, theSkipper, Absent, Absent},
	{Deadlock, inLoop, always, outnumberedInLoop, Cycle, Cycle},

	{StrayCall, inOperation, func(f *Finding) bool { return f.stray }, suspectTheCaller, Unknown, Unknown},
	{LeftGroup, inOperation, func(f *Finding) bool { return f.left }, theAbsentee, ExitedRank, ExitedRank},
	{DeadLink, inOperation, crossesADeadLink, nobody, Transport, Transport},
	{MembersUnseen, inOperation, func(f *Finding) bool { return f.unseen }, nobody, Unknown, Unknown},
	{CallTooMany, inOperation, isSurelyTooMany, theCaller, ExtraCall, ExtraCall},
	{CallTooManyOrTooFew, inOperation, func(f *Finding) bool { return f.Operation.isLastCall() }, suspectCallerAndPeers, Unknown, Unknown},
	{OthersMayBeMissing, inOperation, func(f *Finding) bool { return f.Operation.Member.Owner.Process.Partial }, nobody, Unknown, Unknown},
	{KernelInReplay, inOperation, hasKernelOutsideNCCL, theRankOutsideNCCL, DeviceStall, Unknown},
	{CannotTellApart, inOperation, func(f *Finding) bool { return f.Operation.vague || f.Standing != Sole }, nobody, Unknown, Unknown},
	{CountsTooLow, inOperation, func(f *Finding) bool {
		return f.Operation.Member.Size > 1 && f.Operation.Member.In.WhyUnwatched() != ""
	}, nobody, Unknown, Unknown},
	{JustArrived, inOperation, hasFreshArrival, nobody, Unknown, Unknown},
	{NeedsNobody, inOperation, func(f *Finding) bool { return f.Operation.Member.Size == 1 && !f.Operation.Member.OnHost }, theCaller, DeviceStall, DeviceStall},
	{DoesNotFinish, inOperation, always, nobody, Transport, Transport},

	{Failed, atRank, failedBy(DeviceFault), theRank, DeviceFault, DeviceFault},
	{Failed, atRank, failedBy(DeadRank), theRank, DeadRank, DeadRank},
	{CutOff, atRank, isCutOff, suspectTheRank, Transport, Transport},
	{Failed, atRank, failedBy(SilentRank), theRank, SilentRank, SilentRank},
	{Failed, atRank, failedBy(ExitedRank), theRank, ExitedRank, Unknown},
	{WithinBudget, atRank, func(f *Finding) bool { return f.Rank.Process.BudgetLeftMs() > 0 }, nobody, InPhase, InPhase},
	{DeadLink, atRank, waitsBesideADeadLink, nobody, Transport, Transport},
	{GotNCCLError, atRank, func(f *Finding) bool { return f.Rank.Process.NCCLError() != nil }, nobody, Unknown, Unknown},
	{Raised, atRank, func(f *Finding) bool { return f.Rank.Process.Exception() != "" }, theRank, ExitedRank, Unknown},
	{DroppedAStep, atRank, hasDroppedAStep, theRank, StepStall, Unknown},
	{MakingProgress, atRank, isMakingProgress, nobody, Unknown, Unknown},
	{WaitsWithoutLimit, atRank, waitsWithoutLimit, suspectIfAwaited, Unknown, Unknown},
	{ViewHidesWaits, atAwaitedRank, func(f *Finding) bool { return f.Rank.Process.HiddenWaits }, suspectTheRank, Unknown, Unknown},
	{ViewIsUnwatched, atAwaitedRank, func(f *Finding) bool { return f.Rank.UnwatchedMember() != nil }, suspectTheRank, Unknown, Unknown},
	{ViewIsOld, atAwaitedRank, isViewFromBeforeTheStall, suspectTheRank, Unknown, Unknown},
	{OverBudget, atAwaitedRank, func(f *Finding) bool { return f.Rank.Process.Phase != nil }, theLateRank, PhaseOverrun, Unknown},
	{OddKernel, atRank, hasOddKernel, theLateRank, DeviceStall, Unknown},
	{GPUStuck, atRank, holdsUpWork, theLateRank, DeviceStall, Unknown},
	{GPUStuck, atRank, isStuckAlone, theLateRank, DeviceStall, Unknown},
	{GPUStuck, atRank, func(f *Finding) bool { return f.Rank.Stuck.Where != Nowhere }, suspectTheRank, Unknown, Unknown},
	{RecordedInstead, atAwaitedRank, hasRecordedInstead, theLateRank, Capturing, Unknown},
	{CreationsCross, atRank, func(f *Finding) bool { return f.graph.creating }, suspectTheRank, Cycle, Cycle},
	{NeverIssued, atAwaitedRank, always, theLateRank, Absent, Unknown},
	{BlockedOnHost, atRank, func(f *Finding) bool { return len(f.Rank.Process.HostCalls) > 0 }, nobody, Unknown, Unknown},
	{HeldInStep, atRank, isHeldScheduler, suspectTheRank, Unknown, Unknown},
	{HeldInStep, atRank, isHeldInStep, theLateRank, StepStall, Unknown},
	{MakingProgress, atRank, isInStep, nobody, Unknown, Unknown},
	{Unawaited, atRank, isOnlyPossiblyAwaited, suspectTheRank, Unknown, Unknown},
	{NoProgress, atRank, func(f *Finding) bool { return f.Rank.Process.isIdle() }, nobody, Unknown, Unknown},
	{Unexplained, atRank, always, nobody, Unknown, Unknown},
}

func (f *Finding) judged() *Finding {
	r := rules[slices.IndexFunc(rules, func(r rule) bool { return r.at(f) && r.when(f) })]
	r.names(f)
	switch f.Reason = r.reason; {
	case len(f.Culprits) > 0:
		f.Kind = r.kind
	case f.Standing == Explained:
		f.Kind = Unknown
	default:
		f.Kind = r.doubt
	}
	return f
}

// Where a rule applies.

func inMismatch(f *Finding) bool    { return f.Difference != nil && f.loop == nil }
func inLoop(f *Finding) bool        { return f.loop != nil }
func inOperation(f *Finding) bool   { return f.Rank == nil }
func atRank(f *Finding) bool        { return f.Rank != nil }
func atAwaitedRank(f *Finding) bool { return f.Rank != nil && f.Absence != nil }

// When it applies.

func always(*Finding) bool { return true }

func failedBy(kind Kind) func(*Finding) bool {
	return func(f *Finding) bool { return f.Rank.Failure == kind }
}

// isSurelyTooMany needs two peers that agree, and no other rank that could still be on the caller's side.
func isSurelyTooMany(f *Finding) bool {
	m := f.Operation
	return m.isLastCall() && len(m.Absences) > 1 && m.Unseen == 0 && f.graph.unfinished <= 1
}

func hasKernelOutsideNCCL(f *Finding) bool {
	members, _ := f.Operation.outsideNCCL()
	return f.Operation.vague && !f.Operation.open() && len(members) > 0
}

func hasFreshArrival(f *Finding) bool {
	return slices.ContainsFunc(f.Operation.Inside, func(s *Member) bool {
		return !slices.ContainsFunc(s.Owner.Waits, func(w Wait) bool { return w.Member == s && w.settled })
	})
}

func isMakingProgress(f *Finding) bool {
	r := f.Rank
	young := slices.ContainsFunc(r.Waits, func(w Wait) bool { return !w.settled })
	return r.Stuck.Where == Nowhere && (young || f.Absence != nil && f.Absence.progress == queued && len(r.Waits) == 0)
}

func waitsWithoutLimit(f *Finding) bool {
	r := f.Rank
	return r.Stuck.Where == Nowhere && len(r.Process.HostCalls) == 0 && slices.ContainsFunc(r.Waits, Wait.holds)
}

// UnwatchedMember returns one in which the rank may be waiting unseen, or nil.
func (r *Rank) UnwatchedMember() *Member {
	if at := slices.IndexFunc(r.Members, func(s *Member) bool { return s.Unwatched != "" && !s.Left }); at >= 0 {
		return r.Members[at]
	}
	return nil
}

func isViewFromBeforeTheStall(f *Finding) bool {
	p, m := f.Rank.Process, f.Absence.Operation
	return p.Liveness == Alive && p.State == snapshot.Running && p.TakenAt+momentMs < m.Member.Owner.Process.TakenAt-m.Work.AgeMs
}

func holdsUpWork(f *Finding) bool {
	where := f.Rank.Stuck.Where
	return where == BeforeWork || where == InLaunch || where != Nowhere && f.Absence != nil
}

// hasRecordedInstead needs the rank to have recorded more than a peer that runs the operation. Older records do not count that.
func hasRecordedInstead(f *Finding) bool {
	s, m := f.Absence.Member, f.Absence.Operation
	return s.Captured && m.Work.Graph == "" && (s.Recorded == 0 || s.Recorded > m.Member.Recorded)
}

func isOnlyPossiblyAwaited(f *Finding) bool {
	// Its progress timeout may have passed too, but then somebody else must be waiting.
	return f.graph.anyone.reached && (!f.Rank.isOverdue() || f.Rank.Process.isIdle()) && f.Rank.Process.State != snapshot.Off
}

// isIdle reports whether the process's progress timeout has passed.
func (p *Process) isIdle() bool { return p.Idleness != nil && p.Idleness.AgeMs >= p.Idleness.TimeoutMs }
