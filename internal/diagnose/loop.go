package diagnose

import (
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// loop is a set of ranks that wait for each other and for nobody else.
type loop struct {
	nodes    []*node
	meetings []*meeting
}

func (j *job) judgeLoop(component []*vertex) *finding {
	var l loop
	for _, v := range component {
		if v.node != nil {
			l.nodes = append(l.nodes, v.node)
		} else {
			l.meetings = append(l.meetings, v.meeting)
		}
	}
	for _, m := range l.meetings {
		if !m.open() {
			return fullMeetingFinding(m)
		}
	}
	// What a rank lacks to close the loop may be queued behind an operation that is stuck in a link.
	for _, n := range l.nodes {
		for _, w := range n.waits {
			if m := w.meeting; w.settled && !m.open() && !m.over && m.finished > 0 && len(w.work.Ops) == 1 {
				return fullMeetingFinding(m)
			}
		}
	}
	for _, m := range l.meetings {
		if m.vague {
			return vagueFinding(m)
		}
	}
	if m, found := l.batchAgainstCollective(); found != nil {
		return mismatchFinding(m, found)
	}
	if a := l.heldByItsOwnGPU(); a != nil {
		a.seat.node.wanted = a
		return deviceStallFinding(a.seat.node)
	}

	// A rank that has not even issued what the others need could still break the loop: what
	// it waits for may be in the background, and its host merely slow.
	free := l.freeHosts()
	switch {
	case slices.ContainsFunc(l.meetings, func(m *meeting) bool { return m.perhapsDone() && (len(free) > 0 || len(m.work.Ops) > 1) }):
		return l.undecidedFinding(free)
	case len(free) == 0:
		f := l.cycleFinding()
		f.proven = l.isProven()
		return f
	case len(free) == 1 && len(l.nodes) > 1 && free[0].meeting.isOneAgainstOne():
		f := eitherFinding(free[0].meeting)
		f.evidence = l.steps()
		return f
	case len(free) == 1 && len(l.nodes) > 1:
		return l.skippedFinding(free[0])
	case l.oneWaitEach() && (len(l.nodes) == 1 || !slices.ContainsFunc(free, (*absence).mayBeIdle)):
		return l.cycleFinding()
	}
	return l.undecidedFinding(free)
}

// heldByItsOwnGPU finds work that was issued before all that its rank waits in, and so is not
// queued behind any of that.
func (l loop) heldByItsOwnGPU() *absence {
	for _, m := range l.meetings {
		for _, a := range m.absences {
			if a.standing != queued || len(a.seat.Pending) == 0 {
				continue
			}
			first := &a.seat.Pending[0]
			if first.Order != 0 && !slices.ContainsFunc(a.seat.node.waits, func(w wait) bool { return w.work.Order <= first.Order }) {
				return a
			}
		}
	}
	return nil
}

// perhapsDone reports whether the meeting is a transfer that its rank may have got past.
func (m *meeting) perhapsDone() bool {
	return m.op.Kind.IsTransfer() && m.work.State == snapshot.Reached
}

// freeHosts returns an absence for each rank whose host is not known to be blocked.
func (l loop) freeHosts() []*absence {
	var free []*absence
	seen := map[*node]bool{}
	for _, m := range l.meetings {
		for _, a := range m.absences {
			if n := a.seat.node; a.standing == notIssued && !seen[n] && !n.inLaunch() {
				seen[n] = true
				free = append(free, a)
			}
		}
	}
	return free
}

func (n *node) inLaunch() bool {
	return slices.ContainsFunc(n.seats, func(s *seat) bool {
		return slices.ContainsFunc(s.Pending, func(w snapshot.Work) bool { return w.State == snapshot.Launching })
	})
}

func (l loop) oneWaitEach() bool {
	return !slices.ContainsFunc(l.nodes, func(n *node) bool {
		return slices.ContainsFunc(n.waits, func(w wait) bool { return w.seat != n.waits[0].seat && !w.meeting.over })
	})
}

// mayBeIdle reports whether the rank waits only in receives. Programs post those early and
// go on, so they do not show that its host is held.
func (a *absence) mayBeIdle() bool {
	return !slices.ContainsFunc(a.seat.node.waits, func(w wait) bool { return w.meeting.open() && w.meeting.op.Kind != snapshot.Recv })
}

// batchAgainstCollective recognises a mismatch in which one side is an all_to_all, gather or
// scatter that is visible only as its sends and receives.
func (l loop) batchAgainstCollective() (*meeting, *mismatch) {
	var collective *meeting
	var batchers []*seat
	seen := map[*seat]bool{}
	for _, m := range l.meetings {
		switch {
		case m.seat.group != l.meetings[0].seat.group:
			return nil, nil
		case !m.op.Kind.IsTransfer() && collective == nil:
			collective = m
		case !m.op.Kind.IsTransfer() || len(m.work.Ops)+m.work.OpsOmitted < m.seat.Size:
			return nil, nil
		case !seen[m.seat]:
			seen[m.seat] = true
			batchers = append(batchers, m.seat)
		}
	}
	if collective == nil || len(batchers) == 0 {
		return nil, nil
	}
	found := &mismatch{about: "operation", sides: []side{
		{collective.op, describeFully(collective.op), collective.inside},
		{collective.op, "sends and receives with every rank, as in all_to_all", batchers},
	}}
	return collective, found.sortSides()
}

func (l loop) cycleFinding() *finding {
	f := &finding{kind: Cycle, meeting: l.meetings[0], evidence: l.steps()}
	for _, n := range l.nodes {
		m := n.out[0].meeting
		f.blamed = append(f.blamed, blame{n, n.seatIn(m.seat.group), m, "waits in " + m.place()})
	}
	f.summary = nameAll(l.nodes) + " wait for each other"
	if len(l.nodes) == 1 {
		f.summary = nameAll(l.nodes) + " waits for itself"
	}
	return f
}

func (l loop) skippedFinding(a *absence) *finding {
	n := a.seat.node
	why := fmt.Sprintf("never issued %s, and waits in %s, which its peers have yet to reach", a.place(), n.out[0].meeting.place())
	f := rankFinding(Absent, n, a, why)
	f.evidence = l.steps()
	// If one rank has issued both calls, it may as well have issued them in the wrong order.
	if own := n.out[0].meeting; len(own.absences) == 1 && slices.Contains(a.meeting.waiters(), own.absences[0].seat.node) {
		other := own.absences[0]
		f.summary = fmt.Sprintf("either %s skipped %s, or %s issued it too early, before %s", n.name(), a.place(), other.seat.node.name(), other.place())
		f.suspects = append(f.blamed, blame{other.seat.node, other.seat, own, "may have issued two calls in the wrong order"})
		f.kind, f.blamed, f.advice = Unknown, nil, advice[Cycle]
	}
	return f
}

func (l loop) undecidedFinding(free []*absence) *finding {
	var hosts []*node
	var suspects []blame
	for _, a := range free {
		hosts = append(hosts, a.seat.node)
		suspects = append(suspects, blame{a.seat.node, a.seat, a.meeting, "has not issued " + a.place()})
	}
	suspect := "one of " + nameAll(hosts)
	if len(hosts) == 1 {
		suspect = nameAll(hosts)
	} else if len(hosts) == 0 || len(hosts) == len(l.nodes) {
		suspect = "one of them"
	}
	return &finding{
		kind: Unknown, suspects: suspects, meeting: l.meetings[0], evidence: l.steps(), advice: adviceUndecided,
		summary: fmt.Sprintf("%s seem to wait for each other: either a deadlock, or %s is stuck for a reason of its own",
			nameAll(l.nodes), suspect),
	}
}

// steps spells out the first few waits of the loop.
func (l loop) steps() []string {
	var lines []string
	for _, m := range l.meetings[:min(len(l.meetings), maxEvidence)] {
		lines = append(lines, m.describeWait())
	}
	return lines
}

func (n *node) seatIn(g *group) *seat {
	for _, s := range n.seats {
		if s.group == g {
			return s
		}
	}
	return nil
}
