package run

import (
	"fmt"
	"regexp"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/core"
)

var launcherName = regexp.MustCompile(`(^|/)(mpirun|mpiexec|orterun|srun)(\.\w+)?$`)

// followsAHang reports whether a command may have ended as it did because a hung rank was ended. A script that
// succeeds has got over that, and one with a code of its own has failed for a reason of its own.
func (e Ending) followsAHang(argv []string, isServer bool) bool {
	code := e.status.ExitStatus()
	// A shell adds 128 to a rank's signal, and Python passes on its negative.
	passesOn := func(signal syscall.Signal) bool { return code == 128+int(signal) || code == 256-int(signal) }
	switch {
	case e.status.Signaled(), code == 1, code == core.ExitCode:
		return true
	case code == 0:
		return isServer // which shuts down in good order when its engine has died
	}
	// These launchers make their code out of the ranks', each in a way of its own.
	return launcherName.MatchString(argv[0]) ||
		slices.ContainsFunc([]syscall.Signal{syscall.SIGABRT, syscall.SIGKILL, syscall.SIGTERM}, passesOn)
}

func (e Ending) String() string {
	if e.status.Signaled() {
		return "was killed by " + unix.SignalName(e.status.Signal())
	}
	return fmt.Sprintf("exited with %d", e.status.ExitStatus())
}
