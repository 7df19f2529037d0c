package diagnose

import (
	"cmp"
	"math"
	"slices"
	"sync"

	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// maxGroupSize keeps a damaged snapshot from costing unbounded time.
	maxGroupSize = 1 << 20
	// momentMs is how long healthy work may plausibly stand still between two looks.
	momentMs = 1000
)

// job is the snapshots, joined up.
type job struct {
	processes []*Process
	Ranks     []*Rank
	groups    map[string]*Group
	// byRank holds nil for a number that several ranks claim.
	byRank map[int]*Rank
	// patienceMs is the age from which a wait is taken seriously before it is overdue.
	patienceMs int64
	// unfinished counts the ranks that have not come to the end of their program.
	unfinished int
	network    *Network
	// stepsSampled says that of each worker in a step it is known whether it is in the driver.
	stepsSampled bool
}

// Process is an Input, and the ranks that it holds.
type Process struct {
	*snapshot.Snapshot
	Liveness                     Liveness
	Origin                       Origin
	HiddenWaits, Partial, Frozen bool
	Ranks                        []*Rank
	// late says that it has no snapshot of its own: see addLatecomers.
	late bool
}

// Rank is a process's work on one GPU.
type Rank struct {
	Process *Process
	// Number is the global rank. It and Device may be snapshot.Unknown.
	Number, Device int
	Members        []*Member

	// Waits are the operations that it has begun and not finished.
	Waits []Wait
	// Background is one in which only a side thread waits, or nil. That is not among Waits.
	Background *Member
	// Stuck says what holds its GPU, if no operation does.
	Stuck Stuck
	// Failure is set when it has stopped before anything kept it waiting.
	Failure Kind
	// Wanted is the most telling of the places where others wait for it, or nil.
	Wanted *Absence
	// differsIn is a peer's unfinished transfer whose other half it has issued with another size. That may hold it too.
	differsIn *Operation

	// Stalled says that it waits, and that the wait matters.
	Stalled bool
	// Named is the gravest finding of which it is a culprit.
	Named *Finding

	vertex
}

// Member is a rank's part in a group.
type Member struct {
	*snapshot.Group
	Owner *Rank
	In    *Group
	// assumed says that the rank belongs to the group but has not reported it.
	assumed   bool
	transfers *transferIndex
}

// Group is a communicator, as its first member reports it, and those members that are known.
type Group struct {
	*snapshot.Group
	Present []*Member
	// Unseen counts the members of which nothing is known; UnseenRanks are those with known ranks.
	Unseen      int
	UnseenRanks []int

	byRank      map[int]*Member
	unwatched   bool
	collectives collectiveIndex
	meetings    map[string]*Operation
	// subgroups is the first difference in the groups that were made of it.
	subgroups func() *Finding
}

// At returns the member with a rank in the group, or nil.
func (g *Group) At(rank int) *Member { return g.byRank[rank] }

// WhyUnwatched is empty unless some member's counts may be too low.
func (g *Group) WhyUnwatched() string {
	if at := slices.IndexFunc(g.Present, func(s *Member) bool { return s.Unwatched != "" }); at >= 0 {
		return g.Present[at].Unwatched
	}
	return ""
}

// Inspected is never nil.
func (p *Process) Inspected() *snapshot.Inspection {
	if p.Inspection == nil {
		return &snapshot.Inspection{}
	}
	return p.Inspection
}

// BudgetLeftMs is positive inside a phase that has not overrun.
func (p *Process) BudgetLeftMs() int64 {
	if p.Phase == nil {
		return 0
	}
	return p.Phase.BudgetMs - p.Phase.ElapsedMs
}

// GPU is what the inspection says of the rank's, or nil.
func (r *Rank) GPU() *snapshot.GPU {
	if r.Process.Inspection == nil {
		return nil
	}
	gpus := r.Process.Inspection.GPUs
	if at := slices.IndexFunc(gpus, func(gpu snapshot.GPU) bool { return gpu.Device == r.Device }); at >= 0 {
		return &gpus[at]
	}
	return nil
}

func (r *Rank) hasBrokenGPU() bool { return r.GPU() != nil && r.GPU().Broken }

func newJob(inputs []Input) *job {
	j := &job{groups: map[string]*Group{}, byRank: map[int]*Rank{}}
	for _, input := range inputs {
		if input.Snapshot != nil && !tookNoPart(input.Snapshot) {
			j.processes = append(j.processes, &Process{
				Snapshot: input.Snapshot, Liveness: input.Liveness, Origin: input.Origin,
				HiddenWaits: input.HiddenWaits, Partial: input.Partial, Frozen: input.Frozen,
			})
		}
	}
	slices.SortFunc(j.processes, func(a, b *Process) int {
		return cmp.Or(cmp.Compare(a.Process.Rank, b.Process.Rank), cmp.Compare(a.Process.ID, b.Process.ID))
	})
	for _, p := range j.processes {
		j.addProcess(p)
	}
	j.addLatecomers()
	for _, g := range j.groups {
		g.inferMembers()
		j.fillMembers(g)
	}
	j.patienceMs, j.stepsSampled = j.patience(), !slices.ContainsFunc(j.processes, (*Process).hasUnsampledStep)
	return j
}

// tookNoPart recognises a watchdog that was shut down before it had a group, as around an early phase.
func tookNoPart(s *snapshot.Snapshot) bool {
	return s.State == snapshot.Exited && s.ExitCode == nil && len(s.Groups) == 0
}

func (j *job) addProcess(p *Process) {
	// Groups that know their global rank go first, so that the others can join them.
	for _, known := range []bool{true, false} {
		for i := range p.Groups {
			g := &p.Groups[i]
			if (g.GlobalRank >= 0) == known && !g.OnHost && isSound(g) {
				j.member(p.rankFor(g), g)
			}
		}
	}
	if len(p.Ranks) == 0 {
		p.Ranks = []*Rank{{Process: p, Number: snapshot.Unknown, Device: snapshot.Unknown}}
	}
	if len(p.Ranks) == 1 && p.Ranks[0].Number < 0 {
		p.Ranks[0].Number = p.Process.Rank
	}
	for i := range p.Groups {
		if g := &p.Groups[i]; g.OnHost && isSound(g) {
			if j.member(p.Ranks[0], g); len(p.Ranks) == 1 && p.Ranks[0].Number < 0 {
				p.Ranks[0].Number = max(g.GlobalRank, snapshot.Unknown)
			}
		}
	}
	for _, r := range p.Ranks {
		r.rank = r
		j.Ranks = append(j.Ranks, r)
		if _, taken := j.byRank[r.Number]; taken {
			j.byRank[r.Number] = nil
		} else if r.Number >= 0 {
			j.byRank[r.Number] = r
		}
	}
}

func isSound(g *snapshot.Group) bool { return g.Rank >= 0 && g.Rank < g.Size && g.Size <= maxGroupSize }

func (p *Process) rankFor(g *snapshot.Group) *Rank {
	for _, r := range p.Ranks {
		sameDevice := g.Device == r.Device || g.Device < 0 || r.Device < 0
		if sameDevice && (g.GlobalRank == r.Number || g.GlobalRank < 0) {
			r.Device = max(r.Device, g.Device)
			return r
		}
	}
	r := &Rank{Process: p, Number: max(g.GlobalRank, snapshot.Unknown), Device: max(g.Device, snapshot.Unknown)}
	p.Ranks = append(p.Ranks, r)
	return r
}

func (j *job) member(r *Rank, reported *snapshot.Group) {
	g := j.groups[reported.ID]
	if g == nil {
		g = &Group{Group: reported, byRank: map[int]*Member{}, meetings: map[string]*Operation{}}
		g.subgroups = sync.OnceValue(g.compareMeetings)
		j.groups[reported.ID] = g
	}
	s := &Member{Group: reported, Owner: r, In: g}
	if rival := g.byRank[s.Rank]; s.Size == g.Size && (rival == nil || s.replaces(rival)) {
		g.byRank[s.Rank] = s
		r.Members = append(r.Members, s)
	}
}

// replaces picks between two claims to a rank, as after a group was registered again.
func (s *Member) replaces(rival *Member) bool {
	if s.Left != rival.Left {
		return rival.Left
	}
	return s.Owner.Process.Process.StartedAt >= rival.Owner.Process.Process.StartedAt
}

func (s *Member) replaced() bool { return s.In.byRank[s.Rank] != s }

// fillMembers lists the group's members in order, with those of ranks that have not joined yet.
func (j *job) fillMembers(g *Group) {
	// A framework may number its ranks otherwise than the launcher does.
	numbered := true
	for _, s := range g.byRank {
		numbered = numbered && (!g.OnHost || s.Owner.Number < 0 || s.Owner.Number == s.GlobalRank)
	}
	rank := 0
	for _, run := range g.Members {
		for i := 0; numbered && i < run.Count && rank < g.Size; i, rank = i+1, rank+1 {
			if g.byRank[rank] != nil {
				continue
			}
			global := run.First + i*run.Step
			if r := j.byRank[global]; r != nil {
				blank := &snapshot.Group{ID: g.ID, Name: g.Name, Size: g.Size, Rank: rank}
				g.byRank[rank] = &Member{Group: blank, Owner: r, In: g, assumed: true}
			} else {
				g.UnseenRanks = append(g.UnseenRanks, global)
			}
		}
	}
	for _, s := range g.byRank {
		g.Present = append(g.Present, s)
		g.unwatched = g.unwatched || s.Unwatched != "" || s.Ceded
	}
	slices.SortFunc(g.Present, func(a, b *Member) int { return cmp.Compare(a.Rank, b.Rank) })
	g.Unseen = g.Size - len(g.Present)
}

// patience is half the youngest stall: ranks pass warn at different moments, and one that
// has waited that long is not just between two steps.
func (j *job) patience() int64 {
	youngest := int64(math.MaxInt64)
	for _, p := range j.processes {
		if p.Stall != nil {
			youngest = min(youngest, p.Stall.AgeMs)
		}
	}
	if youngest == math.MaxInt64 {
		return momentMs
	}
	return youngest / 2
}
