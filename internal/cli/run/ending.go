package run

import (
	"regexp"
	"slices"
	"syscall"
)

var launcherName = regexp.MustCompile(`(^|/)(mpirun|mpiexec|orterun|srun)(\.\w+)?$`)

// followsARanks reports whether a command may have ended as it did because collwatch ended a rank.
// A script that succeeds has got over that, and one with a code of its own has failed for a reason of its own.
func (e Ending) followsARanks(argv []string) bool {
	const bySignal = 128
	passedOn := []int{1, endedByWatchdog.status.ExitStatus(), bySignal + int(syscall.SIGKILL), bySignal + int(syscall.SIGTERM)}
	// These launchers make their code out of the ranks', each in a way of its own.
	return e.status.Signaled() || slices.Contains(passedOn, e.status.ExitStatus()) || e != Ending{} && launcherName.MatchString(argv[0])
}
