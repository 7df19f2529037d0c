// Package infer works out from a job's Flight Recorder dumps where each rank stands, and says it
// in snapshots. Every guess about what PyTorch's entries mean is made here.
package infer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
)

// Job is the dumps of one run, as snapshots.
type Job struct {
	Inputs  []diagnose.Input
	Skipped []Skipped
	// Notes say what the dumps cannot show, or show only indirectly.
	Notes []string
	// Untimed says that queued work and running work look alike in these dumps.
	Untimed bool

	rankLists rankLists
}

// Skipped is a dump that was left out.
type Skipped struct{ Path, Reason string }

// Assemble joins the dumps up. It uses them up, and fails only with a *MixedRunsError.
func Assemble(dumps []*Digest) (*Job, error) {
	j := &Job{rankLists: rankLists{}}
	dumps = j.assignRanks(dumps)
	byRank := map[int]diagnose.Input{}
	for len(dumps) > 0 {
		var kept []*Digest
		var err error
		if kept, dumps, err = j.onePerRank(dumps); err != nil {
			return nil, err
		}
		inputs, err := j.convert(kept)
		if err != nil {
			return nil, err
		}
		for _, input := range inputs {
			view := input.Snapshot
			if first := byRank[view.Process.Rank].Snapshot; first != nil {
				first.Groups, first.Recent = append(first.Groups, view.Groups...), append(first.Recent, view.Recent...)
				first.Stall = cmp.Or(first.Stall, view.Stall)
			} else {
				byRank[view.Process.Rank], j.Inputs = input, append(j.Inputs, input)
			}
		}
	}
	return j, nil
}

func (j *Job) skip(d *Digest, reason string) { j.Skipped = append(j.Skipped, Skipped{d.path, reason}) }

func (j *Job) convert(dumps []*Digest) ([]diagnose.Input, error) {
	byRank := make(map[int]*Digest, len(dumps))
	for _, d := range dumps {
		byRank[d.rank] = d
	}
	if err := j.checkGroups(dumps, byRank); err != nil {
		return nil, err
	}
	world := j.world(dumps)
	outdated := locate(dumps, j.joinGroups(dumps, byRank, world))
	if err := checkTimes(dumps, outdated); err != nil {
		return nil, err
	}

	timed := slices.ContainsFunc(dumps, func(d *Digest) bool { return d.timed })
	var inputs []diagnose.Input
	for _, d := range dumps {
		if ahead := outdated[d]; ahead != nil {
			j.skip(d, fmt.Sprintf("taken earlier than the others: rank %d has finished a collective that this dump has not issued", ahead.rank))
			continue
		}
		d.markRunning(timed)
		inputs = append(inputs, diagnose.Input{Snapshot: d.snapshot(len(world.ranks)), HiddenWaits: d.unsure, Frozen: d.frozen()})
	}
	j.Untimed = j.Untimed || !timed
	j.noteFrozen(dumps)
	return inputs, nil
}

// locate works out where each member stands. It returns the dumps that were taken too early,
// each with one that shows it.
func locate(dumps []*Digest, groups []*group) (outdated map[*Digest]*Digest) {
	troubled := false
	for _, g := range groups {
		troubled = g.settleUnfollowed() || troubled
	}
	for _, d := range dumps {
		d.unsure = d.fileUnfollowed()
		troubled = troubled || len(d.unfinished) > 0
	}
	for _, d := range dumps {
		d.unsure = d.unsure && troubled
	}
	for _, g := range groups {
		g.findDivergence()
		g.placeUnlisted()
		g.reviveFailed()
	}
	outdated = map[*Digest]*Digest{}
	for _, g := range groups {
		g.compareProgress(outdated)
		g.matchTransfers()
	}
	return outdated
}

func (j *Job) noteFrozen(dumps []*Digest) {
	var frozen []int
	for _, d := range dumps {
		if d.frozen() {
			frozen = append(frozen, d.rank)
		}
	}
	if len(frozen) > 0 {
		j.Notes = append(j.Notes, fmt.Sprintf("work that peers have finished shows as unfinished on %s, as after a CUDA error or in a dump taken early", diagnose.NewRankSet(frozen)))
	}
}
