package membership

import (
	"cmp"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// roster is the members by group, while they are sorted into runs.
type roster struct {
	// processes, and at first the holdings of each lineage, are in order of age.
	processes []*process
	lineages  []lineage
}

type process struct {
	*Member
	// parent leads to the one process that stands for all that are connected.
	parent             *process
	dropped, contested bool
	// peersBegan is when the first process began that shares a lineage with it and counts, or 0.
	peersBegan int64
}

// lineage is all generations of a group. One that is made again under its old name is a new generation.
type lineage []holding

// holding is one process's rank in one generation.
type holding struct {
	*process
	group      *snapshot.Group
	generation int
}

func newRoster(members []*Member) *roster {
	type key struct {
		name string
		size int
	}
	r, index := &roster{}, map[key]int{}
	for _, m := range members {
		r.processes = append(r.processes, &process{Member: m})
	}
	slices.SortFunc(r.processes, func(a, b *process) int {
		return cmp.Or(cmp.Compare(a.Process.StartedAt, b.Process.StartedAt), cmp.Compare(a.Process.ID, b.Process.ID))
	})
	for _, p := range r.processes {
		for i := range p.Groups {
			if g := &p.Groups[i]; g.Size > 1 {
				name, generation := snapshot.SplitGroupID(g.ID)
				at, known := index[key{name, g.Size}]
				if !known {
					at, index[key{name, g.Size}], r.lineages = len(r.lineages), len(r.lineages), append(r.lineages, nil)
				}
				r.lineages[at] = append(r.lineages[at], holding{p, g, generation})
			}
		}
	}
	return r
}

// generations yields the holdings of each, by rank and origin, without those of dropped processes.
func (r *roster) generations(yield func([]holding) bool) {
	for i, l := range r.lineages {
		l = slices.DeleteFunc(l, func(h holding) bool { return h.dropped })
		slices.SortFunc(l, func(a, b holding) int {
			if d := cmp.Or(a.generation-b.generation, a.group.Rank-b.group.Rank); d != 0 {
				return d
			}
			return cmp.Compare(a.Origin, b.Origin)
		})
		for r.lineages[i] = l; len(l) > 0; {
			n := slices.IndexFunc(l, func(h holding) bool { return h.generation != l[0].generation })
			if n < 0 {
				n = len(l)
			}
			if !yield(l[:n]) {
				return
			}
			l = l[n:]
		}
	}
}

func (p *process) root() *process {
	for ; p.parent != nil; p = p.parent {
		p.parent = cmp.Or(p.parent.parent, p.parent)
	}
	return p
}

func connect(holdings []holding) {
	for _, h := range holdings {
		if a, b := h.root(), holdings[0].root(); a != b {
			a.parent = b
		}
	}
}

// runs returns the sets of connected processes, in the order of the first of each.
func (r *roster) runs() (runs []Run) {
	index := map[*process]int{}
	for _, p := range r.processes {
		if p.dropped {
			continue
		}
		at, known := index[p.root()]
		if !known {
			at, index[p.root()], runs = len(runs), len(runs), append(runs, Run{})
		}
		runs[at] = Run{append(runs[at].Members, p.Member), runs[at].Contested || p.contested}
	}
	return runs
}
