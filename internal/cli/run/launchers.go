package run

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/settings"
)

const openMPIList = "OMPI_MCA_mca_base_env_list"

var (
	mpiLauncher = regexp.MustCompile(`(^|/)(mpirun|mpiexec|orterun)(\.openmpi)?$`)
	// Ways to give Open MPI 4 a list of variables: as an argument or a variable, and in a file.
	ownListWord = regexp.MustCompile(`mca_base_env_list$|^--?(tune|am)$|^OMPI_MCA_mca_base_(envar|param)_file_prefix=`)
	ownListLine = regexp.MustCompile(`(?m)^[ \t]*(-x\s|[^#\n]*mca_base_env_list\b)`)
)

// reachRemoteWorkers asks the launchers that filter the environment to pass collwatch's
// variables on, through variables of their own, so that the command stays as it was typed.
// torchrun, MPICH and a plain srun pass everything on by themselves.
func reachRemoteWorkers(env *Environment, argv []string) (reached bool) {
	env.Set(settings.Carrier, settings.Pack(env.Get))
	names := sharedVariables(*env)
	exportThroughSlurm(env, names)
	// Open MPI 5. Setting this list replaces its default.
	env.extend("PMIX_MCA_pmdl_ompi_include_envars", ",", append([]string{"OMPI_*", "OPAL_*"}, names...)...)
	return exportThroughOpenMPI4(env, argv, names)
}

// exportThroughOpenMPI4 has two lists to choose from. The public one makes mpirun refuse
// -x; the internal one makes it refuse the public one, and hides a --tune file's variables.
// So the internal one is used only where mpirun's arguments and files can be checked.
func exportThroughOpenMPI4(env *Environment, argv, names []string) (reached bool) {
	if env.Get(openMPIList) != "" {
		env.extend(openMPIList, cmp.Or(env.Get(openMPIList+"_delimiter"), ";"), names...)
		return true
	}
	launcher := slices.IndexFunc(argv, mpiLauncher.MatchString)
	if launcher < 0 {
		return true
	}
	if slices.ContainsFunc(slices.Concat(argv, *env), ownListWord.MatchString) ||
		slices.ContainsFunc(parameterFiles(*env, argv[launcher]), listsVariables) {
		return false
	}
	env.extend(openMPIList+"_internal", ";", names...)
	return true
}

func parameterFiles(env Environment, launcher string) []string {
	const systemFile = "openmpi-mca-params.conf"
	launcher, _ = exec.LookPath(launcher)
	launcher, _ = filepath.EvalSymlinks(launcher)
	return append(splitList(env.Get("OMPI_MCA_mca_base_param_files"), ","),
		filepath.Join(env.Get("HOME"), ".openmpi/mca-params.conf"),
		filepath.Join(launcher, "../../etc", systemFile),
		filepath.Join("/etc/openmpi", systemFile))
}

func listsVariables(file string) bool {
	text, _ := os.ReadFile(file)
	return ownListLine.Match(text)
}

func exportThroughSlurm(env *Environment, names []string) {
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
		if ours || slices.Contains([]string{settings.Carrier, pluginVariable, preloadVariable, sanitizerVariable, "PYTHONPATH"}, name) {
			names = append(names, name)
		}
	}
	return names
}
