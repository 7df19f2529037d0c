package jobgen

import (
	"math/rand/v2"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Job is a program for each rank, and how far each has come.
type Job struct {
	Layout Layout
	Faults []Fault

	random     *rand.Rand
	ranks      []*rank
	operations map[operationKey]*operation
	// numbers are the global ranks that records and dumps show, and members those of each group.
	numbers []int
	members map[*Group]snapshot.Ranks
}

type rank struct {
	number      int
	memberships memberships
	steps       []*step
	// issued counts the steps that the host has launched; settled, the finished ones in front.
	issued, settled int

	fault  FaultKind
	struck *step
	// hostLimit is the first step never issued, and deviceLimit the first never started.
	hostLimit, deviceLimit int

	*watcher
}

type operationKey struct {
	channel channel
	seq     uint64
}

// operation is a collective or a transfer, shared by the ranks that take part.
type operation struct {
	members []int
	arrived []int
	first   snapshot.Op
	// differs says that its members disagree, and jammed that it never finishes for another reason.
	differs, jammed bool
	// spared is a bit for each member that finishes it all the same.
	spared uint64
}

// Random returns a job with one to three faults, run until nothing moves.
func Random(seed uint64) *Job {
	random := rand.New(rand.NewPCG(seed, 0))
	layout := randomLayout(random)
	return New(layout, seed, randomFaults(random, layout.Size())...).Run()
}

// Varied is Random with the shapes that only collwatch's own snapshots show.
func Varied(seed uint64) *Job {
	random := rand.New(rand.NewPCG(seed, 0))
	layout := randomLayout(random).varied(random)
	return New(layout, seed, variedFaults(random, layout)...).Run()
}

// VariedLayout is that of Varied(seed).
func VariedLayout(seed uint64) Layout {
	random := rand.New(rand.NewPCG(seed, 0))
	return randomLayout(random).varied(random)
}

// New returns a job that has not begun.
func New(layout Layout, seed uint64, faults ...Fault) *Job {
	j := &Job{Layout: layout, Faults: faults, random: rand.New(rand.NewPCG(seed, 1)), operations: map[operationKey]*operation{}, members: map[*Group]snapshot.Ranks{}}
	for i, s := range layout.placeRanks() {
		steps := layout.program(s)
		j.ranks = append(j.ranks, &rank{number: i, memberships: s, steps: steps, hostLimit: len(steps), deviceLimit: len(steps), watcher: newWatcher(i, s, layout)})
		j.numbers = append(j.numbers, i)
	}
	for _, f := range faults {
		j.ranks[f.Rank].plant(f, j.random)
	}
	for _, r := range j.ranks {
		number(r.steps)
	}
	return j
}

// Run goes on until no rank can move.
func (j *Job) Run() *Job {
	for j.Step() {
	}
	return j
}

// Step lets every rank move once, and reports whether any did.
func (j *Job) Step() bool {
	moved := false
	for _, r := range j.ranks {
		for r.mayIssue() {
			r.capture(r.steps[r.issued].iteration)
			r.issue(r.issued, r.steps[r.issued])
			r.issued++
			moved = true
		}
		for i := r.settled; i < r.issued; i++ {
			moved = j.advance(r, i) || moved
		}
		for r.settled < r.issued && r.steps[r.settled].finished {
			r.settled++
		}
		// Many steps finish between two polls, on each rank at other moments.
		if j.random.IntN(8) == 0 {
			r.poll(pollEvery)
			if r.fault == Kill || r.fault == Stop {
				r.lastRecord = r.snapshot()
			}
		}
	}
	return moved
}

func (r *rank) mayIssue() bool { return r.issued < r.hostLimit && !r.waitsForGPU() }

func (r *rank) waitsForGPU() bool {
	if r.issued == 0 {
		return false
	}
	last := r.steps[r.issued-1]
	return last.syncs && !last.finished || last.drains && r.settled < r.issued
}

func (j *Job) advance(r *rank, index int) bool {
	s := r.steps[index]
	switch {
	case s.finished:
		return false
	case s.started:
		s.finished = !slices.ContainsFunc(s.ops, func(op snapshot.Op) bool { return !j.done(s, op) })
		return s.finished
	case index == r.deviceLimit || index > r.deviceLimit && r.fault == KernelFault || r.behind(index, streamOrder):
		return false
	}
	if s.reached = true; r.behind(index, communicatorOrder) {
		return false
	}
	s.started = true
	for _, op := range s.ops {
		o := j.operation(s, op)
		o.arrived = append(o.arrived, r.number)
		o.differs = o.differs || !agree(o.first, op)
		o.jammed = o.jammed || r.fault == BrokenLink && s == r.struck
	}
	return true
}

// behind reports whether an unfinished step comes before the one at index, in the given order.
func (r *rank) behind(index int, before func(earlier, s *step) bool) bool {
	return slices.ContainsFunc(r.steps[r.settled:index], func(earlier *step) bool { return !earlier.finished && before(earlier, r.steps[index]) })
}

// streamOrder is what the program sets up with streams and events.
func streamOrder(earlier, s *step) bool {
	return !earlier.async || earlier.stream == s.stream || earlier == s.joins
}

func communicatorOrder(earlier, s *step) bool { return earlier.membership == s.membership }

func (j *Job) done(s *step, op snapshot.Op) bool {
	o := j.operation(s, op)
	buffered := op.Kind == snapshot.Send && j.Layout.BufferedSends
	if len(o.arrived) < len(o.members) {
		return buffered && !o.jammed
	}
	// What is stuck in a link may have reached some members. The first to arrive never finishes.
	spared := j.Layout.Lenient && o.spared>>(s.membership.rank%64)&1 != 0
	return !o.jammed && (!o.differs || buffered || spared) || spared && s.membership.group.Members[s.membership.rank] != o.arrived[0]
}

func (j *Job) operation(s *step, op snapshot.Op) *operation {
	c := s.channel(op)
	c.receiving = false
	key := operationKey{c, op.Seq}
	o := j.operations[key]
	if o == nil {
		o = &operation{members: c.group.Members, first: op, spared: j.random.Uint64() | j.random.Uint64()}
		if op.Kind.IsTransfer() {
			o.members = []int{c.group.Members[c.from], c.group.Members[c.to]}
		}
		j.operations[key] = o
	}
	return o
}

func agree(a, b snapshot.Op) bool {
	if a.Kind == snapshot.AllToAll {
		a.Count = b.Count
	}
	return a == b || a.Kind.IsTransfer() && a.Count == b.Count
}
