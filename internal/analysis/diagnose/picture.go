package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/straggler"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Picture is the detail behind a verdict, for drawing.
type Picture struct {
	// Ranks are ordered by global rank.
	Ranks  []RankView
	Groups []GroupView
	// Timed are for a chart, and Stragglers those that were named while the job ran.
	Timed      []straggler.Rank
	Stragglers []snapshot.Straggler
}

// Role is a rank's part in the verdict.
type Role string

// The roles.
const (
	AtFault   Role = "culprit"
	Suspected Role = "suspect"
	Waits     Role = "waiting"
	Bystander Role = "other"
)

// RankView is one rank and what it waits for.
type RankView struct {
	Name string
	Rank int
	Host string
	Role Role
	// Kind is set for the ranks at which waits end, whether or not they are blamed.
	Kind Kind
	// Distance counts the waits between this rank and such a rank; -1 if none leads there.
	Distance int
	// Wait is the one that leads there soonest, or nil. Ranks in one collective share it.
	Wait *WaitView
}

// WaitView is an operation that does not finish.
type WaitView struct {
	Group     string
	Operation string
	OpKind    snapshot.OpKind
	// Lacks indexes Picture.Ranks.
	Lacks []int
}

// GroupView is where each member of a group stands.
type GroupView struct {
	Name      string
	Members   RankSet
	Unseen    int
	Positions []Position
	// Role is the gravest among the members that are in, or missing from, a stalled operation.
	Role Role
}

// Position is the members that stand at one place, with one role.
type Position struct {
	Place string
	Role  Role
	Ranks RankSet
}

// Explain is Diagnose with the detail.
func Explain(inputs []Input) (Verdict, Picture) {
	j := analyse(inputs)
	verdict := j.verdict()
	if len(j.causes) == 0 {
		if key, finished := j.findDisagreement(); key != "" && verdict.Kind == Healthy {
			verdict = finished
		} else if key != "" {
			verdict.Evidence = append(verdict.Evidence, finished.Summary)
		}
	}
	return verdict, Picture{j.rankViews(), j.groupViews(), j.timed(), j.stragglers()}
}

func (n *worker) role() Role {
	switch {
	case n.blamedBy != nil:
		return AtFault
	case n.stalled:
		return Waits
	}
	return Bystander
}

func (j *job) rankViews() []RankView {
	workers := slices.Clone(j.workers)
	slices.SortStableFunc(workers, func(a, b *worker) int { return cmp.Compare(a.rank, b.rank) })
	views, index := make([]RankView, len(workers)), make(map[*worker]int, len(workers))
	for i, n := range workers {
		views[i], index[n] = RankView{Name: n.name(), Rank: n.rank, Host: n.process.Process.Host, Role: n.role(), Distance: -1}, i
	}
	waits := map[*operation]*WaitView{}
	viewOf := func(m *operation) *WaitView {
		if waits[m] == nil {
			waits[m] = &WaitView{Group: m.member.Name, Operation: m.describeFor(m.member), OpKind: m.op.Kind}
			for _, n := range m.missing() {
				waits[m].Lacks = append(waits[m].Lacks, index[n])
			}
		}
		return waits[m]
	}

	var queue []*worker
	for _, f := range j.causes {
		if len(f.blamed) == 0 && len(j.causes[0].blamed) > 0 {
			continue
		}
		for _, n := range f.ends() {
			if view := &views[index[n]]; view.Distance < 0 {
				view.Kind, view.Distance, queue = f.kind, 0, append(queue, n)
				if len(n.out) > 0 {
					view.Wait = viewOf(n.out[0].operation)
				}
			}
		}
	}
	lackedBy := j.lackedBy()
	for seen := map[*operation]bool{}; len(queue) > 0; queue = queue[1:] {
		for _, m := range lackedBy[queue[0]] {
			if seen[m] {
				continue
			}
			seen[m] = true
			for _, s := range m.inside {
				if view := &views[index[s.worker]]; view.Distance < 0 && s.worker.stalled {
					view.Distance, view.Wait, queue = views[index[queue[0]]].Distance+1, viewOf(m), append(queue, s.worker)
				}
			}
		}
	}
	return views
}

// ends are the ranks that a cause is about.
func (f *cause) ends() []*worker {
	var workers []*worker
	for _, b := range f.blamed {
		workers = append(workers, b.worker)
	}
	switch {
	case f.subject != nil:
		return append(workers, f.subject)
	case f.operation != nil && (len(workers) == 0 || f.kind == Mismatch):
		return append(workers, f.operation.waiters()...)
	}
	return workers
}

// lackedBy lists the operations that wait for each rank, the most telling first.
func (j *job) lackedBy() map[*worker][]*operation {
	lackedBy := map[*worker][]*operation{}
	for _, n := range j.workers {
		if n.wanted != nil {
			lackedBy[n] = []*operation{n.wanted.operation}
		}
	}
	for m := range j.operations {
		for _, n := range m.missing() {
			lackedBy[n] = append(lackedBy[n], m)
		}
	}
	return lackedBy
}

func (j *job) groupViews() []GroupView {
	roles := map[*group]Role{}
	for m := range j.operations {
		if m.visited() || m.proven {
			roles[m.member.group] = Waits
		}
	}
	for _, f := range j.causes {
		if f.operation != nil && (len(f.blamed) > 0 || len(j.causes[0].blamed) == 0) {
			roles[f.operation.member.group] = AtFault
		}
	}
	var views []GroupView
	seen := map[*group]bool{}
	for _, n := range j.workers {
		for _, s := range n.members {
			if g := s.group; !seen[g] {
				seen[g] = true
				views = append(views, GroupView{g.Name, setOf(workersOf(g.members)), g.unseen, g.positions(), cmp.Or(roles[g], Bystander)})
			}
		}
	}
	return views
}

func (g *group) positions() []Position {
	var order []Position
	members := map[Position][]*worker{}
	for _, s := range g.members {
		at := Position{Place: s.position(), Role: s.worker.role()}
		if members[at] == nil {
			order = append(order, at)
		}
		members[at] = append(members[at], s.worker)
	}
	for i, at := range order {
		order[i].Ranks = setOf(members[at])
	}
	slices.SortStableFunc(order, func(a, b Position) int { return cmp.Compare(a.Role, b.Role) })
	return order
}

// position leaves out a transfer's peer, so that ranks at the same step share a line.
func (s *member) position() string {
	if len(s.Pending) > 0 && len(s.Pending[0].Ops) > 0 {
		op := s.Pending[0].Ops[0]
		op.Peer = snapshot.Unknown
		return fmt.Sprintf("%s %s", s.Pending[0].State, s.describe(op))
	}
	transfers := s.FinishedTransfers()
	switch {
	case s.Finished == 0 && transfers == 0:
		return "nothing pending"
	case s.Finished == 0:
		return "finished " + plural(int(transfers), "transfer")
	}
	return fmt.Sprintf("finished #%d", s.Finished)
}
