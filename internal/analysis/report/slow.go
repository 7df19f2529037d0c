package report

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
)

var sideWords = map[snapshot.Side]string{
	snapshot.HostSide: "the host is late and the GPU waits for work, as behind a slow data loader",
	snapshot.GPUSide:  "the GPU is late, since it is slower or has more work",
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func stageTitle(stage *snapshot.Stage) string {
	if stage.Size == 1 {
		return fmt.Sprintf("pipeline stage %d (rank %d)", stage.Index, stage.First)
	}
	return fmt.Sprintf("pipeline stage %d (%d ranks, from rank %d)", stage.Index, stage.Size, stage.First)
}

// Slow says in one line who holds up the job, by how much, and why.
func Slow(s snapshot.Straggler) string {
	if stage := s.Stage; stage != nil {
		reading := "the split is uneven, and no one GPU is at fault"
		if stage.Size == 1 {
			reading = "the split is uneven or the rank is slow, and no other does the same work to tell which"
		}
		return fmt.Sprintf("%s is busy %s of the time and the others %s, which costs about %s of the job's time; %s",
			stageTitle(stage), percent(stage.Busy), percent(stage.OthersBusy), percent(s.Cost), reading)
	}
	parts := []string{fmt.Sprintf("rank %d (host %s) is steadily late in group %q, which costs at least %s of the job's time", s.Rank, s.Host, s.Group, percent(s.Cost))}
	if side, known := sideWords[s.Side]; known {
		parts = append(parts, side)
	}
	if gpu := s.GPU; gpu != nil && (gpu.MaxClockMHz > 0 || len(gpu.Troubles) > 0) {
		state := cmp.Or(strings.Join(gpu.Troubles, ", "), "no fault or throttling")
		if gpu.MaxClockMHz > 0 {
			state = fmt.Sprintf("%d of %d MHz, %s", gpu.ClockMHz, gpu.MaxClockMHz, state)
		}
		parts = append(parts, fmt.Sprintf("%s: %s", cmp.Or(gpu.UUID, fmt.Sprint("GPU ", gpu.Device)), state))
	}
	return Printable(strings.Join(parts, "; "))
}

// Recovered says that what Slow has said is over.
func Recovered(s snapshot.Straggler) string {
	if s.Stage != nil {
		return stageTitle(s.Stage) + " no longer holds up the job"
	}
	return fmt.Sprintf("rank %d no longer holds up the job", s.Rank)
}

// SlowLines has one for each slow rank and each stage, up to a few.
func SlowLines(stragglers []snapshot.Straggler) (lines []string) {
	stages := map[int]bool{}
	for _, s := range stragglers {
		if s.Stage == nil || !stages[s.Stage.First] {
			lines = append(lines, Slow(s))
		}
		if s.Stage != nil {
			stages[s.Stage.First] = true
		}
	}
	if more := len(lines) - maxListed; more > 0 {
		return append(lines[:maxListed], fmt.Sprintf("and %d more", more))
	}
	return lines
}

// SlowText is SlowLines, to follow Text.
func SlowText(stragglers []snapshot.Straggler) (text string) {
	for _, line := range SlowLines(stragglers) {
		text += "\n  slow:     " + line
	}
	return text
}
