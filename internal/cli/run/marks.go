package run

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/collwatch/collwatch/internal/job/launcher"
	"github.com/collwatch/collwatch/internal/process/handoff"
)

// marks is the private folder in which a run's processes say whether they were watched, and why they ended.
type marks struct {
	folder string
	outer  string // of a collwatch run around this one
	// isOneRank says that a launcher has started this collwatch run as one of its ranks.
	isOneRank bool
}

// reachesOtherHosts reports whether the command may start Slurm steps, whose hosts mostly share the home folder.
func reachesOtherHosts(env Environment, argv []string) bool {
	return env.Get("SLURM_JOB_ID") != "" && env.Get("SLURM_STEP_ID") == "" ||
		slices.ContainsFunc(argv, func(word string) bool { return filepath.Base(word) == "srun" })
}

func newMarks(env *Environment, argv []string) (marks, error) {
	folder, err := "", os.ErrNotExist
	if home := env.Get("HOME"); home != "" && reachesOtherHosts(*env, argv) {
		folder, err = os.MkdirTemp(home, ".collwatch-run-")
	}
	if err != nil {
		folder, err = os.MkdirTemp("", "collwatch-run-")
	}
	if err == nil {
		folder, err = filepath.Abs(folder)
	}
	if err != nil {
		return marks{}, err
	}
	created := marks{folder: folder, outer: env.Get(handoff.RunDirVariable)}
	place, _ := launcher.Find(env.Get, "")
	created.isOneRank = place.Rank >= 0
	env.Set(handoff.RunDirVariable, folder)
	return created, nil
}

func (m marks) has(mark string) bool { return exists(filepath.Join(m.folder, mark)) }

// complaint is empty if something was watched.
func (m marks) complaint(attached ways) string {
	const nothing = "nothing was watched on this host: "
	const elsewhere = ". Workers on other hosts or in containers cannot report here, and may have been watched"
	switch {
	case m.has(handoff.WatchedFile), m.has(handoff.EndedFile):
		return ""
	case m.has(handoff.TooOldFile) && attached.preload:
		return nothing + "the program's NCCL is linked statically, and older than 2.28"
	case m.has(handoff.TooOldFile):
		return nothing + "the program's NCCL is older than 2.28"
	case attached.preload && attached.plugin:
		return nothing + "no process here created an NCCL communicator or a CUDA graph" + elsewhere
	case attached.preload:
		return nothing + "no process here created a CUDA graph, or a communicator of a shared NCCL" + elsewhere
	case attached.plugin:
		return nothing + "no process here created an NCCL communicator that collwatch could see (it needs NCCL 2.28 or later)" + elsewhere
	}
	return nothing + pluginVariable + " was already set"
}

func (m marks) remove() {
	for _, mark := range []string{handoff.WatchedFile, handoff.TooOldFile, handoff.ServerFile, handoff.EndedFile, handoff.PrintsFile} {
		if content, err := os.ReadFile(filepath.Join(m.folder, mark)); err == nil && m.outer != "" {
			_ = os.WriteFile(filepath.Join(m.outer, mark), content, 0o600)
		}
	}
	_ = os.RemoveAll(m.folder)
}
