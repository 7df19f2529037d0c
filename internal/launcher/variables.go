package launcher

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// launchedRank asks the launchers from the innermost out, since each inherits the
// variables of those around it: torchrun under mpirun, mpirun in a Slurm allocation.
func (env environment) launchedRank() (rank, size int) {
	for _, names := range [][2]string{
		{"RANK", "WORLD_SIZE"},
		{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
		{"PMI_RANK", "PMI_SIZE"},
	} {
		if rank := env.number(names[0]); rank != snapshot.Unknown {
			return rank, max(0, env.number(names[1]))
		}
	}
	// A batch script and an interactive shell are task 0, and so is all that they start.
	if tasks := env.number("SLURM_STEP_NUM_TASKS"); tasks > 1 {
		return env.number("SLURM_PROCID"), tasks
	}
	if tasks := env.number("SLURM_NTASKS"); tasks > 1 && env("SLURM_STEP_NUM_TASKS") == "" && env("SLURM_STEP_ID") != "" {
		return env.number("SLURM_PROCID"), tasks
	}
	return env.number("PMIX_RANK"), 0
}

// torchJob uses the master's address too, because run ids get copied from job to job.
func (env environment) torchJob(host string) string {
	id := env("TORCHELASTIC_RUN_ID")
	if id == "none" {
		id = ""
	}
	master := ""
	if address, port := env("MASTER_ADDR"), env("MASTER_PORT"); address != "" && port != "" {
		if ip, _ := netip.ParseAddr(address); address == "localhost" || ip.IsLoopback() {
			address = host
		}
		master = address + ":" + port
	}
	if id == "" && master == "" {
		return ""
	}
	return join("-", "torch", cmp.Or(id, env("SLURM_JOB_ID")), master)
}

func (env environment) mpiJob() string {
	id := cmp.Or(env("PMIX_NAMESPACE"), env("OMPI_MCA_ess_base_jobid"), env("PMI_JOBID"))
	if id == "" {
		return ""
	}
	return join("-", "mpi", env("SLURM_JOB_ID"), id)
}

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

// restarts is empty on the first attempt, and else counts Slurm's, then torchrun's.
func (env environment) restarts() string {
	requeued, restarted := env.number("SLURM_RESTART_COUNT"), env.number("TORCHELASTIC_RESTART_COUNT")
	// Each host's agent counts only its own failures, so the hosts of one attempt can disagree.
	if env.number("GROUP_WORLD_SIZE") > 1 {
		restarted = 0
	}
	switch {
	case requeued > 0:
		return strconv.Itoa(requeued) + "." + strconv.Itoa(max(0, restarted))
	case restarted > 0:
		return strconv.Itoa(restarted)
	}
	return ""
}

func join(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), separator)
}
