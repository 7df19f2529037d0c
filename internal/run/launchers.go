package run

import (
	"cmp"
	"strings"
)

// reachRemoteWorkers asks the launchers that filter the environment to pass collwatch's
// variables on. It does so through their own variables, which also reach a launcher
// inside a script. torchrun, MPICH and a plain srun pass everything on by themselves.
func reachRemoteWorkers(env *Environment) {
	names := sharedVariables(*env)

	// Open MPI 4 refuses -x beside its public list, so that is used only if it is in use.
	const publicList = "OMPI_MCA_mca_base_env_list"
	separator := cmp.Or(env.Get(publicList+"_delimiter"), ";")
	if env.Get(publicList) != "" {
		env.extend(publicList, separator, names...)
	}
	env.extend(publicList+"_internal", ";", names...)
	// Open MPI 5. Setting the list replaces its default.
	env.extend("PMIX_MCA_pmdl_ompi_include_envars", ",", append([]string{"OMPI_*", "OPAL_*"}, names...)...)

	// sbatch --export hands its choice down to srun in the first of these.
	for _, list := range []string{"SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"} {
		switch first, _, _ := strings.Cut(env.Get(list), ","); strings.ToUpper(first) {
		case "", "ALL":
		case "NONE", "NIL":
			env.Set(list, strings.Join(names, ","))
		default:
			env.extend(list, ",", names...)
		}
	}
}

func sharedVariables(env Environment) []string {
	var names []string
	for _, entry := range env {
		name, _, _ := strings.Cut(entry, "=")
		ours := strings.HasPrefix(name, "COLLWATCH_") && name != "COLLWATCH_RANK"
		if ours || name == pluginVariable || name == "PYTHONPATH" {
			names = append(names, name)
		}
	}
	return names
}
