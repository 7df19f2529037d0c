package diagnose

import (
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// loop is a set of ranks that wait for each other and for nobody else.
type loop struct {
	workers    []*worker
	operations []*operation
}

func (j *job) judgeLoop(component []*vertex) *cause {
	var l loop
	for _, v := range component {
		if v.worker != nil {
			l.workers = append(l.workers, v.worker)
		} else {
			l.operations = append(l.operations, v.operation)
		}
	}
	for _, m := range l.operations {
		if !m.open() {
			return fullOperationCause(m)
		}
	}
	// What a rank lacks to close the loop may be queued behind an operation that is stuck in a link.
	for _, n := range l.workers {
		for _, w := range n.waits {
			if m := w.operation; w.settled && !m.open() && !m.over && m.finished > 0 && len(w.work.Ops) == 1 {
				return fullOperationCause(m)
			}
		}
	}
	for _, m := range l.operations {
		if m.vague {
			return vagueCause(m)
		}
	}
	for _, n := range l.workers {
		if f := n.disagreement(); f != nil {
			return f
		}
	}
	if m, found := l.batchAgainstCollective(); found != nil {
		return mismatchCause(m, found)
	}
	if a := l.heldByItsOwnGPU(); a != nil {
		a.member.worker.wanted = a
		return deviceStallCause(a.member.worker)
	}

	// A rank that has not even issued what the others need could still break the loop: what
	// it waits for may be in the background, and its host merely slow.
	free := l.freeHosts()
	switch {
	case slices.ContainsFunc(l.operations, func(m *operation) bool { return m.perhapsDone() && (len(free) > 0 || len(m.work.Ops) > 1) }):
		return l.undecidedCause(free)
	case len(free) == 0:
		f := l.cycleCause()
		f.proven = l.isProven()
		return f
	case len(free) == 1 && len(l.workers) > 1 && free[0].operation.isOneAgainstOne():
		f := eitherCause(free[0].operation)
		f.evidence = l.steps()
		return f
	case len(free) == 1 && len(l.workers) > 1:
		return l.skippedCause(free[0])
	case l.oneWaitEach() && (len(l.workers) == 1 || !slices.ContainsFunc(free, (*absence).mayBeIdle)):
		return l.cycleCause()
	}
	return l.undecidedCause(free)
}

// heldByItsOwnGPU finds work that was issued before all that its rank waits in, and so is not
// queued behind any of that.
func (l loop) heldByItsOwnGPU() *absence {
	for _, m := range l.operations {
		for _, a := range m.absences {
			if a.progress != queued || len(a.member.Pending) == 0 {
				continue
			}
			first := &a.member.Pending[0]
			if first.Order != 0 && !slices.ContainsFunc(a.member.worker.waits, func(w wait) bool { return w.work.Order <= first.Order }) {
				return a
			}
		}
	}
	return nil
}

// perhapsDone reports whether the operation is a transfer that its rank may have got past.
func (m *operation) perhapsDone() bool {
	return m.op.Kind.IsTransfer() && m.work.State == snapshot.Reached
}

// freeHosts returns an absence for each rank whose host is not known to be blocked.
func (l loop) freeHosts() []*absence {
	var free []*absence
	seen := map[*worker]bool{}
	// A rank that has got past a meeting which the others are in has skipped it.
	hasMeeting := slices.ContainsFunc(l.operations, func(m *operation) bool { return m.meeting })
	holdsHost := func(w wait) bool { return w.isOnHost() && w.operation.meeting == hasMeeting }
	for _, m := range l.operations {
		for _, a := range m.absences {
			if n := a.member.worker; a.progress == notIssued && !seen[n] && !n.inLaunch() && !slices.ContainsFunc(n.waits, holdsHost) {
				seen[n] = true
				free = append(free, a)
			}
		}
	}
	return free
}

func (n *worker) inLaunch() bool {
	return slices.ContainsFunc(n.members, func(s *member) bool {
		return slices.ContainsFunc(s.Pending, func(w snapshot.Work) bool { return w.State == snapshot.Launching })
	})
}

func (l loop) oneWaitEach() bool {
	return !slices.ContainsFunc(l.workers, func(n *worker) bool {
		return slices.ContainsFunc(n.waits, func(w wait) bool { return w.member != n.waits[0].member && !w.operation.over })
	})
}

// mayBeIdle reports whether the rank waits only in receives. Programs post those early and
// go on, so they do not show that its host is held.
func (a *absence) mayBeIdle() bool {
	return !slices.ContainsFunc(a.member.worker.waits, func(w wait) bool { return w.operation.open() && w.operation.op.Kind != snapshot.Recv })
}

// batchAgainstCollective recognises a mismatch in which one side is an all_to_all, gather or
// scatter that is visible only as its sends and receives.
func (l loop) batchAgainstCollective() (*operation, *mismatch) {
	var collective *operation
	var batchers []*member
	seen := map[*member]bool{}
	for _, m := range l.operations {
		switch {
		case m.member.group != l.operations[0].member.group:
			return nil, nil
		case !m.op.Kind.IsTransfer() && collective == nil:
			collective = m
		case !m.op.Kind.IsTransfer() || len(m.work.Ops)+m.work.OpsOmitted < m.member.Size:
			return nil, nil
		case !seen[m.member]:
			seen[m.member] = true
			batchers = append(batchers, m.member)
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

func (l loop) cycleCause() *cause {
	f := &cause{kind: Cycle, operation: l.operations[0], evidence: l.steps()}
	for _, n := range l.workers {
		m := n.out[0].operation
		f.blamed = append(f.blamed, blame{n, n.memberIn(m.member.group), m, "waits in " + m.place()})
	}
	f.summary = nameAll(l.workers) + " wait for each other"
	if len(l.workers) == 1 {
		f.summary = nameAll(l.workers) + " waits for itself"
	}
	return f
}

func (l loop) skippedCause(a *absence) *cause {
	n := a.member.worker
	why := fmt.Sprintf("never issued %s, and waits in %s, which its peers have yet to reach", a.place(), n.out[0].operation.place())
	f := rankCause(Absent, n, a, why)
	f.evidence = l.steps()
	// If one rank has issued both calls, it may as well have issued them in the wrong order.
	if own := n.out[0].operation; len(own.absences) == 1 && slices.Contains(a.operation.waiters(), own.absences[0].member.worker) {
		other := own.absences[0]
		f.summary = fmt.Sprintf("either %s skipped %s, or %s issued it too early, before %s", n.name(), a.place(), other.member.worker.name(), other.place())
		f.suspects = append(f.blamed, blame{other.member.worker, other.member, own, "may have issued two calls in the wrong order"})
		f.kind, f.blamed, f.advice = Unknown, nil, advice[Cycle]
	}
	return f
}

func (l loop) undecidedCause(free []*absence) *cause {
	var hosts []*worker
	var suspects []blame
	for _, a := range free {
		hosts = append(hosts, a.member.worker)
		suspects = append(suspects, blame{a.member.worker, a.member, a.operation, "has not issued " + a.place()})
	}
	suspect := "one of " + nameAll(hosts)
	if len(hosts) == 1 {
		suspect = nameAll(hosts)
	} else if len(hosts) == 0 || len(hosts) == len(l.workers) {
		suspect = "one of them"
	}
	return &cause{
		kind: Unknown, suspects: suspects, operation: l.operations[0], evidence: l.steps(), advice: adviceUndecided,
		summary: fmt.Sprintf("%s seem to wait for each other: either a deadlock, or %s is stuck for a reason of its own",
			nameAll(l.workers), suspect),
	}
}

// steps spells out the first few waits of the loop.
func (l loop) steps() []string {
	var lines []string
	for _, m := range l.operations[:min(len(l.operations), maxEvidence)] {
		lines = append(lines, m.describeWait())
	}
	return lines
}

func (n *worker) memberIn(g *group) *member {
	for _, s := range n.members {
		if s.group == g {
			return s
		}
	}
	return nil
}
