package torchdump

import (
	"fmt"

	"github.com/collwatch/collwatch/internal/diagnose"
)

// maxBlamedUnseen is how many missing dumps still point at their ranks. More suggest that
// the files of a host were not collected.
const maxBlamedUnseen = 2

// Annotate adds to a verdict on the job's Inputs what only the dumps can say.
func (j *Job) Annotate(v *diagnose.Verdict) {
	v.Evidence = append(v.Evidence, j.Notes...)
	for i := range v.Culprits {
		v.Culprits[i].Process = ""
	}
	if j.Untimed && v.Kind == diagnose.Transport {
		v.Advice = append(v.Advice, "These dumps cannot show a GPU stuck before the operation, which looks the same: rerun with TORCH_NCCL_ENABLE_TIMING=1.")
	}
	j.blameUnseen(v)
}

// blameUnseen names ranks by elimination: every other rank left a dump and waits, and the
// waits lead to nobody else. PyTorch dumps on each rank that still can, so a gap is evidence.
func (j *Job) blameUnseen(v *diagnose.Verdict) {
	missing := j.worldSize - len(j.Inputs)
	if v.Kind != diagnose.Unknown || missing == 0 || missing > maxBlamedUnseen || v.Unseen.Count != missing ||
		v.Waiting.Count != len(j.Inputs) || len(j.Inputs) < leastTwins*missing {
		return
	}
	seen := make(map[int]bool, len(j.Inputs))
	for _, input := range j.Inputs {
		seen[input.Snapshot.Process.Rank] = true
	}
	const why = "left no usable dump"
	for rank := range j.worldSize {
		if !seen[rank] {
			v.Culprits = append(v.Culprits, diagnose.Culprit{Rank: &rank, Kind: diagnose.SilentRank, Why: why})
		}
	}
	v.Kind, v.Summary = diagnose.SilentRank, fmt.Sprintf("%s %s, and every wait of the other ranks ends there", v.Unseen, why)
	v.Advice = []string{"Read the end of each culprit's log: a rank that has crashed or frozen writes no dump. If its dump was only mislaid, add it and run this again."}
}
