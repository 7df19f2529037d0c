package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// finding is one place where waits end.
type finding struct {
	kind   Kind
	blamed []blame
	// suspects may be at fault, but the evidence does not rule out that they are innocent.
	suspects []blame
	// summary is set unless the finding is about one rank, whose why then serves.
	summary  string
	evidence []string
	advice   string
	// meeting is where it happened, if that is known.
	meeting *meeting
	// replay is where it happened otherwise.
	replay   *snapshot.Replay
	mismatch *mismatch
	proven   bool
	holdMs   int64
	// unsure says that the rank may itself be waiting, in a call or kernel that is not
	// understood. It is named only when nothing else explains the stall.
	unsure bool
	// subject is the rank that a finding without blame is about.
	subject *node
	// unseen says that the meeting lacks ranks of which nothing is known.
	unseen bool
	// hostCall names the call in which the subject is blocked.
	hostCall string
}

type blame struct {
	node    *node
	seat    *seat
	meeting *meeting
	why     string
}

func (j *job) record(f *finding) ends {
	j.findings = append(j.findings, f)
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

func rankFinding(kind Kind, n *node, a *absence, why string) *finding {
	f := &finding{kind: kind, blamed: []blame{{node: n, why: why}}}
	if a != nil {
		f.meeting = a.meeting
		f.blamed[0].seat, f.blamed[0].meeting = a.seat, a.meeting
	}
	return f
}

// failureFinding is for a rank that has failed, or has left the group of a.
func failureFinding(n *node, a *absence) *finding {
	why := n.describeFailure(n.failure)
	if a != nil {
		why += " and never finished " + a.place()
	}
	return rankFinding(cmp.Or(n.failure, ExitedRank), n, a, why)
}

func (n *node) describeFailure(kind Kind) string {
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

func extraCallFinding(m *meeting) *finding {
	s := m.inside[0]
	why := fmt.Sprintf("called %s after %s had finished", m.place(), nameAll(m.missing()))
	return &finding{kind: ExtraCall, meeting: m, blamed: []blame{{s.node, s, m, why}}}
}

// eitherFinding gives both readings of a call that one rank has made, and its peers never will.
func eitherFinding(m *meeting) *finding {
	caller := m.inside[0]
	f := &finding{kind: Unknown, meeting: m, advice: adviceEither, unseen: m.unseen > 0}
	f.summary = fmt.Sprintf("either %s made a call too many, or %s one too few: only the first issued %s",
		caller.node.name(), nameAll(m.missing()), m.place())
	f.suspects = []blame{{caller.node, caller, m, "may have called once more than it should"}}
	for _, a := range m.absences {
		f.suspects = append(f.suspects, blame{a.seat.node, a.seat, m, "may have called once less than it should"})
	}
	return f
}

func phaseFinding(n *node) *finding {
	p := n.process
	f := &finding{kind: InPhase, subject: n, holdMs: p.budgetLeftMs()}
	f.summary = fmt.Sprintf("%s is in phase %q, with %s of its budget left", n.name(), p.Phase.Name, duration(f.holdMs))
	if p.Phase.BudgetMs >= snapshot.NoLimitMs {
		f.summary = fmt.Sprintf("%s is in phase %q, which has no limit", n.name(), p.Phase.Name)
	}
	if n.wanted != nil {
		f.meeting = n.wanted.meeting
	}
	return f
}

// judgeIdle explains a rank that is stalled or waited for, and that waits for no other rank.
func judgeIdle(n *node) *finding {
	p, a := n.process, n.wanted
	if f := n.doubt(); f != nil {
		return f
	}
	var f *finding
	switch {
	case p.Phase != nil && a != nil:
		f = rankFinding(PhaseOverrun, n, a, fmt.Sprintf("overran phase %q (%s of a budget of %s)",
			p.Phase.Name, duration(p.Phase.ElapsedMs), duration(p.Phase.BudgetMs)))
	case n.queued != nil || a != nil && a.standing == queued || slices.ContainsFunc(n.waits, wait.heldInLaunch):
		f = deviceStallFinding(n)
		f.unsure = n.replay() != nil && len(n.waits) == 0
	case a == nil:
		return aloneFinding(n)
	case n.replay() != nil:
		f = rankFinding(DeviceStall, n, a, fmt.Sprintf("never reached %s: the GPU is stuck in graph %q, replay %d",
			a.place(), n.replay().Graph, n.replay().Number))
		f.unsure = true
	case p.OpenCaptures > 0 || a.seat.Captured && a.meeting.work.Graph == "":
		f = rankFinding(Capturing, n, a, "recorded work into a CUDA graph instead of running "+a.place())
	case len(p.HostCalls) > 0:
		f = rankFinding(Absent, n, a, fmt.Sprintf("never issued %s: the host is blocked in %q", a.place(), p.HostCalls[0].Name))
		f.unsure = true
	default:
		f = rankFinding(Absent, n, a, "never issued "+a.place())
	}
	f.unsure = f.unsure || p.partial
	return f
}

const mayWaitUnseen = "may be waiting in work that its files do not show"

// doubt returns a finding where the rank's view is too poor to blame it on.
func (n *node) doubt() *finding {
	a := n.wanted
	if a == nil {
		return nil
	}
	unknown := func(reason string) *finding {
		return &finding{kind: Unknown, meeting: a.meeting, subject: n,
			summary:  fmt.Sprintf("%s has not reached %s, but %s", n.name(), a.place(), reason),
			suspects: []blame{{n, a.seat, a.meeting, "has not reached " + a.place()}}}
	}
	if n.process.hiddenWaits {
		return unknown(mayWaitUnseen)
	}
	for _, s := range n.seats {
		if s.Unwatched != "" && !s.Left {
			return unknown(fmt.Sprintf("may be waiting in %s, which is not fully watched (%s)", s.group.title(), s.Unwatched))
		}
	}
	waitBegan := a.meeting.seat.node.process.TakenAt - a.meeting.work.AgeMs
	if n.process.liveness == Alive && n.process.State == snapshot.Running && n.process.TakenAt+momentMs < waitBegan {
		return unknown("its last report is from before the stall")
	}
	return nil
}

func deviceStallFinding(n *node) *finding {
	if i := slices.IndexFunc(n.waits, wait.heldInLaunch); i >= 0 {
		w := n.waits[i]
		return rankFinding(DeviceStall, n, &absence{w.seat, launching, w.meeting},
			"never got "+w.meeting.place()+" onto the GPU: the launch blocks, although every peer's went through")
	}
	a := n.wanted
	if a == nil {
		work := &n.queued.Pending[0]
		op := snapshot.Op{}
		if len(work.Ops) > 0 {
			op = work.Ops[0]
		}
		a = &absence{n.queued, queued, n.queued.newMeeting(work, op)}
	}
	verb := "issued %s, but the GPU is stuck in earlier work"
	if a.standing == notIssued {
		verb = "never issued %s, and the GPU is stuck in earlier work"
	}
	return rankFinding(DeviceStall, n, a, fmt.Sprintf(verb, a.place()))
}

func (n *node) replay() *snapshot.Replay {
	p := n.process
	for i, replay := range p.Replays {
		if replay.Device == n.device || len(p.nodes) == 1 {
			return &p.Replays[i]
		}
	}
	return nil
}

// aloneFinding is for a stall outside any operation that other ranks are known to be in.
func aloneFinding(n *node) *finding {
	n.stalled = true
	p := n.process
	f := &finding{kind: Unknown, subject: n, replay: n.replay()}
	switch {
	case len(p.HostCalls) > 0:
		f.hostCall = p.HostCalls[0].Name
		f.summary = fmt.Sprintf("%s is blocked on the host in %q", n.name(), f.hostCall)
	case f.replay != nil:
		f.summary = fmt.Sprintf("%s is stuck in graph %q, replay %d, outside any watched operation", n.name(), f.replay.Graph, f.replay.Number)
		f.advice = advice[DeviceStall]
	case p.Stall != nil:
		f.summary = n.name() + " is stalled: " + p.Stall.Message
	default:
		f.summary = n.name() + " has unfinished work"
	}
	return f
}

func busyFinding(n *node, w *wait, how string) *finding {
	f := &finding{kind: Unknown, subject: n, summary: fmt.Sprintf("%s %s %s", n.name(), how, w.meeting.place())}
	if a := n.wanted; a != nil {
		f.meeting = a.meeting
		f.summary = fmt.Sprintf("%s has not reached %s, and %s %s", n.name(), a.place(), how, w.meeting.place())
	}
	return f
}

func ncclErrorFinding(n *node, fault *snapshot.Fault) *finding {
	return &finding{kind: Unknown, subject: n, advice: adviceNCCLError,
		summary: fmt.Sprintf("%s got an NCCL error (%s), and no peer is known to have failed", n.name(), fault.Message)}
}

func unseenFinding(m *meeting) *finding {
	f, g := &finding{kind: Unknown, meeting: m, unseen: true, advice: adviceUnseen}, m.seat.group
	if m.op.Kind.IsTransfer() && m.op.Peer < 0 {
		f.unseen, f.advice = false, ""
		f.summary = fmt.Sprintf("%s waits in %s, whose peer is not known", m.seat.node.name(), m.place())
	} else if at := slices.IndexFunc(g.seats, func(s *seat) bool { return s.Unwatched != "" }); at >= 0 && g.unseen == 0 {
		f.summary = fmt.Sprintf("whether %s reached %s is not known: %s", nameRanks(m.unseenRanks, m.unseen), m.place(), g.seats[at].Unwatched)
	} else {
		f.summary = fmt.Sprintf("nothing is known of %s, needed for %s", nameRanks(m.unseenRanks, m.unseen), m.place())
	}
	return f
}

func mismatchFinding(m *meeting, found *mismatch) *finding {
	f := &finding{kind: Mismatch, meeting: m, mismatch: found}
	var odd []*node
	for _, s := range found.oddSides() {
		for _, member := range s.seats {
			odd = append(odd, member.node)
			f.blamed = append(f.blamed, blame{member.node, member, member.newMeeting(m.work, s.op), "issued " + s.operation})
		}
	}
	if m.op.Kind.IsTransfer() {
		send, recv := found.sides[0], found.sides[1]
		f.summary = fmt.Sprintf("%s sends %s, and %s expects %s, in transfer #%d between them in %s", send.seats[0].node.name(), amount(send.op),
			recv.seats[0].node.name(), amount(recv.op), found.seq(), m.seat.group.title())
		return f
	}
	who := "ranks disagree"
	switch {
	case len(odd) == 1:
		who = nameAll(odd) + " disagrees with its peers"
	case len(odd) > 1:
		who = nameAll(odd) + " disagree"
	}
	f.summary = fmt.Sprintf("%s on the %s of collective #%d in %s", who, found.about, found.seq(), m.seat.group.title())
	return f
}

func vagueFinding(m *meeting) *finding {
	f := &finding{kind: Unknown, meeting: m}
	if m.work.Graph == "" {
		f.summary = fmt.Sprintf("ranks wait in %s, and how far each has come cannot be told", m.place())
		f.advice = adviceExact
		return f
	}
	format := "%s are all inside graph %q, replay %d, in %s, and cannot be told apart"
	if len(m.inside) == 1 {
		format = "%s is inside graph %q, replay %d, in %s, and how far it has come cannot be told"
	}
	f.summary = fmt.Sprintf(format, nameAll(m.waiters()), m.work.Graph, m.work.Replay, m.seat.group.title())
	f.advice = adviceExact
	return f
}

// fullMeetingFinding is for an operation that lacks nobody and yet does not finish.
func fullMeetingFinding(m *meeting) *finding {
	f := &finding{kind: Transport, meeting: m}
	switch {
	case m.seat.node.process.partial:
		f.kind, f.advice = Unknown, advicePartial
		f.summary = fmt.Sprintf("%s reached %s, and whether any other rank is missing from it is not known", nameAll(m.waiters()), m.place())
	case m.vague:
		return vagueFinding(m)
	case slices.ContainsFunc(m.inside, func(s *seat) bool { return !s.node.hasSettledWaitIn(s) }):
		f.kind = Unknown
		f.summary = "every rank has now reached " + m.place() + ", some only just"
	case m.seat.Size == 1:
		return rankFinding(DeviceStall, m.seat.node, &absence{m.seat, running, m}, "never finished "+m.place()+", which needs no other rank")
	case m.launchers > 0:
		f.summary = "every rank called " + m.place() + ", and they do not get connected"
	case m.finished > 0:
		f.summary = fmt.Sprintf("every rank reached %s, and it finished on all but %s", m.place(), nameAll(m.waiters()))
	default:
		f.summary = "every rank reached " + m.place() + ", and none finishes"
	}
	return f
}

func (n *node) hasSettledWaitIn(s *seat) bool {
	return slices.ContainsFunc(n.waits, func(w wait) bool { return w.seat == s && w.settled })
}
