// Package run starts an unmodified command under the watchdog.
package run

import (
	"crypto/rand"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/settings"
)

const pluginVariable = "NCCL_PROFILER_PLUGIN"

// Command runs argv to its end, with collwatch's own remarks going to stderr. An error
// means that it never started.
func Command(argv []string, env Environment, stderr io.Writer) (Ending, error) {
	if disabled, _ := settings.ParseSwitch(env.Get("COLLWATCH_DISABLE")); disabled {
		reachRemoteWorkers(&env, argv)
		return supervise(argv, env)
	}
	if err := validate(env); err != nil {
		return Ending{}, err
	}
	installation, err := FindInstallation()
	if err != nil {
		return Ending{}, err
	}
	note := func(format string, args ...any) { _, _ = fmt.Fprintf(stderr, "collwatch: note: "+format+"\n", args...) }

	if strays := settings.Strays(env); len(strays) > 0 {
		env.extend(settings.NotedVariable, ",", strays...)
	}
	otherPlugin := attach(&env, installation)
	if otherPlugin != "" {
		note("%s is already %q and stays so; NCCL loads only one profiler plugin, so collwatch will not see its calls",
			pluginVariable, otherPlugin)
	}
	marks, err := newMarks(&env)
	if !reachRemoteWorkers(&env, argv) {
		note("mpirun has its own list of variables to export, to which collwatch cannot add under Open MPI 4; " +
			"to watch workers on other hosts there, write: mpirun ... collwatch run -- PROGRAM")
	}
	if err != nil {
		note("cannot tell afterwards whether anything was watched: %v", err)
		return supervise(argv, env)
	}
	defer marks.remove()

	ending, err := supervise(argv, env)
	if complaint := marks.complaint(otherPlugin); err == nil && complaint != "" {
		note("%s", complaint)
	}
	return ending, err
}

// attach sets the variables that load collwatch. It returns another profiler plugin, if one is set.
func attach(env *Environment, installation Installation) (otherPlugin string) {
	if plugin := env.Get(pluginVariable); plugin == "" || strings.HasPrefix(filepath.Base(plugin), libraryName) {
		env.Set(pluginVariable, installation.Library)
	} else {
		otherPlugin = plugin
	}
	env.Set("COLLWATCH_LIBRARY", installation.Library)
	env.Set("COLLWATCH_RUN_ID", strings.ToLower(rand.Text()[:16]))
	if installation.Bootstrap != "" {
		rest := slices.DeleteFunc(splitList(env.Get("PYTHONPATH"), ":"),
			func(folder string) bool { return folder == installation.Bootstrap })
		env.Set("PYTHONPATH", strings.Join(append([]string{installation.Bootstrap}, rest...), ":"))
	}
	return otherPlugin
}
