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
}

type rank struct {
	number int
	seats  seats
	steps  []*step
	// issued counts the steps that the host has launched; settled, the finished ones in front.
	issued, settled int

	fault  FaultKind
	struck *step
	// hostLimit is the first step never issued, and deviceLimit the first never started.
	hostLimit, deviceLimit int
	// staleBy is how many finished steps the last snapshot of a killed process misses.
	staleBy int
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
	jammed  bool
}

// Random returns a job with one to three faults, run until nothing moves.
func Random(seed uint64) *Job {
	random := rand.New(rand.NewPCG(seed, 0))
	layout := randomLayout(random)
	return New(layout, seed, randomFaults(random, layout.Size())...).Run()
}

// New returns a job that has not begun.
func New(layout Layout, seed uint64, faults ...Fault) *Job {
	j := &Job{Layout: layout, Faults: faults, random: rand.New(rand.NewPCG(seed, 1)), operations: map[operationKey]*operation{}}
	for i, s := range layout.seatRanks() {
		steps := layout.program(s)
		j.ranks = append(j.ranks, &rank{number: i, seats: s, steps: steps, hostLimit: len(steps), deviceLimit: len(steps)})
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
			r.issued++
			moved = true
		}
		for i := r.settled; i < min(r.issued, r.deviceLimit); i++ {
			moved = j.advance(r, i) || moved
		}
		for r.settled < r.issued && r.steps[r.settled].finished {
			r.settled++
		}
	}
	return moved
}

func (r *rank) mayIssue() bool {
	if r.issued == r.hostLimit {
		return false
	}
	if r.issued == 0 {
		return true
	}
	last := r.steps[r.issued-1]
	return (!last.syncs || last.finished) && (!last.drains || r.settled == r.issued)
}

func (j *Job) advance(r *rank, index int) bool {
	s := r.steps[index]
	switch {
	case s.finished:
		return false
	case s.started:
		s.finished = !slices.ContainsFunc(s.ops, func(op snapshot.Op) bool { return !j.done(s, op) })
		return s.finished
	case r.blocked(index):
		return false
	}
	s.started = true
	for _, op := range s.ops {
		o := j.operation(s, op)
		o.arrived = append(o.arrived, r.number)
		o.jammed = o.jammed || !agree(o.first, op) || r.fault == BrokenLink && s == r.struck
	}
	return true
}

// blocked applies stream order: a step follows its own group's work and all that is not async.
func (r *rank) blocked(index int) bool {
	s := r.steps[index]
	return slices.ContainsFunc(r.steps[r.settled:index], func(earlier *step) bool {
		return !earlier.finished && (!earlier.async || earlier.seat == s.seat || earlier == s.joins)
	})
}

func (j *Job) done(s *step, op snapshot.Op) bool {
	o := j.operation(s, op)
	return !o.jammed && (len(o.arrived) == len(o.members) || op.Kind == snapshot.Send && j.Layout.BufferedSends)
}

func (j *Job) operation(s *step, op snapshot.Op) *operation {
	c := s.channel(op)
	c.receiving = false
	key := operationKey{c, op.Seq}
	o := j.operations[key]
	if o == nil {
		o = &operation{members: c.group.Members, first: op}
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
	return a.Kind.IsTransfer() || a == b
}
