package diagnose

import (
	"cmp"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// loop is a set of ranks that wait for each other. They disagree on the order of their calls.
type loop struct {
	ranks      []*Rank
	operations []*Operation
	// absences has each rank's, from the loop's operations.
	absences map[*Rank][]*Absence
	// odd are the ranks that are outnumbered.
	odd []*Rank
	// throughReplays says that it closes only if a transfer between two replays is one that has yet to be made.
	throughReplays bool
}

func newLoop(component []*vertex) *loop {
	l := &loop{absences: map[*Rank][]*Absence{}}
	for _, v := range component {
		if v.rank != nil {
			l.ranks = append(l.ranks, v.rank)
		} else if v.operation != nil {
			l.operations = append(l.operations, v.operation)
		}
	}
	slices.SortStableFunc(l.ranks, func(a, b *Rank) int { return cmp.Compare(a.Number, b.Number) })
	for _, m := range l.operations {
		for _, a := range m.Absences {
			l.absences[a.Member.Owner] = append(l.absences[a.Member.Owner], a)
		}
	}
	return l
}

// end is the loop, unless it runs through something that is no wait for a rank.
func (l *loop) end() *Finding {
	isReplayed := func(m *Operation) bool { return !m.open() && m.vague && m.Op.Kind.IsTransfer() }
	if rest := slices.DeleteFunc(slices.Clone(l.operations), isReplayed); len(rest) > 0 && len(rest) < len(l.operations) {
		l.operations, l.throughReplays = rest, true
	}
	if at := slices.IndexFunc(l.operations, func(m *Operation) bool { return !m.open() }); at >= 0 {
		return &Finding{Operation: l.operations[at]}
	}
	for _, r := range l.ranks {
		if f := r.differingSubgroups(); f != nil {
			return new(*f)
		}
	}
	if f := l.batchAgainstCollective(); f != nil {
		return f
	}
	l.odd = l.outnumbered()
	return &Finding{Operation: l.operations[0], Cycle: l.operations, Difference: l.sides(), loop: l}
}

// LastWait is the latest that the rank has begun of those that lack somebody. The earlier ones have not held it up.
func (r *Rank) LastWait() (last Wait) {
	for _, w := range r.Waits {
		if w.holds() && w.Operation.open() && (last.Work == nil || w.Work.Order-1 > last.Work.Order-1) { // a wait on the host has Order 0
			last = w
		}
	}
	return last
}

// lastWaits are the certain edges, less those of work that a rank has left running and gone past.
func (v *vertex) lastWaits() (edges []*vertex) {
	if v.rank == nil {
		return v.certain
	}
	last := v.rank.LastWait()
	for _, w := range v.rank.Waits {
		if w.Work == last.Work && w.Operation.open() && len(v.certain) > 0 && v.rank.Stuck.Where == Nowhere {
			edges = append(edges, &w.Operation.vertex)
		}
	}
	return edges
}

// outnumbered returns the smaller side. Two ranks are opponents if each waits for the other, and
// only opponents are counted: whoever else waits beside one has no part in the disagreement.
func (l *loop) outnumbered() (odd []*Rank) {
	if len(l.ranks) == 1 {
		return l.ranks
	}
	last := make(map[*Rank][]*vertex, len(l.ranks))
	for _, r := range l.ranks {
		last[r] = r.lastWaits()
	}
	eachOpponent := func(r *Rank, visit func(*Rank)) {
		lacksIt := func(v *vertex) bool {
			return slices.ContainsFunc(l.absences[r], func(a *Absence) bool { return a.Operation == v.operation })
		}
		var previous *Rank
		for _, v := range last[r] {
			for _, a := range v.operation.Absences {
				// A batch has a send and a receive for each peer.
				if other := a.Member.Owner; other != previous && !other.mayOnlyListen() && slices.ContainsFunc(last[other], lacksIt) {
					visit(other)
					previous = other
				}
			}
		}
	}
	opponents := map[*Rank]int{}
	for _, r := range l.ranks {
		eachOpponent(r, func(*Rank) { opponents[r]++ })
	}
	for _, r := range l.ranks {
		outnumbered := opponents[r] > 1
		if outnumbered {
			eachOpponent(r, func(other *Rank) { outnumbered = outnumbered && opponents[other]+other.unseenBeside() < opponents[r] })
		}
		if outnumbered {
			odd = append(odd, r)
		}
	}
	return odd
}

// mayOnlyListen reports whether the rank's last wait could be a side thread's, beside a main thread that hangs.
// That is so of a receive, and of a group's first call, which no later work has yet shown to be in the background.
func (r *Rank) mayOnlyListen() bool {
	w := r.LastWait()
	return w.Work != nil && w.isOnHost() && !w.Operation.Meeting && (w.Operation.Op.Kind == snapshot.Recv || w.Operation.Op.Seq == 1)
}

// unseenBeside counts the ranks that may be further opponents of this one.
func (r *Rank) unseenBeside() int { return r.LastWait().Operation.Unseen }

// sides sorts the ranks by the call that they wait in.
func (l *loop) sides() *Difference {
	type call struct {
		group *Group
		kind  snapshot.OpKind
	}
	d, sideOf := &Difference{}, map[call]int{}
	for _, r := range l.ranks {
		w := r.LastWait()
		if w.Work == nil {
			continue
		}
		key := call{w.Member.In, w.Operation.Op.Kind}
		if _, known := sideOf[key]; !known {
			sideOf[key], d.Sides = len(d.Sides), append(d.Sides, Version{Op: w.Operation.Op, Batch: len(w.Work.Ops) > 2 && key.kind.IsTransfer()})
		}
		d.Sides[sideOf[key]].Members = append(d.Sides[sideOf[key]].Members, w.Member)
	}
	return d.sorted()
}

// unissued returns an operation of the loop that the rank has not issued, or nil.
func (l *loop) unissued(r *Rank) *Absence {
	if at := slices.IndexFunc(l.absences[r], func(a *Absence) bool { return !a.Issued() }); at >= 0 {
		return l.absences[r][at]
	}
	return nil
}

// couldGoOn reports whether the rank could still break the loop: it has not issued what others
// need, and its host is not known to be blocked by them.
func (l *loop) couldGoOn(r *Rank) bool {
	// A rank that has got past a meeting which the others are in has skipped it.
	a := l.unissued(r)
	return a != nil && !r.inLaunch() && !slices.ContainsFunc(r.Waits, func(w Wait) bool {
		return w.isOnHost() && w.holds() && (w.Operation.Meeting || !a.Operation.Meeting)
	})
}

// hasSkipped reports whether the odd ranks have left out a call, and not merely made it late: no other could go on.
func (l *loop) hasSkipped() bool {
	return len(l.odd) == 1 && len(l.ranks) > 1 && !slices.ContainsFunc(l.ranks, func(r *Rank) bool { return l.couldGoOn(r) != (r == l.odd[0]) })
}

// mayBeNoDeadlock reports whether some wait of the loop may hold nobody up. Work in a replay may be done or not begun, and
// programs post receives early and go on, so a rank that waits only in those may be stuck for a reason of its own.
func (l *loop) mayBeNoDeadlock() bool {
	anyCouldGoOn := slices.ContainsFunc(l.ranks, l.couldGoOn)
	return l.throughReplays || slices.ContainsFunc(l.operations, func(m *Operation) bool {
		return m.vague && (m.Work.OpsOmitted > 0 || len(l.odd) == 0) || m.Op.Kind.IsTransfer() && m.Work.State == snapshot.Reached && (anyCouldGoOn || len(m.Work.Ops) > 1)
	}) || len(l.ranks) > 1 && len(l.odd) == 0 && slices.ContainsFunc(l.ranks, l.mayBeIdle)
}

func (l *loop) mayBeIdle(r *Rank) bool {
	return l.couldGoOn(r) && !slices.ContainsFunc(r.Waits, func(w Wait) bool { return w.Operation.open() && w.Operation.Op.Kind != snapshot.Recv })
}

func (r *Rank) inLaunch() bool {
	return slices.ContainsFunc(r.Members, func(s *Member) bool {
		return slices.ContainsFunc(s.Pending, func(w snapshot.Work) bool { return w.State == snapshot.Launching })
	})
}

func (l *loop) oneWaitEach() bool {
	return !slices.ContainsFunc(l.ranks, func(r *Rank) bool {
		return slices.ContainsFunc(r.Waits, func(w Wait) bool { return w.Member != r.Waits[0].Member && !w.Operation.over })
	})
}

// batchAgainstCollective recognises a mismatch in which one side is an all_to_all, gather or
// scatter that is visible only as its sends and receives.
func (l *loop) batchAgainstCollective() *Finding {
	var collective *Operation
	var batchers []*Member
	seen := map[*Member]bool{}
	for _, m := range l.operations {
		switch {
		case m.Member.In != l.operations[0].Member.In:
			return nil
		case !m.Op.Kind.IsTransfer() && collective == nil:
			collective = m
		case !m.Op.Kind.IsTransfer() || len(m.Work.Ops)+m.Work.OpsOmitted < m.Member.Size:
			return nil
		case !seen[m.Member]:
			seen[m.Member], batchers = true, append(batchers, m.Member)
		}
	}
	if collective == nil || len(batchers) == 0 {
		return nil
	}
	d := &Difference{About: "operation", Sides: []Version{{Op: collective.Op, Members: collective.Inside}, {Op: collective.Op, Members: batchers, Batch: true}}}
	return &Finding{Operation: collective, Difference: d.sorted()}
}
