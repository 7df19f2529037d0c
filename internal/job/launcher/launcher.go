// Package launcher works out which job a process belongs to, and which rank it is.
package launcher

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"strconv"

	"github.com/collwatch/collwatch/internal/settings"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxName keeps names, which every snapshot repeats, small.
const maxName = 512

// Place is where a process stands in its job.
type Place struct {
	Job, Attempt string
	// Rank and WorldSize are snapshot.Unknown and 0 when nothing states them.
	Rank, WorldSize int
	// RankIsTask says that the rank is only the number of a task, which the independent runs of a sweep have too.
	RankIsTask bool
	// Origin is shared by the processes that one command started on one host.
	Origin string
	// Aliases are Slurm's names for the job, or empty.
	Aliases []string
	// SeveralHosts says that the launcher is known to have used more than one.
	SeveralHosts bool
	// Hosts is how many the job has, or 0 if that is not known.
	Hosts int
	// AgentStore is the address of torchrun's TCPStore, or empty. TorchTLS says that every TCPStore is closed to plain clients.
	AgentStore string
	TorchTLS   bool
	// RankByGroup says that the launcher numbers nothing, so that a rank is best known by its largest group.
	RankByGroup bool
	Step        Step
}

type environment func(name string) string

// Find reads the settings and the launchers' variables. The settings win over job,
// the caller's name for the job, and that wins over the launchers.
func Find(getenv func(string) string, job string) (Place, error) {
	env := environment(func(name string) string { return settings.Unquote(getenv(name)) })
	host, _ := os.Hostname()

	origin := fmt.Sprintf("%s-parent-%d", host, os.Getppid())
	if id := env("COLLWATCH_RUN_ID"); id != "" {
		origin = "run-" + id
	}
	place := Place{Origin: origin, Aliases: env.slurmAliases(), SeveralHosts: env.hasSeveralHosts(), RankByGroup: env.isRayWorker()}
	if env.isRayWorker() {
		env = env.withoutRaysLaunchers()
	}
	place.Job = cmp.Or(env("COLLWATCH_JOB"), job, env.torchJob(host), env.rayJob(), env.mpiJob(), env.slurmJob(),
		env.jaxJob(host), env.kubernetesJob(host), origin)
	place.Attempt, place.Step = cmp.Or(env("COLLWATCH_ATTEMPT"), env.restarts()), env.slurmStep()
	place.Hosts, place.AgentStore, place.TorchTLS = env.hosts(), env.agentStore(), env.torchUsesTLS()
	if len(place.Job) > maxName {
		return Place{}, fmt.Errorf("COLLWATCH_JOB: the job's name is longer than %d bytes", maxName)
	}
	if len(place.Attempt) > maxName {
		return Place{}, fmt.Errorf("COLLWATCH_ATTEMPT: the attempt's name is longer than %d bytes", maxName)
	}
	place.RankIsTask = env("RANK") == "" && env("COLLWATCH_RANK") == ""
	var err error
	place.Rank, place.WorldSize, err = env.chosenRank()
	return place, err
}

// chosenRank lays the settings over the launcher's rank and size.
func (env environment) chosenRank() (rank, size int, err error) {
	launchedRank, launchedSize := env.launchedRank()
	if rank, err = env.setting("COLLWATCH_RANK", 0, launchedRank); err != nil {
		return 0, 0, err
	}
	if size, err = env.setting("COLLWATCH_WORLD_SIZE", 1, launchedSize); err != nil {
		return 0, 0, err
	}
	switch {
	case size == 0 || rank < size:
		return rank, size, nil
	case env("COLLWATCH_WORLD_SIZE") == "":
		// The launcher's size counts something else, such as hosts.
		return rank, 0, nil
	}
	return 0, 0, fmt.Errorf("COLLWATCH_WORLD_SIZE: %d leaves no room for rank %d; ranks count from 0", size, rank)
}

func (env environment) setting(name string, least, fallback int) (int, error) {
	if env(name) == "" {
		return fallback, nil
	}
	if value := env.number(name); value >= least {
		return value, nil
	}
	return 0, fmt.Errorf("%s: %q is not a whole number from %d to %d", name, env(name), least, math.MaxInt32)
}

// number is snapshot.Unknown for a variable that is unset or holds something else.
func (env environment) number(name string) int {
	value, err := strconv.ParseInt(env(name), 10, 32)
	if err != nil || value < 0 {
		return snapshot.Unknown
	}
	return int(value)
}
