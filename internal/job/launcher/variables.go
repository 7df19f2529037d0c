package launcher

import (
	"cmp"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// launchedRank asks the launchers from the innermost out, since each inherits the
// variables of those around it: torchrun under mpirun, mpirun in a Slurm allocation.
func (env environment) launchedRank() (rank, size int) {
	if rank, size = env.firstRank([][2]string{
		{"RANK", "WORLD_SIZE"},
		{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
		{"PMI_RANK", "PMI_SIZE"},
	}); rank != snapshot.Unknown {
		return rank, size
	}
	// A batch script and an interactive shell are task 0, and so is all that they start.
	if tasks := env.number("SLURM_STEP_NUM_TASKS"); tasks > 1 {
		return env.number("SLURM_PROCID"), tasks
	}
	if tasks := env.number("SLURM_NTASKS"); tasks > 1 && env("SLURM_STEP_NUM_TASKS") == "" && env("SLURM_STEP_ID") != "" {
		return env.number("SLURM_PROCID"), tasks
	}
	return env.firstRank([][2]string{
		{"PMIX_RANK"},
		{"COLLWATCH_JAX_PROCESS_ID", "COLLWATCH_JAX_NUM_PROCESSES"},
		{"LWS_WORKER_INDEX", "LWS_GROUP_SIZE"},
		{"JOB_COMPLETION_INDEX"},
	})
}

// firstRank takes the names of a rank and a size for each launcher, and goes by the first that has a rank.
func (env environment) firstRank(launchers [][2]string) (rank, size int) {
	for _, names := range launchers {
		if rank := env.number(names[0]); rank != snapshot.Unknown {
			return rank, max(0, env.number(names[1]))
		}
	}
	return snapshot.Unknown, 0
}

func (env environment) hasSeveralHosts() bool {
	exceeds := func(all, local string) bool { return env.number(local) > 0 && env.number(all) > env.number(local) }
	return env.number("GROUP_WORLD_SIZE") > 1 || exceeds("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE") ||
		exceeds("PMI_SIZE", "MPI_LOCALNRANKS") || env.number("SLURM_STEP_NUM_NODES") > 1
}

// reachable puts the host's name in place of a loopback address, which every host has.
func reachable(address, host string) string {
	if IsLoopback(address) {
		return host
	}
	return address
}

// torchJob uses the master's address too, because run ids get copied from job to job.
func (env environment) torchJob(host string) string {
	id := env("TORCHELASTIC_RUN_ID")
	if id == "none" {
		id = ""
	}
	master := ""
	if address, port := env("MASTER_ADDR"), env("MASTER_PORT"); address != "" && port != "" {
		master = reachable(address, host) + ":" + port
	}
	if id == "" && master == "" {
		return ""
	}
	return join("-", "torch", cmp.Or(id, env("SLURM_JOB_ID")), master)
}

func (env environment) mpiJob() string {
	id := cmp.Or(env("PMIX_NAMESPACE"), env("OMPI_MCA_ess_base_jobid"), env("PMI_JOBID"))
	if id == "" && env("HYDI_CONTROL_FD") != "" && env("SLURM_JOB_ID") == "" {
		id = hydraControlPort(os.Getppid())
	}
	if id == "" {
		return ""
	}
	return join("-", "mpi", env("SLURM_JOB_ID"), id)
}

func (env environment) isRayWorker() bool { return env("RAY_RAYLET_PID") != "" }

// withoutRaysLaunchers hides the variables of whatever started Ray itself: they differ from host
// to host, and number Ray's daemons.
func (env environment) withoutRaysLaunchers() environment {
	return func(name string) string {
		for _, prefix := range []string{"SLURM_", "OMPI_", "PMI_", "PMIX_", "HYDI_", "LWS_", "JOB_"} {
			if strings.HasPrefix(name, prefix) {
				return ""
			}
		}
		return env(name)
	}
}

func (env environment) rayJob() string {
	if !env.isRayWorker() {
		return ""
	}
	return join("-", "ray", cmp.Or(env("COLLWATCH_RAY_DRIVER"), env("RAY_JOB_ID")))
}

// jaxJob goes by what collwatch's hook saw of jax.distributed.initialize.
func (env environment) jaxJob(host string) string {
	address, port, err := net.SplitHostPort(cmp.Or(env("COLLWATCH_JAX_COORDINATOR_ADDRESS"), env("JAX_COORDINATOR_ADDRESS")))
	if err != nil {
		return ""
	}
	return "jax-" + reachable(address, host) + ":" + port
}

// kubernetesJob knows a LeaderWorkerSet's group by its leader. The pods of an indexed Job, as in
// a JobSet, have host names that end in their index.
func (env environment) kubernetesJob(host string) string {
	if leader := env("LWS_LEADER_ADDRESS"); leader != "" {
		return "lws-" + leader
	}
	if name, indexed := strings.CutSuffix(cmp.Or(env("HOSTNAME"), host), "-"+env("JOB_COMPLETION_INDEX")); indexed && env("JOB_COMPLETION_INDEX") != "" {
		return "k8s-" + name
	}
	return ""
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
