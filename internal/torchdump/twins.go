package torchdump

import (
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// leastTwins is how many ranks must agree on how far a healthy host gets.
	leastTwins = 3
	// maxCohorts bounds the comparisons. Past it, the ranks do not run in step anyway.
	maxCohorts = 256
)

// step is equal for the launches that parallel ranks make at one point of their program.
type step struct {
	desc string
	kind snapshot.OpKind
	seq  uint64
	// rank and peer tell the stages of a pipeline apart, by their transfers.
	rank, peer int
}

func (l *launch) step(worldSize int) step {
	s := step{desc: l.use.desc, kind: l.ops[0].Kind, seq: l.seq}
	if l.isTransfer() {
		s.peer = l.ops[0].Peer - l.use.rank
		if len(l.use.group.roster.ranks) < worldSize {
			s.rank = l.use.rank
		}
	}
	return s
}

// cohort is the ranks that have the same steps unfinished.
type cohort struct {
	steps map[step]bool
	last  step
	dumps []*Dump
}

func cohortsOf(dumps []*Dump, worldSize int) []*cohort {
	var cohorts []*cohort
	byKey := map[string]*cohort{}
	for _, d := range dumps {
		if d.frozen || len(d.unfinished) == 0 {
			continue
		}
		steps := make([]step, len(d.unfinished))
		for i, l := range d.unfinished {
			steps[i] = l.step(worldSize)
		}
		key := fmt.Sprint(steps)
		if byKey[key] == nil {
			byKey[key] = &cohort{steps: map[step]bool{}, last: steps[len(steps)-1]}
			for _, s := range steps {
				byKey[key].steps[s] = true
			}
			cohorts = append(cohorts, byKey[key])
		}
		byKey[key].dumps = append(byKey[key].dumps, d)
	}
	return cohorts
}

// outran reports whether c has all of other's steps unfinished too, and has issued more.
func (c *cohort) outran(other *cohort) bool {
	for s := range other.steps {
		if !c.steps[s] {
			return false
		}
	}
	return !other.steps[c.last]
}

// findHalted marks the hosts that stopped early although they have work unfinished. A host
// runs ahead of its GPU until it synchronises. If its twins have the same work unfinished and
// all got to one later point, that work is not what holds it.
func (j *Job) findHalted(dumps []*Dump, worldSize int) {
	cohorts := cohortsOf(dumps, worldSize)
	if len(cohorts) > maxCohorts {
		return
	}
	var halted, loggers []int
	for _, c := range cohorts {
		twins := c.twinsAhead(cohorts)
		// The first and the last rank often synchronise alone, to log, and one on each host may.
		logs := slices.ContainsFunc(c.dumps, func(d *Dump) bool { return d.rank == 0 || d.rank == worldSize-1 })
		for _, d := range c.dumps {
			switch {
			case !d.holdsUpOneOf(twins, worldSize):
			case logs:
				loggers = append(loggers, d.rank)
			default:
				d.halted, halted = true, append(halted, d.rank)
			}
		}
	}
	if len(halted) > 0 {
		j.Notes = append(j.Notes, fmt.Sprintf("%s stopped issuing work before other ranks that have the same work unfinished", diagnose.NewRankSet(halted)))
	}
	if len(loggers) > 0 {
		j.Notes = append(j.Notes, fmt.Sprintf("%s stopped issuing work early, which may only be a wait for the GPU in order to log", diagnose.NewRankSet(loggers)))
	}
}

// twinsAhead returns the ranks that have left c behind, if nearly all of them stop at one point.
func (c *cohort) twinsAhead(cohorts []*cohort) map[*Dump]bool {
	reached, all := map[step][]*Dump{}, len(c.dumps)
	for _, other := range cohorts {
		if other.outran(c) {
			reached[other.last] = append(reached[other.last], other.dumps...)
			all += len(other.dumps)
		}
	}
	twins := map[*Dump]bool{}
	for _, dumps := range reached {
		if len(dumps) >= leastTwins*(all-len(dumps)) {
			for _, d := range dumps {
				twins[d] = true
			}
		}
	}
	return twins
}

// holdsUpOneOf reports whether a twin has issued a collective that d has not. The stages of a
// pipeline can look alike and all share the world, so that counts only where it is d's one group.
func (d *Dump) holdsUpOneOf(twins map[*Dump]bool, worldSize int) bool {
	for _, u := range d.uses {
		if len(twins) == 0 || len(u.group.roster.ranks) == worldSize && len(d.uses) > 1 {
			continue
		}
		if slices.ContainsFunc(u.group.uses, func(other *use) bool { return twins[other.dump] && other.issued > u.issued }) {
			return true
		}
	}
	return false
}
