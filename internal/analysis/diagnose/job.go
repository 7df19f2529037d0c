package diagnose

import (
	"cmp"
	"math"
	"slices"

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
	processes []*process
	workers   []*worker
	groups    map[string]*group
	// byRank holds nil for a rank that several workers claim.
	byRank map[int]*worker
	// patienceMs is the age from which a wait is taken seriously before it is overdue.
	patienceMs int64

	// unfinished counts the ranks that have not come to the end of their program.
	unfinished int
	// inPhase is the rank with the most budget left in a phase, or nil.
	inPhase *worker

	// silent are the ranks that are waited for and do not report, and that are not blamed for it.
	silent []*worker
	// lastOnHost is the time of each host's last snapshot, in a job that is over.
	lastOnHost map[string]int64

	causes []*cause
	search search
}

type process struct {
	*snapshot.Snapshot
	liveness             Liveness
	hiddenWaits, partial bool
	// late says that it has no snapshot of its own: see addLatecomers.
	late    bool
	workers []*worker
}

// worker is one rank: a process's work on one GPU.
type worker struct {
	vertex
	process      *process
	rank, device int
	members      []*member

	waits []wait
	// queued is a member whose next work the GPU has not reached.
	queued *member
	// replay and waitsForGPU say what holds its GPU outside any operation.
	replay      *snapshot.Replay
	waitsForGPU bool
	// failure is set when the rank has stopped for a reason of its own.
	failure Kind
	// wanted is the most telling of the places where others wait for this rank.
	wanted *absence
	// stalled says that the rank waits, and that the wait matters.
	stalled bool
	// blamedBy is the gravest cause that names the rank.
	blamedBy *cause
}

// member is a worker's part in a group.
type member struct {
	*snapshot.Group
	worker *worker
	group  *group
	// assumed says that the rank belongs to the group but has not reported it.
	assumed   bool
	transfers *transferIndex
}

type group struct {
	*snapshot.Group // as its first member reports it
	members         []*member
	byRank          map[int]*member
	unwatched       bool
	// unseen counts the members of which nothing is known; unseenRanks are those with known ranks.
	unseen      int
	unseenRanks []int

	collectives collectiveIndex
	failures    *operation
	meetings    map[string]*operation
	// disagreement is about the groups that were made of it, once they are compared.
	disagreement *cause
	compared     bool
}

func newJob(inputs []Input) *job {
	j := &job{groups: map[string]*group{}, byRank: map[int]*worker{}}
	for _, input := range inputs {
		if input.Snapshot != nil && !tookNoPart(input.Snapshot) {
			j.processes = append(j.processes, &process{Snapshot: input.Snapshot, liveness: input.Liveness, hiddenWaits: input.HiddenWaits, partial: input.Partial})
		}
	}
	slices.SortFunc(j.processes, func(a, b *process) int {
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
	j.patienceMs = j.patience()
	return j
}

// tookNoPart recognises a watchdog that was shut down before it had a group, as around an early phase.
func tookNoPart(s *snapshot.Snapshot) bool {
	return s.State == snapshot.Exited && s.ExitCode == nil && len(s.Groups) == 0
}

func (j *job) addProcess(p *process) {
	// Groups that know their global rank go first, so that the others can join them.
	for _, known := range []bool{true, false} {
		for i := range p.Groups {
			g := &p.Groups[i]
			if (g.GlobalRank >= 0) == known && !g.OnHost && isSound(g) {
				j.member(p.workerFor(g), g)
			}
		}
	}
	if len(p.workers) == 0 {
		p.workers = []*worker{{process: p, rank: snapshot.Unknown, device: snapshot.Unknown}}
	}
	if len(p.workers) == 1 && p.workers[0].rank < 0 {
		p.workers[0].rank = p.Process.Rank
	}
	for i := range p.Groups {
		if g := &p.Groups[i]; g.OnHost && isSound(g) {
			if j.member(p.workers[0], g); len(p.workers) == 1 && p.workers[0].rank < 0 {
				p.workers[0].rank = max(g.GlobalRank, snapshot.Unknown)
			}
		}
	}
	for _, n := range p.workers {
		n.worker = n
		j.workers = append(j.workers, n)
		if left := p.budgetLeftMs(); left > 0 && (j.inPhase == nil || left > j.inPhase.process.budgetLeftMs()) {
			j.inPhase = n
		}
		if _, taken := j.byRank[n.rank]; taken {
			j.byRank[n.rank] = nil
		} else if n.rank >= 0 {
			j.byRank[n.rank] = n
		}
	}
}

func isSound(g *snapshot.Group) bool { return g.Rank >= 0 && g.Rank < g.Size && g.Size <= maxGroupSize }

func (p *process) workerFor(g *snapshot.Group) *worker {
	for _, n := range p.workers {
		sameDevice := g.Device == n.device || g.Device < 0 || n.device < 0
		if sameDevice && (g.GlobalRank == n.rank || g.GlobalRank < 0) {
			n.device = max(n.device, g.Device)
			return n
		}
	}
	n := &worker{process: p, rank: max(g.GlobalRank, snapshot.Unknown), device: max(g.Device, snapshot.Unknown)}
	p.workers = append(p.workers, n)
	return n
}

func (j *job) member(n *worker, reported *snapshot.Group) {
	g := j.groups[reported.ID]
	if g == nil {
		g = &group{Group: reported, byRank: map[int]*member{}, meetings: map[string]*operation{}}
		j.groups[reported.ID] = g
	}
	s := &member{Group: reported, worker: n, group: g}
	if rival := g.byRank[s.Rank]; s.Size == g.Size && (rival == nil || s.replaces(rival)) {
		g.byRank[s.Rank] = s
		n.members = append(n.members, s)
	}
}

// replaces picks between two claims to a rank, as after a group was registered again.
func (s *member) replaces(rival *member) bool {
	if s.Left != rival.Left {
		return rival.Left
	}
	return s.worker.process.Process.StartedAt >= rival.worker.process.Process.StartedAt
}

func (s *member) replaced() bool { return s.group.byRank[s.Rank] != s }

// fillMembers lists the group's members in order, with those of ranks that have not joined yet.
func (j *job) fillMembers(g *group) {
	// A framework may number its ranks otherwise than the launcher does.
	numbered := true
	for _, s := range g.byRank {
		numbered = numbered && (!g.OnHost || s.worker.rank < 0 || s.worker.rank == s.GlobalRank)
	}
	rank := 0
	for _, run := range g.Members {
		for i := 0; numbered && i < run.Count && rank < g.Size; i, rank = i+1, rank+1 {
			if g.byRank[rank] != nil {
				continue
			}
			global := run.First + i*run.Step
			if n := j.byRank[global]; n != nil {
				blank := &snapshot.Group{ID: g.ID, Name: g.Name, Size: g.Size, Rank: rank}
				g.byRank[rank] = &member{Group: blank, worker: n, group: g, assumed: true}
			} else {
				g.unseenRanks = append(g.unseenRanks, global)
			}
		}
	}
	for _, s := range g.byRank {
		g.members = append(g.members, s)
		g.unwatched = g.unwatched || s.Unwatched != "" || s.Ceded
	}
	slices.SortFunc(g.members, func(a, b *member) int { return cmp.Compare(a.Rank, b.Rank) })
	g.unseen = g.Size - len(g.members)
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
