package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Picture is the detail behind a verdict, for drawing.
type Picture struct {
	// Ranks are ordered by global rank.
	Ranks  []RankView
	Groups []GroupView
}

// Role is a rank's part in the verdict.
type Role string

// The roles.
const (
	AtFault   Role = "culprit"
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
	return verdict, Picture{j.rankViews(), j.groupViews()}
}

func (n *node) role() Role {
	switch {
	case n.blamedBy != nil:
		return AtFault
	case n.stalled:
		return Waits
	}
	return Bystander
}

func (j *job) rankViews() []RankView {
	nodes := slices.Clone(j.nodes)
	slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(a.rank, b.rank) })
	views, index := make([]RankView, len(nodes)), make(map[*node]int, len(nodes))
	for i, n := range nodes {
		views[i], index[n] = RankView{Name: n.name(), Rank: n.rank, Host: n.process.Process.Host, Role: n.role(), Distance: -1}, i
	}
	waits := map[*meeting]*WaitView{}
	viewOf := func(m *meeting) *WaitView {
		if waits[m] == nil {
			waits[m] = &WaitView{Group: m.seat.Name, Operation: m.operationFor(m.seat), OpKind: m.op.Kind}
			for _, n := range m.missing() {
				waits[m].Lacks = append(waits[m].Lacks, index[n])
			}
		}
		return waits[m]
	}

	var queue []*node
	for _, f := range j.findings {
		if len(f.blamed) == 0 && len(j.findings[0].blamed) > 0 {
			continue
		}
		for _, n := range f.ends() {
			if view := &views[index[n]]; view.Distance < 0 {
				view.Kind, view.Distance, queue = f.kind, 0, append(queue, n)
				if len(n.out) > 0 {
					view.Wait = viewOf(n.out[0].meeting)
				}
			}
		}
	}
	lackedBy := j.lackedBy()
	for seen := map[*meeting]bool{}; len(queue) > 0; queue = queue[1:] {
		for _, m := range lackedBy[queue[0]] {
			if seen[m] {
				continue
			}
			seen[m] = true
			for _, s := range m.inside {
				if view := &views[index[s.node]]; view.Distance < 0 && s.node.stalled {
					view.Distance, view.Wait, queue = views[index[queue[0]]].Distance+1, viewOf(m), append(queue, s.node)
				}
			}
		}
	}
	return views
}

// ends are the ranks that a finding is about.
func (f *finding) ends() []*node {
	var nodes []*node
	for _, b := range f.blamed {
		nodes = append(nodes, b.node)
	}
	switch {
	case f.subject != nil:
		return append(nodes, f.subject)
	case f.meeting != nil && (len(nodes) == 0 || f.kind == Mismatch):
		return append(nodes, f.meeting.waiters()...)
	}
	return nodes
}

// lackedBy lists the meetings that wait for each rank, the most telling first.
func (j *job) lackedBy() map[*node][]*meeting {
	lackedBy := map[*node][]*meeting{}
	for _, n := range j.nodes {
		if n.wanted != nil {
			lackedBy[n] = []*meeting{n.wanted.meeting}
		}
	}
	for m := range j.meetings {
		for _, n := range m.missing() {
			lackedBy[n] = append(lackedBy[n], m)
		}
	}
	return lackedBy
}

func (j *job) groupViews() []GroupView {
	roles := map[*group]Role{}
	for m := range j.meetings {
		if m.visited() || m.proven {
			roles[m.seat.group] = Waits
		}
	}
	for _, f := range j.findings {
		if f.meeting != nil && (len(f.blamed) > 0 || len(j.findings[0].blamed) == 0) {
			roles[f.meeting.seat.group] = AtFault
		}
	}
	var views []GroupView
	seen := map[*group]bool{}
	for _, n := range j.nodes {
		for _, s := range n.seats {
			if g := s.group; !seen[g] {
				seen[g] = true
				views = append(views, GroupView{g.Name, setOf(nodesOf(g.seats)), g.unseen, g.positions(), cmp.Or(roles[g], Bystander)})
			}
		}
	}
	return views
}

func (g *group) positions() []Position {
	var order []Position
	members := map[Position][]*node{}
	for _, s := range g.seats {
		at := Position{Place: s.position(), Role: s.node.role()}
		if members[at] == nil {
			order = append(order, at)
		}
		members[at] = append(members[at], s.node)
	}
	for i, at := range order {
		order[i].Ranks = setOf(members[at])
	}
	slices.SortStableFunc(order, func(a, b Position) int { return cmp.Compare(a.Role, b.Role) })
	return order
}

// position leaves out a transfer's peer, so that ranks at the same step share a line.
func (s *seat) position() string {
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
