package run

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSlurmExportListsGainTheVariables(t *testing.T) {
	for before, after := range map[string]string{
		"":                   "",
		"ALL":                "ALL",
		"ALL,A=1":            "ALL,A=1",
		"NONE":               "COLLWATCH_WARN,PYTHONPATH,NCCL_COLLWATCH",
		"none":               "COLLWATCH_WARN,PYTHONPATH,NCCL_COLLWATCH",
		"A,B=2":              "A,B=2,COLLWATCH_WARN,PYTHONPATH,NCCL_COLLWATCH",
		"COLLWATCH_WARN=9,A": "COLLWATCH_WARN=9,A,PYTHONPATH,NCCL_COLLWATCH",
	} {
		env := Environment{"COLLWATCH_WARN=5", "COLLWATCH_RANK=0", "PYTHONPATH=/p", "SLURM_EXPORT_ENV=" + before}
		reachRemoteWorkers(&env, []string{"srun", "program"})
		assert.Equal(t, after, env.Get("SLURM_EXPORT_ENV"), "from %q", before)
	}
}

func TestAScriptsOwnMPIListIsNeverPutInConflict(t *testing.T) {
	env := Environment{"COLLWATCH_WARN=5"}
	reachRemoteWorkers(&env, []string{"./job.sh"})
	assert.Empty(t, env.Get(openMPIList))
	assert.Empty(t, env.Get(openMPIList+"_internal"))
	assert.Equal(t, "OMPI_*,OPAL_*,COLLWATCH_WARN,NCCL_COLLWATCH", env.Get("PMIX_MCA_pmdl_ompi_include_envars"))
}
