package launcher

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

func (env environment) slurmJob() string {
	id := env("SLURM_JOB_ID")
	if id == "" {
		return ""
	}
	// mpirun starts its daemons as a step on every host but its own.
	if env("OMPI_COMM_WORLD_RANK") != "" || env("PMI_RANK") != "" {
		return "slurm-" + id
	}
	return "slurm-" + join(".", id, env("SLURM_STEP_ID"))
}

// slurmAliases are the ids that squeue may show.
func (env environment) slurmAliases() (ids []string) {
	if id := env("SLURM_JOB_ID"); id != "" {
		ids = []string{id, join(".", id, env("SLURM_STEP_ID"))}
	}
	if array := env("SLURM_ARRAY_JOB_ID"); array != "" {
		ids = append(ids, array+"_"+env("SLURM_ARRAY_TASK_ID"))
	}
	return slices.Compact(ids)
}

// Step is a Slurm step of several tasks. Unless told otherwise, srun waits for every one of them.
type Step struct {
	// id is empty if there is no step that collwatch may cancel.
	id          string
	task, tasks int
	// isOneJob says that the launcher has made one job of all the tasks.
	isOneJob bool
}

func (env environment) slurmStep() Step {
	job, step, tasks := env.number("SLURM_JOB_ID"), env.number("SLURM_STEP_ID"), env.number("SLURM_STEP_NUM_TASKS")
	agents := env.number("GROUP_WORLD_SIZE")
	// A torchrun that may restart its workers ends them by itself.
	restarts := env.number("TORCHELASTIC_MAX_RESTARTS") > max(0, env.number("TORCHELASTIC_RESTART_COUNT"))
	if job < 0 || step < 0 || tasks < 2 || restarts || agents > 0 && agents != tasks {
		return Step{}
	}
	return Step{fmt.Sprintf("%d.%d", job, step), env.number("SLURM_PROCID"), tasks, agents == tasks}
}

// IsAllOf reports whether every task belongs to the job of snap. A step may as well hold many small
// ones, so a group that has been made must have one rank for each task, and none for this task's workers.
// records returns those on this host.
func (s Step) IsAllOf(snap *snapshot.Snapshot, records func() []*snapshot.Snapshot) bool {
	if s.id == "" || s.isOneJob {
		return s.id != ""
	}
	own := snap.Process.Rank == s.task && snap.Process.WorldSize == s.tasks
	return own && slices.ContainsFunc(worldGroups(snap), func(g snapshot.Group) bool {
		tasks, agree := tasksIn(g, records())
		return agree && (tasks > 1 || !isBeingMade(g))
	})
}

// Cancel kills the step, and this process with it. It first lets the ranks that end at the same
// moment have their say, and the lower ones go first, so that few of them ask.
func (s Step) Cancel(note func(message string)) {
	note(fmt.Sprintf("cancelling Slurm step %s, since some ranks cannot be told to end", s.id))
	time.Sleep(time.Second + time.Duration(min(s.task, 100))*20*time.Millisecond)
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if err := exec.CommandContext(ctx, "scancel", "--signal=KILL", s.id).Run(); err != nil {
		note(fmt.Sprintf("scancel failed: %v; srun --kill-on-bad-exit would end the step", err))
	}
}
