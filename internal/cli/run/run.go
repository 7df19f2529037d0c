// Package run starts an unmodified command under the watchdog.
package run

import (
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/collwatch/collwatch/internal/process/sharedlog"
	"github.com/collwatch/collwatch/internal/settings"
)

// Command runs argv to its end, with collwatch's own remarks going to stderr. An error
// means that it never started.
func Command(argv []string, env Environment, stderr io.Writer) (Ending, error) {
	if disabled, _ := settings.ParseSwitch(settings.Carried(env.Get)("COLLWATCH_DISABLE")); disabled {
		if installation, err := FindInstallation(); err == nil {
			offerPackage(&env, installation)
		}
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
	note := noteTo(stderr)

	if strays := settings.Strays(env); len(strays) > 0 {
		env.extend(settings.NotedVariable, ",", strays...)
	}
	attached := attach(&env, installation, note)
	marks, err := newMarks(&env, argv)
	if !reachRemoteWorkers(&env, argv) {
		note("mpirun has its own list of variables to export, to which collwatch cannot add under Open MPI 4; " +
			"to watch workers on other hosts there, write: mpirun ... collwatch run -- PROGRAM")
	}
	if err != nil {
		note("cannot tell afterwards whether anything was watched: %v", err)
		return supervise(argv, env)
	}
	defer marks.remove()

	closer := newCloser(marks, env, installation, stderr)
	cancel := closer.keepStoppedSteps()
	ending, err := supervise(argv, env)
	if cancel(); err != nil {
		return ending, err
	}
	if complaint := marks.complaint(attached); complaint != "" {
		note("%s", complaint)
	}
	return closer.close(ending, argv), nil
}

func noteTo(stderr io.Writer) func(format string, args ...any) {
	return func(format string, args ...any) {
		_, _ = fmt.Fprintf(stderr, lineBreak(stderr, false)+"collwatch: note: "+format+"\n", args...)
	}
}

func lineBreak(stderr io.Writer, important bool) string {
	if stderr != os.Stderr {
		return ""
	}
	return sharedlog.Break(syscall.Stderr, important)
}
