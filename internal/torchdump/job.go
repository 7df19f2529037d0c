package torchdump

import (
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/diagnose"
)

// Job is the dumps of one run, as snapshots.
type Job struct {
	Inputs  []diagnose.Input
	Skipped []Skipped
	// Notes say what the dumps cannot show, or show only indirectly.
	Notes []string
	// Untimed says that queued work and running work look alike in these dumps.
	Untimed bool

	rosters   rosters
	worldSize int
}

// Skipped is a file that was left out.
type Skipped struct {
	File   string `json:"file"`
	Reason string `json:"reason"`
}

// Assemble joins the dumps up. It uses them up, and fails only with a *MixedRunsError.
func Assemble(dumps []*Dump) (*Job, error) {
	j := &Job{rosters: rosters{}}
	dumps = j.assignRanks(dumps)
	byRank := map[int]diagnose.Input{}
	for len(dumps) > 0 {
		var kept []*Dump
		var err error
		if kept, dumps, err = j.onePerRank(dumps); err != nil {
			return nil, err
		}
		inputs, err := j.convert(kept)
		if err != nil {
			return nil, err
		}
		for _, input := range inputs {
			if first, known := byRank[input.Snapshot.Process.Rank]; known {
				first.Snapshot.Groups = append(first.Snapshot.Groups, input.Snapshot.Groups...)
			} else {
				byRank[input.Snapshot.Process.Rank], j.Inputs = input, append(j.Inputs, input)
			}
		}
	}
	return j, nil
}

func (j *Job) skip(d *Dump, reason string) { j.Skipped = append(j.Skipped, Skipped{d.path, reason}) }

func (j *Job) convert(dumps []*Dump) ([]diagnose.Input, error) {
	byRank := make(map[int]*Dump, len(dumps))
	listFinished := slices.ContainsFunc(dumps, func(d *Dump) bool { return d.listsFinished })
	for _, d := range dumps {
		byRank[d.rank], d.whole = d, d.fromStart && listFinished
	}
	if err := j.checkGroups(dumps, byRank); err != nil {
		return nil, err
	}
	world := j.world(dumps)
	groups := j.joinGroups(dumps, byRank, world)
	outdated := map[*Dump]*Dump{}
	for _, g := range groups {
		g.placeUnlisted()
		g.reviveFailed()
		g.compareProgress(outdated)
	}
	for _, g := range groups {
		g.matchTransfers()
	}
	for _, g := range groups {
		g.hasFrozen = slices.ContainsFunc(g.uses, func(u *use) bool { return u.dump.frozen && outdated[u.dump] == nil })
	}
	if err := checkTimes(dumps, outdated); err != nil {
		return nil, err
	}

	timed := slices.ContainsFunc(dumps, func(d *Dump) bool { return d.timed })
	j.Untimed = j.Untimed || !timed
	j.findHalted(dumps, len(world.ranks))
	j.worldSize = max(j.worldSize, len(world.ranks))
	var inputs []diagnose.Input
	var frozen []int
	for _, d := range dumps {
		if ahead := outdated[d]; ahead != nil {
			j.skip(d, fmt.Sprintf("taken earlier than the others: rank %d has finished a collective that this dump has not issued", ahead.rank))
			continue
		}
		if d.frozen {
			frozen = append(frozen, d.rank)
		}
		d.markRunning(timed)
		inputs = append(inputs, diagnose.Input{Snapshot: d.snapshot(len(world.ranks)), Liveness: diagnose.Unobserved})
	}
	if len(frozen) > 0 {
		ranks := diagnose.NewRankSet(frozen)
		j.Notes = append(j.Notes, fmt.Sprintf("work that peers have finished shows as unfinished on %s, as after a CUDA error or in a dump taken early", ranks))
	}
	return inputs, nil
}
