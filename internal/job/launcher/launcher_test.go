package launcher

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/testing/storetest"
)

func find(assignments, job string) (Place, error) {
	return Find(storetest.Env(strings.FieldsFunc(assignments, func(r rune) bool { return r == ' ' || r == '=' })...), job)
}

func TestLaunchers(t *testing.T) {
	const (
		batch    = "SLURM_JOB_ID=77 SLURM_PROCID=0 SLURM_NTASKS=4 "
		srun     = batch + "SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3 "
		torchrun = "TORCHELASTIC_RUN_ID=none MASTER_ADDR=node1 MASTER_PORT=29500 RANK=25 WORLD_SIZE=32 TORCHELASTIC_RESTART_COUNT=0 "
		openMPI  = "OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=8 "
	)
	host, err := os.Hostname()
	require.NoError(t, err)
	for name, c := range map[string]struct {
		env, job, attempt string
		rank, size        int
	}{
		"torchrun":               {torchrun, "torch-node1:29500", "", 25, 32},
		"torchrun with an id":    {torchrun + "TORCHELASTIC_RUN_ID=exp", "torch-exp-node1:29500", "", 25, 32},
		"torchrun on loopback":   {torchrun + "MASTER_ADDR=127.0.0.1", "torch-" + host + ":29500", "", 25, 32},
		"torchrun restarted":     {torchrun + "TORCHELASTIC_RESTART_COUNT=2", "torch-node1:29500", "2", 25, 32},
		"one of several agents":  {torchrun + "TORCHELASTIC_RESTART_COUNT=2 GROUP_WORLD_SIZE=4", "torch-node1:29500", "", 25, 32},
		"torchrun under srun":    {srun + "PMI_RANK=3 PMI_SIZE=4 " + torchrun, "torch-77-node1:29500", "", 25, 32},
		"torchrun under mpirun":  {openMPI + "PMIX_NAMESPACE=n " + torchrun, "torch-node1:29500", "", 25, 32},
		"srun":                   {srun, "slurm-77.2", "", 3, 4},
		"srun requeued":          {srun + "SLURM_RESTART_COUNT=1", "slurm-77.2", "1.0", 3, 4},
		"srun with PMIx":         {srun + "PMIX_RANK=3 PMIX_NAMESPACE=slurm.pmix.77.2", "mpi-77-slurm.pmix.77.2", "", 3, 4},
		"a batch script's child": {batch, "slurm-77", "", -1, 0},
		"an interactive shell":   {srun + "SLURM_STEP_NUM_TASKS=1 SLURM_PROCID=0", "slurm-77.2", "", -1, 0},
		"Open MPI":               {openMPI + "OMPI_MCA_ess_base_jobid=991", "mpi-991", "", 5, 8},
		"Open MPI under Slurm":   {srun + openMPI + "PMIX_NAMESPACE=prterun@1", "mpi-77-prterun@1", "", 5, 8},
		"Hydra under Slurm":      {srun + "PMI_RANK=6 PMI_SIZE=8", "slurm-77", "", 6, 8},
		"PMIx alone":             {"PMIX_RANK=2 PMIX_NAMESPACE=n", "mpi-n", "", 2, 0},
		"Ray":                    {"RAY_RAYLET_PID=9 RAY_JOB_ID=01", "ray-01", "", -1, 0},
		"Ray started by srun":    {srun + "RAY_RAYLET_PID=9 RAY_JOB_ID=ffffffff COLLWATCH_RAY_DRIVER=abc", "ray-abc", "", -1, 0},
		"Ray Train":              {srun + "RAY_RAYLET_PID=9 MASTER_ADDR=n MASTER_PORT=1 RANK=5 WORLD_SIZE=8", "torch-n:1", "", 5, 8},
		"JAX":                    {"COLLWATCH_JAX_COORDINATOR_ADDRESS=n:1 COLLWATCH_JAX_PROCESS_ID=1 COLLWATCH_JAX_NUM_PROCESSES=2", "jax-n:1", "", 1, 2},
		"JobSet":                 {"HOSTNAME=train-workers-0-13 JOB_COMPLETION_INDEX=13", "k8s-train-workers-0", "", 13, 0},
		"torchrun in a JobSet":   {"HOSTNAME=t-w-0-3 JOB_COMPLETION_INDEX=3 " + torchrun, "torch-node1:29500", "", 25, 32},
		"LeaderWorkerSet":        {"LWS_LEADER_ADDRESS=llm-0.llm.default LWS_WORKER_INDEX=2 LWS_GROUP_SIZE=4", "lws-llm-0.llm.default", "", 2, 4},
		"collwatch run":          {"COLLWATCH_RUN_ID=abc", "run-abc", "", -1, 0},
		"srun of collwatch run":  {srun + "COLLWATCH_RUN_ID=abc", "slurm-77.2", "", 3, 4},
		"someone else's RANK":    {srun + "RANK=captain", "slurm-77.2", "", 3, 4},
		"a rank past the tasks":  {srun + "COLLWATCH_RANK=9", "slurm-77.2", "", 9, 0},
		"settings":               {torchrun + `COLLWATCH_JOB="j" COLLWATCH_ATTEMPT=b COLLWATCH_RANK=0 COLLWATCH_WORLD_SIZE=2`, "j", "b", 0, 2},
	} {
		t.Run(name, func(t *testing.T) {
			place, err := find(c.env, "")
			require.NoError(t, err)
			assert.Equal(t, []any{c.job, c.attempt, c.rank, c.size}, []any{place.Job, place.Attempt, place.Rank, place.WorldSize})
		})
	}
}

func TestOnlyAStepThatIsAllOneJobMayBeCancelled(t *testing.T) {
	const srun = "SLURM_JOB_ID=77 SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=4 SLURM_PROCID=3 "
	const torchrun = srun + "RANK=25 WORLD_SIZE=32 GROUP_WORLD_SIZE=4 "
	world := snapshot.Group{Size: 4, Rank: 3}
	unmade := snapshot.Group{Size: 4, Rank: 3, Meetings: []snapshot.Meeting{{Open: true}}}
	neighbour := func(task, rank int) []*snapshot.Snapshot {
		return []*snapshot.Snapshot{{Process: snapshot.Process{Rank: task}, Groups: []snapshot.Group{{Size: 4, Rank: rank}}}}
	}
	for name, c := range map[string]struct {
		env        string
		groups     []snapshot.Group
		neighbours []*snapshot.Snapshot
		want       bool
	}{
		"a rank in each task":              {srun, []snapshot.Group{world}, nil, true},
		"another task has come to make it": {srun, []snapshot.Group{unmade}, neighbour(2, 2), true},
		"a torchrun in each task":          {torchrun, []snapshot.Group{{Size: 8}}, nil, true},
		"nobody has come to make it":       {srun, []snapshot.Group{unmade}, nil, false},
		"as many workers in one task":      {srun, []snapshot.Group{world}, neighbour(3, 2), false},
		"as many GPUs in one process":      {srun, []snapshot.Group{world, {Size: 4, Rank: 2}}, nil, false},
		"a small job in each task":         {srun, []snapshot.Group{{Size: 2}}, nil, false},
		"a torchrun of its own in it":      {srun + "RANK=3 WORLD_SIZE=4 GROUP_WORLD_SIZE=1", []snapshot.Group{world}, nil, false},
		"torchrun may restart":             {torchrun + "TORCHELASTIC_MAX_RESTARTS=3", []snapshot.Group{{Size: 32}}, nil, false},
		"a batch script":                   {"SLURM_JOB_ID=77 RANK=3 WORLD_SIZE=4", []snapshot.Group{world}, nil, false},
		"Ray's daemons":                    {srun + "RAY_RAYLET_PID=9 RANK=3 WORLD_SIZE=4", []snapshot.Group{world}, nil, false},
	} {
		place, err := find(c.env, "")
		require.NoError(t, err)
		snap := &snapshot.Snapshot{Process: snapshot.Process{Rank: place.Rank, WorldSize: place.WorldSize}, Groups: c.groups}
		assert.Equal(t, c.want, place.Step.IsAllOf(snap, func() []*snapshot.Snapshot { return append(c.neighbours, snap) }), name)
	}
}

func TestSlurmIDsAreThoseThatSqueueShows(t *testing.T) {
	place, err := find("SLURM_JOB_ID=80 SLURM_STEP_ID=0 SLURM_ARRAY_JOB_ID=77 SLURM_ARRAY_TASK_ID=3 COLLWATCH_JOB=mine", "")
	require.NoError(t, err)
	assert.Equal(t, []string{"80", "80.0", "77_3"}, place.Aliases)
}

func TestTheCallersNameLiesBetweenSettingAndLauncher(t *testing.T) {
	for env, job := range map[string]string{"SLURM_JOB_ID=7": "mine", "COLLWATCH_JOB=set": "set"} {
		place, err := find(env, "mine")
		require.NoError(t, err)
		assert.Equal(t, job, place.Job)
	}
}

func TestSiblingsWithNoLauncherShareTheirParent(t *testing.T) {
	place, err := find("", "")
	require.NoError(t, err)
	assert.Regexp(t, `-parent-\d+$`, place.Job)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for env, message := range map[string]string{
		"COLLWATCH_RANK=-1":                             `COLLWATCH_RANK: "-1" is not a whole number`,
		"COLLWATCH_RANK=1.5":                            "COLLWATCH_RANK",
		"COLLWATCH_RANK=99999999999":                    "COLLWATCH_RANK",
		"COLLWATCH_WORLD_SIZE=0":                        "COLLWATCH_WORLD_SIZE",
		"COLLWATCH_RANK=4 COLLWATCH_WORLD_SIZE=4":       "no room for rank 4",
		"COLLWATCH_JOB=" + strings.Repeat("x", 513):     "COLLWATCH_JOB",
		"COLLWATCH_ATTEMPT=" + strings.Repeat("x", 513): "COLLWATCH_ATTEMPT",
	} {
		_, err := find(env, "")
		assert.ErrorContains(t, err, message)
	}
}
