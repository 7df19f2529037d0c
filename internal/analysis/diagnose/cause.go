package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// cause is one place where waits end.
type cause struct {
	kind   Kind
	blamed []blame
	// suspects may be at fault, but the evidence does not rule out that they are innocent.
	suspects []blame
	// summary is set unless the cause is about one rank, whose why then serves.
	summary  string
	evidence []string
	advice   string
	// operation is where it happened, if that is known.
	operation *operation
	// replay is where it happened otherwise.
	replay   *snapshot.Replay
	mismatch *mismatch
	proven   bool
	holdMs   int64
	// unsure says that the rank may itself be waiting, in a call or kernel that is not
	// understood. It is named only when nothing else explains the stall.
	unsure bool
	// subject is the rank that a cause without blame is about.
	subject *worker
	// unseen says that the operation lacks ranks of which nothing is known.
	unseen bool
	// hostCall names the call in which the subject is blocked.
	hostCall string
	// stuckGPU says that the subject's GPU is, outside any operation, and idle that nothing holds it.
	stuckGPU, idle bool
}

type blame struct {
	worker    *worker
	member    *member
	operation *operation
	why       string
}

func (j *job) record(f *cause) ends {
	j.causes = append(j.causes, f)
	switch {
	case f.kind == InPhase:
		return endsInPhase
	case f.proven:
		return endsInTrouble | endsInProof
	case f.unseen || j.isSilence(f):
		return endsInSilence
	}
	return endsInTrouble
}

func rankCause(kind Kind, n *worker, a *absence, why string) *cause {
	f := &cause{kind: kind, blamed: []blame{{worker: n, why: why}}}
	if a != nil {
		f.operation = a.operation
		f.blamed[0].member, f.blamed[0].operation = a.member, a.operation
	}
	return f
}

// failureCause is for a rank that has failed, or has left the group of a.
func failureCause(n *worker, a *absence) *cause {
	why := n.describeFailure(n.failure)
	if a != nil {
		why += " and never finished " + a.place()
	}
	return rankCause(cmp.Or(n.failure, ExitedRank), n, a, why)
}

func (n *worker) describeFailure(kind Kind) string {
	switch p := n.process; {
	case kind == DeviceFault:
		return "had a device fault (" + n.deviceFault().Message + ")"
	case kind == DeadRank:
		return "died"
	case kind == SilentRank && p.liveness == Stopped:
		return "got stopped by a signal or a debugger"
	case kind == SilentRank:
		return "stopped reporting"
	case kind == ExitedRank && p.ExitCode != nil:
		return fmt.Sprintf("exited with code %d", *p.ExitCode)
	case kind == ExitedRank:
		return "exited or shut collwatch down"
	}
	return "left the group"
}

func extraCallCause(m *operation) *cause {
	s := m.inside[0]
	why := fmt.Sprintf("called %s after %s had finished", m.place(), nameAll(m.missing()))
	return &cause{kind: ExtraCall, operation: m, blamed: []blame{{s.worker, s, m, why}}}
}

// eitherCause gives both readings of a call that one rank has made, and its peers never will.
func eitherCause(m *operation) *cause {
	caller := m.inside[0]
	f := &cause{kind: Unknown, operation: m, advice: adviceEither, unseen: m.unseen > 0}
	f.summary = fmt.Sprintf("either %s made a call too many, or %s one too few: only the first issued %s",
		caller.worker.name(), nameAll(m.missing()), m.place())
	f.suspects = []blame{{caller.worker, caller, m, "may have called once more than it should"}}
	for _, a := range m.absences {
		f.suspects = append(f.suspects, blame{a.member.worker, a.member, m, "may have called once less than it should"})
	}
	return f
}

func phaseCause(n *worker) *cause {
	p := n.process
	f := &cause{kind: InPhase, subject: n, holdMs: p.budgetLeftMs()}
	f.summary = fmt.Sprintf("%s is in phase %q, with %s of its budget left", n.name(), p.Phase.Name, duration(f.holdMs))
	if p.Phase.BudgetMs >= snapshot.NoLimitMs {
		f.summary = fmt.Sprintf("%s is in phase %q, which has no limit", n.name(), p.Phase.Name)
	}
	if n.wanted != nil {
		f.operation = n.wanted.operation
	}
	return f
}

// judgeIdle explains a rank that is stalled or waited for, and that waits for no other rank.
func judgeIdle(n *worker) *cause {
	p, a := n.process, n.wanted
	if f := n.disagreement(); f != nil {
		n.stalled = true
		return f
	}
	if f := n.doubt(); f != nil {
		return f
	}
	var f *cause
	switch {
	case p.Phase != nil && a != nil:
		f = rankCause(PhaseOverrun, n, a, fmt.Sprintf("overran phase %q (%s of a budget of %s)",
			p.Phase.Name, duration(p.Phase.ElapsedMs), duration(p.Phase.BudgetMs)))
	case a == nil && n.replay != nil && !n.replay.Queued && len(n.waits) == 0:
		return aloneCause(n) // what is queued behind the graph says nothing more
	case n.queued != nil || a != nil && a.progress == queued || slices.ContainsFunc(n.waits, wait.heldInLaunch):
		f = deviceStallCause(n)
		f.unsure = n.replay != nil && len(n.waits) == 0
	case a == nil:
		return aloneCause(n)
	case n.whereGPUIsStuck() != "":
		f = rankCause(DeviceStall, n, a, fmt.Sprintf("never reached %s: the GPU is stuck in %s", a.place(), n.whereGPUIsStuck()))
		f.unsure = true
	case p.OpenCaptures > 0 || a.member.Captured && a.operation.work.Graph == "":
		f = rankCause(Capturing, n, a, "recorded work into a CUDA graph instead of running "+a.place())
	case len(p.HostCalls) > 0:
		f = rankCause(Absent, n, a, fmt.Sprintf("never issued %s: the host is blocked in %q", a.place(), p.HostCalls[0].Name))
		f.unsure = true
	default:
		f = rankCause(Absent, n, a, "never issued "+a.place())
	}
	// Which of a process's ranks a wait on the host belongs to is not known.
	f.unsure = f.unsure || p.partial || len(p.workers) > 1 && a != nil && (a.member.group.OnHost || slices.ContainsFunc(p.workers[0].waits, wait.isOnHost))
	return f
}

const mayWaitUnseen = "may be waiting in work that its files do not show"

// doubt returns a cause where the rank's view is too poor to blame it on.
func (n *worker) doubt() *cause {
	a := n.wanted
	if a == nil {
		return nil
	}
	unknown := func(reason string) *cause {
		return &cause{kind: Unknown, operation: a.operation, subject: n,
			summary:  fmt.Sprintf("%s has not reached %s, but %s", n.name(), a.place(), reason),
			suspects: []blame{{n, a.member, a.operation, "has not reached " + a.place()}}}
	}
	if n.process.hiddenWaits {
		return unknown(mayWaitUnseen)
	}
	for _, s := range n.members {
		if s.Unwatched != "" && !s.Left {
			return unknown(fmt.Sprintf("may be waiting in %s, which is not fully watched (%s)", s.group.title(), s.Unwatched))
		}
	}
	waitBegan := a.operation.member.worker.process.TakenAt - a.operation.work.AgeMs
	if n.process.liveness == Alive && n.process.State == snapshot.Running && n.process.TakenAt+momentMs < waitBegan {
		return unknown("its last report is from before the stall")
	}
	return nil
}

func deviceStallCause(n *worker) *cause {
	if i := slices.IndexFunc(n.waits, wait.heldInLaunch); i >= 0 {
		w := n.waits[i]
		return rankCause(DeviceStall, n, &absence{w.member, launching, w.operation},
			"never got "+w.operation.place()+" onto the GPU: the launch blocks, although every peer's went through")
	}
	a := n.wanted
	if a == nil {
		work := &n.queued.Pending[0]
		op := snapshot.Op{}
		if len(work.Ops) > 0 {
			op = work.Ops[0]
		}
		a = &absence{n.queued, queued, n.queued.newOperation(work, op)}
	}
	verb := "issued %s, but the GPU is stuck in earlier work"
	if a.progress == notIssued {
		verb = "never issued %s, and the GPU is stuck in earlier work"
	}
	return rankCause(DeviceStall, n, a, fmt.Sprintf(verb, a.place()))
}

// aloneCause is for a stall outside any operation that other ranks are known to be in.
func aloneCause(n *worker) *cause {
	n.stalled = true
	p := n.process
	f := &cause{kind: Unknown, subject: n, replay: n.replay}
	switch {
	case len(p.HostCalls) > 0:
		f.hostCall = p.HostCalls[0].Name
		f.summary = fmt.Sprintf("%s is blocked on the host in %q", n.name(), f.hostCall)
	case n.whereGPUIsStuck() != "":
		f.stuckGPU = true
	case p.isIdle():
		f.idle, f.advice = true, adviceIdle
		f.summary = fmt.Sprintf("no rank has finished watched work for %s, and none waits for another", duration(p.Idleness.AgeMs))
	case p.Stall != nil:
		f.summary = n.name() + " is stalled: " + p.Stall.Message
	default:
		f.summary = n.name() + " has unfinished work"
	}
	return f
}

func busyCause(n *worker, w *wait, how string) *cause {
	f := &cause{kind: Unknown, subject: n, summary: fmt.Sprintf("%s %s %s", n.name(), how, w.operation.place())}
	if a := n.wanted; a != nil {
		f.operation = a.operation
		f.summary = fmt.Sprintf("%s has not reached %s, and %s %s", n.name(), a.place(), how, w.operation.place())
	}
	return f
}

func ncclErrorCause(n *worker, fault *snapshot.Fault) *cause {
	return &cause{kind: Unknown, subject: n, advice: adviceNCCLError,
		summary: fmt.Sprintf("%s got an NCCL error (%s), and no peer is known to have failed", n.name(), fault.Message)}
}

// whyUnwatched is empty unless some member's counts may be too low.
func (g *group) whyUnwatched() string {
	if at := slices.IndexFunc(g.members, func(s *member) bool { return s.Unwatched != "" }); at >= 0 {
		return g.members[at].Unwatched
	}
	return ""
}

func unseenCause(m *operation) *cause {
	f, g := &cause{kind: Unknown, operation: m, unseen: true, advice: adviceUnseen}, m.member.group
	if m.op.Kind.IsTransfer() && m.op.Peer < 0 {
		f.unseen, f.advice = false, ""
		f.summary = fmt.Sprintf("%s waits in %s, whose peer is not known", m.member.worker.name(), m.place())
	} else if why := g.whyUnwatched(); why != "" && g.unseen == 0 {
		f.summary = fmt.Sprintf("whether %s reached %s is not known: %s", nameRanks(m.unseenRanks, m.unseen), m.place(), why)
	} else {
		f.summary = fmt.Sprintf("nothing is known of %s, needed for %s", nameRanks(m.unseenRanks, m.unseen), m.place())
	}
	return f
}

func mismatchCause(m *operation, found *mismatch) *cause {
	f := &cause{kind: Mismatch, operation: m, mismatch: found}
	var odd []*worker
	for _, s := range found.oddSides() {
		for _, member := range s.members {
			odd = append(odd, member.worker)
			f.blamed = append(f.blamed, blame{member.worker, member, member.newOperation(m.work, s.op), "issued " + s.description})
		}
	}
	if m.op.Kind.IsTransfer() {
		send, recv := found.sides[0], found.sides[1]
		f.summary = fmt.Sprintf("%s sends %s, and %s expects %s, in transfer #%d between them in %s", send.members[0].worker.name(), amount(send.op),
			recv.members[0].worker.name(), amount(recv.op), found.seq(), m.member.group.title())
		return f
	}
	call := "collective"
	if m.meeting {
		call = string(m.op.Kind)
	}
	f.summary = fmt.Sprintf("%s on the %s of %s #%d in %s", whoDisagrees(odd), found.about, call, found.seq(), m.member.group.title())
	return f
}

func whoDisagrees(odd []*worker) string {
	switch len(odd) {
	case 0:
		return "ranks disagree"
	case 1:
		return nameAll(odd) + " disagrees with its peers"
	}
	return nameAll(odd) + " disagree"
}

func vagueCause(m *operation) *cause {
	f := &cause{kind: Unknown, operation: m}
	if m.work.Graph == "" {
		f.summary = fmt.Sprintf("ranks wait in %s, and how far each has come cannot be told", m.place())
		f.advice = adviceExact
		return f
	}
	format := "%s are all inside graph %q, replay %d, in %s, and cannot be told apart"
	if len(m.inside) == 1 {
		format = "%s is inside graph %q, replay %d, in %s, and how far it has come cannot be told"
	}
	f.summary = fmt.Sprintf(format, nameAll(m.waiters()), m.work.Graph, m.work.Replay, m.member.group.title())
	f.advice = adviceExact
	return f
}

// fullOperationCause is for an operation that lacks nobody and yet does not finish.
func fullOperationCause(m *operation) *cause {
	f := &cause{kind: Transport, operation: m}
	switch {
	case m.member.worker.process.partial:
		f.kind, f.advice = Unknown, advicePartial
		f.summary = fmt.Sprintf("%s reached %s, and whether any other rank is missing from it is not known", nameAll(m.waiters()), m.place())
	case m.vague:
		return vagueCause(m)
	case m.member.Size > 1 && m.member.group.whyUnwatched() != "":
		f.kind = Unknown
		f.summary = fmt.Sprintf("whether every rank reached %s is not known: %s", m.place(), m.member.group.whyUnwatched())
	case slices.ContainsFunc(m.inside, func(s *member) bool { return !s.worker.hasSettledWaitIn(s) }):
		f.kind = Unknown
		f.summary = "every rank has now reached " + m.place() + ", some only just"
	case m.member.OnHost:
		f.summary, f.advice = "every rank issued "+m.place()+", and it does not finish", adviceOnHost
	case m.member.Size == 1:
		return rankCause(DeviceStall, m.member.worker, &absence{m.member, running, m}, "never finished "+m.place()+", which needs no other rank")
	case m.launchers > 0:
		f.summary = "every rank called " + m.place() + ", and they do not get connected"
	case m.finished > 0:
		f.summary = fmt.Sprintf("every rank reached %s, and it finished on all but %s", m.place(), nameAll(m.waiters()))
	default:
		f.summary = "every rank reached " + m.place() + ", and none finishes"
	}
	return f
}

func (n *worker) hasSettledWaitIn(s *member) bool {
	return slices.ContainsFunc(n.waits, func(w wait) bool { return w.member == s && w.settled })
}
