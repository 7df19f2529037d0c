package report

import (
	"cmp"
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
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

// RankView is one rank and what it waits for.
type RankView struct {
	Name string
	Rank int
	Host string
	Role diagnose.Role
	// Kind is set for the ranks at which waits end, whether or not they are blamed.
	Kind diagnose.Kind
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
	Members   diagnose.RankSet
	Unseen    int
	Positions []Position
	// Role is the gravest among the members that are in, or missing from, a stalled operation.
	Role diagnose.Role
}

// Position is the members that stand at one place, with one role.
type Position struct {
	Place string
	Role  diagnose.Role
	Ranks diagnose.RankSet
}

// Draw lays out the facts of a diagnosis.
func Draw(d *diagnose.Diagnosis) Picture {
	// Findings that name nobody are most often the side effects of those that do.
	origins := those(d.Findings, func(f *diagnose.Finding) bool {
		return !d.NoStall && (len(f.Culprits) > 0 || len(d.Culprits) == 0 && f.Standing != diagnose.Explained)
	})
	stragglers := []snapshot.Straggler{}
	for _, r := range d.Ranks {
		if r == r.Process.Ranks[0] {
			stragglers = append(stragglers, r.Process.Stragglers...)
		}
	}
	straggler.Sort(stragglers)
	return Picture{rankViews(d, origins), groupViews(d.Ranks, origins), d.Timed(), stragglers}
}

func roleOf(r *diagnose.Rank) diagnose.Role {
	switch {
	case r.Named != nil:
		return diagnose.AtFault
	case r.Stalled:
		return diagnose.Waits
	}
	return diagnose.Bystander
}

func rankViews(d *diagnose.Diagnosis, origins []*diagnose.Finding) []RankView {
	ranks := slices.Clone(d.Ranks)
	slices.SortStableFunc(ranks, func(a, b *diagnose.Rank) int { return cmp.Compare(a.Number, b.Number) })
	views, index := make([]RankView, len(ranks)), make(map[*diagnose.Rank]int, len(ranks))
	for i, r := range ranks {
		views[i], index[r] = RankView{Name: name(r), Rank: r.Number, Host: r.Process.Process.Host, Role: roleOf(r), Distance: -1}, i
	}
	waits := map[*diagnose.Operation]*WaitView{}
	viewOf := func(m *diagnose.Operation) *WaitView {
		if waits[m] == nil {
			waits[m] = &WaitView{Group: m.Member.Name, Operation: describe(m.Member, m.Op), OpKind: m.Op.Kind}
			for _, r := range absentees(m) {
				waits[m].Lacks = append(waits[m].Lacks, index[r])
			}
		}
		return waits[m]
	}

	var queue []*diagnose.Rank
	for _, f := range origins {
		for _, r := range subjects(f) {
			if view := &views[index[r]]; view.Distance < 0 {
				view.Kind, view.Distance, queue = f.Kind, 0, append(queue, r)
				if r.Stalled && len(r.Waits) > 0 {
					view.Wait = viewOf(cmp.Or(r.LastWait(), r.Waits[0]).Operation)
				}
			}
		}
		if f.Kind == diagnose.Mismatch && f.Difference != nil {
			drawSides(f, views, index)
		}
	}
	lackedBy := lackedBy(ranks)
	for seen := map[*diagnose.Operation]bool{}; len(queue) > 0; queue = queue[1:] {
		for _, m := range lackedBy[queue[0]] {
			if seen[m] {
				continue
			}
			seen[m] = true
			for _, s := range m.Inside {
				if view := &views[index[s.Owner]]; view.Distance < 0 && s.Owner.Stalled {
					view.Distance, view.Wait, queue = views[index[queue[0]]].Distance+1, viewOf(m), append(queue, s.Owner)
				}
			}
		}
	}
	return views
}

// drawSides has the ranks that wait in a mismatch point to the sides that are named, other than their own.
func drawSides(f *diagnose.Finding, views []RankView, index map[*diagnose.Rank]int) {
	for i := range f.Difference.Sides {
		side := &f.Difference.Sides[i]
		wait := &WaitView{Group: side.Members[0].Name, Operation: describeVersion(*side), OpKind: side.Op.Kind}
		if f.Difference.From != 0 {
			wait.Operation = differingCall(f)
		}
		for _, b := range slices.Concat(f.Culprits, f.Suspects) {
			if b.Version != side {
				wait.Lacks = append(wait.Lacks, index[b.Rank])
			}
		}
		for _, s := range side.Members {
			if view := &views[index[s.Owner]]; view.Distance == 0 {
				view.Wait = wait
			}
		}
	}
}

// subjects are the ranks that a finding is about.
func subjects(f *diagnose.Finding) []*diagnose.Rank {
	switch ranks := blamed(f.Culprits); {
	case f.Rank != nil && f.Difference == nil:
		return []*diagnose.Rank{f.Rank}
	case len(ranks) == 0 || f.Kind == diagnose.Mismatch:
		return slices.Concat(ranks, blamed(f.Suspects), diagnose.Owners(f.Operation.Inside))
	default:
		return ranks
	}
}

// lackedBy lists the operations that wait for each rank, the most telling first.
func lackedBy(ranks []*diagnose.Rank) map[*diagnose.Rank][]*diagnose.Operation {
	lists := map[*diagnose.Rank][]*diagnose.Operation{}
	for _, r := range ranks {
		if r.Wanted != nil {
			lists[r] = []*diagnose.Operation{r.Wanted.Operation}
		}
	}
	for _, r := range ranks {
		for _, w := range r.Waits {
			if m := w.Operation; m.Work == w.Work {
				for _, a := range m.Absences {
					lists[a.Member.Owner] = append(lists[a.Member.Owner], m)
				}
			}
		}
	}
	return lists
}

func groupViews(ranks []*diagnose.Rank, origins []*diagnose.Finding) (views []GroupView) {
	roles := map[*diagnose.Group]diagnose.Role{}
	for _, r := range ranks {
		for _, w := range r.Waits {
			if r.Stalled {
				roles[w.Member.In] = diagnose.Waits
			}
		}
	}
	for _, f := range origins {
		if m := f.Place(); m != nil {
			roles[m.Member.In] = diagnose.AtFault
		}
	}
	type identity struct {
		name    string
		members diagnose.RankSet
	}
	listedAt := map[identity]int{}
	viewOf := func(g *diagnose.Group) GroupView {
		return GroupView{g.Name, setOf(diagnose.Owners(g.Present)), g.Unseen, positions(g), cmp.Or(roles[g], diagnose.Bystander)}
	}
	list := func(view GroupView) {
		listedAt[identity{view.Name, view.Members}], views = len(views), append(views, view)
	}
	var stalledMeetings []*diagnose.Group
	for _, g := range groupsOf(ranks) {
		if !hasOnlyMeetings(g) {
			list(viewOf(g))
		} else if roles[g] != "" {
			stalledMeetings = append(stalledMeetings, g)
		}
	}
	// The PyTorch adapter has a group of its own for a process group's meetings, under the same name.
	for _, g := range stalledMeetings {
		view := viewOf(g)
		if at, listed := listedAt[identity{view.Name, view.Members}]; !listed {
			list(view)
		} else if views[at].Role == diagnose.Bystander {
			views[at] = view
		}
	}
	return views
}

func groupsOf(ranks []*diagnose.Rank) (groups []*diagnose.Group) {
	seen := map[*diagnose.Group]bool{}
	for _, r := range ranks {
		for _, s := range r.Members {
			if !seen[s.In] {
				seen[s.In], groups = true, append(groups, s.In)
			}
		}
	}
	return groups
}

func hasOnlyMeetings(g *diagnose.Group) bool {
	return g.OnHost && !slices.ContainsFunc(g.Present, func(s *diagnose.Member) bool { return s.Issued > 0 || len(s.Links) > 0 })
}

func positions(g *diagnose.Group) (order []Position) {
	members := map[Position][]*diagnose.Rank{}
	for _, s := range g.Present {
		at := Position{Place: position(s), Role: roleOf(s.Owner)}
		if members[at] == nil {
			order = append(order, at)
		}
		members[at] = append(members[at], s.Owner)
	}
	for i, at := range order {
		order[i].Ranks = setOf(members[at])
	}
	slices.SortStableFunc(order, func(a, b Position) int { return cmp.Compare(a.Role, b.Role) })
	return order
}
