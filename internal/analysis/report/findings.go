package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// clause is a finding in words. The ranks that it is about go between its halves, so that those with equal clauses share one.
type clause struct {
	before, after string
	// whole says that before is all of it.
	whole bool
}

func sentence(format string, args ...any) clause {
	return clause{before: fmt.Sprintf(format, args...), whole: true}
}

// did is what follows a rank's name.
func did(format string, args ...any) clause { return clause{after: " " + fmt.Sprintf(format, args...)} }

func (c clause) about(ranks []*diagnose.Rank) string {
	if c.whole {
		return c.before
	}
	for one, many := range map[string]string{" is ": " are ", " has ": " have ", " waits ": " wait "} {
		if rest, found := strings.CutPrefix(c.after, one); found && len(ranks) > 1 {
			c.after = many + rest
		}
	}
	return c.before + nameAll(ranks) + c.after
}

func wordFinding(f *diagnose.Finding) clause {
	switch {
	case f.Kind == diagnose.Mismatch:
		return wordMismatch(f)
	case f.Rank != nil:
		return wordRank(f)
	case f.Cycle != nil:
		return wordCycle(f)
	}
	return wordOperation(f)
}

func blamed(blames []diagnose.Blame) []*diagnose.Rank {
	ranks := make([]*diagnose.Rank, len(blames))
	for i, b := range blames {
		ranks[i] = b.Rank
	}
	return ranks
}

func wordMismatch(f *diagnose.Finding) clause {
	d, group := f.Difference, title(f.Operation.Member.In)
	if f.Operation.Op.Kind.IsTransfer() {
		send, recv := d.Sides[0], d.Sides[1]
		return sentence("%s sends %s, and %s expects %s, in transfer #%d between them in %s",
			name(send.Members[0].Owner), amount(send.Op), name(recv.Members[0].Owner), amount(recv.Op), d.Seq(), group)
	}
	who := nameAll(blamed(slices.Concat(f.Culprits, f.Suspects))) + " disagree"
	if len(f.Culprits) == 1 {
		who += "s with its peers"
	}
	c := sentence("%s on the %s of %s in %s", who, cmp.Or(d.About, "operation, count, type or root"), differingCall(f), group)
	if f.Reason == diagnose.FinishedDifferently {
		c.before += ", which has finished, probably with wrong numbers"
	}
	return c
}

func waitingPlace(r *diagnose.Rank) string {
	w := r.LastWait()
	return placeFor(w.Member, w.Operation)
}

func wordCycle(f *diagnose.Finding) clause {
	var all []*diagnose.Rank
	for _, side := range f.Difference.Sides {
		all = append(all, diagnose.Owners(side.Members)...)
	}
	switch odd := blamed(f.Culprits); {
	case f.Reason == diagnose.MayBeDeadlock:
		return sentence("%s seem to wait for each other: either a deadlock, or one of them is stuck for a reason of its own", nameAll(all))
	case f.Reason == diagnose.SkippedCall:
		return sentence("%s never issued %s, and waits in %s, which its peers have yet to reach", nameAll(odd), missedPlace(f.Absence), waitingPlace(odd[0]))
	case len(all) == 1:
		return sentence("%s waits for itself", nameAll(all))
	case len(odd) > 0:
		peers := slices.DeleteFunc(all, func(r *diagnose.Rank) bool { return r.Named == f })
		return sentence("%s, out of step with %s", did("waits in %s", waitingPlace(odd[0])).about(odd), nameAll(peers))
	}
	return sentence("%s wait for each other", nameAll(all))
}

func wordOperation(f *diagnose.Finding) clause {
	m := f.Operation
	switch f.Reason {
	case diagnose.LeftGroup:
		return did("left the group and never finished %s", missedPlace(f.Absence))
	case diagnose.StrayCall:
		return sentence("%s is alone in %s, which its peers may not mean to call: their GPUs may be waiting for it", waiters(m), place(m))
	case diagnose.MembersUnseen:
		return wordUnseen(m)
	case diagnose.CallTooMany:
		return did("called %s after %s had finished", place(m), nameAll(absentees(m)))
	case diagnose.CallTooManyOrTooFew:
		return sentence("either %s made a call too many, or %s one too few: only the first issued %s", waiters(m), nameAll(absentees(m)), place(m))
	case diagnose.OthersMayBeMissing:
		return sentence("%s reached %s, and whether any other rank is missing from it is not known", waiters(m), place(m))
	case diagnose.KernelInReplay, diagnose.CannotTellApart:
		return wordReplay(f)
	case diagnose.CountsTooLow:
		return sentence("whether every rank reached %s is not known: %s", place(m), m.Member.In.WhyUnwatched())
	case diagnose.JustArrived:
		return sentence("every rank has now reached %s, some only just", place(m))
	case diagnose.NeedsNobody:
		return did("never finished %s, which needs no other rank", place(m))
	default:
		return wordTransport(m)
	}
}

func wordTransport(m *diagnose.Operation) clause {
	switch {
	case m.Member.OnHost:
		return sentence("every rank issued %s, and it does not finish", place(m))
	case m.Launchers > 0:
		return sentence("every rank called %s, and they do not get connected", place(m))
	case m.Finished > 0:
		return sentence("every rank reached %s, and it has finished on only some", place(m))
	}
	return sentence("every rank reached %s, and none finishes", place(m))
}

func wordUnseen(m *diagnose.Operation) clause {
	switch g, who := m.Member.In, nameNumbers(m.UnseenRanks, m.Unseen); {
	case m.Op.Kind.IsTransfer() && m.Op.Peer < 0:
		return sentence("%s waits in %s, whose peer is not known", name(m.Member.Owner), place(m))
	case g.Unseen == 0 && g.WhyUnwatched() != "":
		return sentence("whether %s reached %s is not known: %s", who, place(m), g.WhyUnwatched())
	default:
		return sentence("nothing is known of %s, needed for %s", who, place(m))
	}
}

func wordReplay(f *diagnose.Finding) clause {
	switch m := f.Operation; {
	case len(f.Culprits) > 0:
		return stuckInKernel(f.Culprits[0].Rank, m)
	case m.Work.Graph == "":
		return sentence("ranks wait in %s, and how far each has come cannot be told", place(m))
	case len(m.Inside) == 1:
		return sentence("%s is inside graph %q, replay %d, in %s, and how far it has come cannot be told", waiters(m), m.Work.Graph, m.Work.Replay, title(m.Member.In))
	default:
		return sentence("%s are all inside graph %q, replay %d, in %s, and cannot be told apart", waiters(m), m.Work.Graph, m.Work.Replay, title(m.Member.In))
	}
}

func stuckInKernel(r *diagnose.Rank, m *diagnose.Operation) clause {
	return did("is stuck in the kernel %s, in graph %q, replay %d", strings.Join(r.Kernels(), " or "), m.Work.Graph, m.Work.Replay)
}

func wordRank(f *diagnose.Finding) clause {
	r, p, a := f.Rank, f.Rank.Process, f.Absence
	// late puts where the rank is needed before why it may not have come.
	late := func(format string, args ...any) clause {
		if a == nil {
			return did(format, args...)
		}
		return did("never reached %s, and %s", missedPlace(a), fmt.Sprintf(format, args...))
	}
	switch f.Reason {
	case diagnose.Failed, diagnose.Gone:
		return wordFailure(f)
	case diagnose.WithinBudget:
		if p.Phase.BudgetMs >= snapshot.NoLimitMs {
			return did("is in phase %q, which has no limit", p.Phase.Name)
		}
		return sentence("%s is in phase %q, with %s of its budget left", name(r), p.Phase.Name, duration(p.BudgetLeftMs()))
	case diagnose.CutOff:
		return did("stopped reporting, and data does not reach its host")
	case diagnose.DeadLink:
		return did("waits on a host whose data is stuck")
	case diagnose.GotNCCLError:
		return did("got an NCCL error (%s)", p.NCCLError().Message)
	case diagnose.Raised:
		if a == nil {
			return did("raised %s, and is held up in tearing its groups down", p.Exception())
		}
		return did("raised %s, and is held up in tearing its groups down, while others wait in %s", p.Exception(), missedPlace(a))
	case diagnose.DroppedAStep, diagnose.HeldInStep, diagnose.OddKernel:
		return wordServer(f)
	case diagnose.Quiet:
		return did("has finished nothing for far longer than ever before")
	case diagnose.MakingProgress:
		return late("may still be making progress")
	case diagnose.WaitsWithoutLimit:
		return late("may be held by a wait that has no timeout: %s", placeFor(r.Waits[0].Member, r.Waits[0].Operation))
	case diagnose.ViewHidesWaits:
		return late("may be waiting in %s", vocabularyOf(r).hiddenWork)
	case diagnose.ViewIsUnwatched:
		s := r.UnwatchedMember()
		return late("may be waiting in %s, which is not fully watched (%s)", title(s.In), s.Unwatched)
	case diagnose.ViewIsOld:
		return did("had not reached %s when last heard, before the stall", missedPlace(a))
	case diagnose.OverBudget:
		return did("overran phase %q (%s of a budget of %s)", p.Phase.Name, duration(p.Phase.ElapsedMs), duration(p.Phase.BudgetMs))
	case diagnose.GPUStuck:
		return wordStuck(r.Stuck, a)
	case diagnose.RecordedInstead:
		return did("recorded work into a CUDA graph instead of running %s", missedPlace(a))
	case diagnose.CreationsCross:
		return clause{after: " wait for each other: each is making a communicator whose other members are making another"}
	case diagnose.NeverIssued:
		if len(p.HostCalls) > 0 {
			return did("never issued %s: the host is blocked in %q", missedPlace(a), p.HostCalls[0].Name)
		}
		return did("never issued %s", missedPlace(a))
	case diagnose.BlockedOnHost:
		return clause{before: fmt.Sprintf(vocabularyOf(r).blocked, p.HostCalls[0].Name)}
	case diagnose.WaitsInBackground:
		return did("has finished nothing for a while, with a side thread waiting in %s", title(r.Background.In))
	case diagnose.Unawaited:
		return did("%s, and may be what the others wait for", vocabularyOf(r).notWaiting)
	case diagnose.NoProgress:
		return sentence("no rank has finished watched work for %s, and none waits for another", duration(p.Idleness.TimeoutMs))
	case diagnose.OddStack:
		return did("has a stack unlike the others'")
	case diagnose.NotWatching:
		return clause{before: "nothing recent is known of ", after: " (" + p.OffReason + ")"}
	case diagnose.WasEnded:
		return clause{before: "collwatch ended "}
	case diagnose.QuietInPhase:
		return did("stopped reporting in a phase")
	case diagnose.MayNeverFinish:
		return did("may never finish %s in %s", position(r.BusyMember()), title(r.BusyMember().In))
	default:
		if p.Stall != nil {
			return did("is stalled: %s", p.Stall.Message)
		}
		return did("has unfinished work")
	}
}

func wordFailure(f *diagnose.Finding) clause {
	r, p := f.Rank, f.Rank.Process
	var c clause
	switch kind := cmp.Or(r.Failure, p.Fate()); {
	case kind == diagnose.DeviceFault:
		c = did("had a device fault (%s)", r.DeviceFault().Message)
	case kind == diagnose.DeadRank:
		c = did("died")
	case kind == diagnose.SilentRank && p.Liveness == diagnose.Stopped:
		c = did("got stopped by a signal or a debugger")
	case kind == diagnose.SilentRank && f.Standing != diagnose.Sole:
		return did("stopped reporting, and may have died or only lost the store")
	case kind == diagnose.SilentRank:
		c = did("stopped reporting")
	case p.ExitCode != nil:
		c = did("exited with code %d", *p.ExitCode)
	default:
		c = did("exited or shut collwatch down")
	}
	if f.Absence != nil && f.Standing == diagnose.Sole {
		c.after += " and never finished " + missedPlace(f.Absence)
	}
	return c
}

func wordStuck(stuck diagnose.Stuck, a *diagnose.Absence) clause {
	where := "a kernel that is not NCCL's"
	switch replay := stuck.Replay; {
	case stuck.Where == diagnose.InLaunch:
		return did("never got %s onto the GPU: the launch blocks, although every peer's went through", missedPlace(stuck.Next))
	case stuck.Where == diagnose.BeforeWork:
		where, a = "earlier work", cmp.Or(a, stuck.Next)
	case replay != nil && replay.Queued:
		where = fmt.Sprintf("work ahead of graph %q, replay %d", replay.Graph, replay.Number)
	case replay != nil:
		where = fmt.Sprintf("graph %q, replay %d", replay.Graph, replay.Number)
	}
	switch {
	case a == nil:
		return did("is stuck in %s, outside any watched operation", where)
	case a.Issued():
		return did("issued %s, but the GPU is stuck in %s", missedPlace(a), where)
	}
	return did("never reached %s: the GPU is stuck in %s", missedPlace(a), where)
}

// why is what a named rank did.
func why(b diagnose.Blame) string {
	var words string
	f := b.Finding
	switch {
	case b.Version != nil && b.Op.Kind == "":
		words = "issued a version of its own of " + differingCall(f)
	case b.Version != nil:
		words = "issued " + describeVersion(*b.Version)
	case f.Reason == diagnose.SkippedCall:
		words = strings.TrimPrefix(wordCycle(f).before, name(b.Rank)+" ")
	case f.Cycle != nil:
		words = "waits in " + waitingPlace(b.Rank)
	case f.Reason == diagnose.CallTooManyOrTooFew && b.Member == f.Operation.Inside[0]:
		words = "may have called once more than it should"
	case f.Reason == diagnose.CallTooManyOrTooFew:
		words = "may have called once less than it should"
	case f.Reason == diagnose.StrayCall:
		words = "is alone in " + place(f.Operation)
	case f.Reason == diagnose.KernelInReplay:
		words = stuckInKernel(b.Rank, f.Operation).after
	case f.Reason == diagnose.CreationsCross:
		words = "may be on the cycle"
	default:
		words = wordFinding(f).after
	}
	if b.LeftPattern {
		words += ", and has left the pattern of its own earlier steps"
	}
	return strings.TrimSpace(words)
}
