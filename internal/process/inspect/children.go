package inspect

import (
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// descendants leaves out the ranks that this one has started, with all below them.
func descendants(pid int) []int {
	return descendantsExcept(pid, func(child int) bool {
		return slices.Contains(slices.Collect(maps.Values(threadNames(child))), ownThreads)
	})
}

// descendantsExcept also leaves out the helpers.
func descendantsExcept(pid int, leaveOut func(pid int) bool) []int {
	children := map[int][]procfs.ProcStat{}
	all, _ := procfs.AllProcs()
	for _, process := range all {
		if stat, err := process.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	found := []int{pid}
	for i := 0; i < len(found); i++ {
		for _, child := range children[found[i]] {
			if child.PID != os.Getppid() && child.Comm != ownThreads && !leaveOut(child.PID) {
				found = append(found, child.PID)
			}
		}
	}
	return found[1:]
}

var driverFile = regexp.MustCompile(`/libcuda\.so|/dev/nvidia`)

// KillChildren kills the descendants that could keep the process's GPU in use, as forked workers do.
func KillChildren(pid int) {
	for _, child := range descendants(pid) {
		if mapsAny(child, driverFile) {
			_ = unix.Kill(child, unix.SIGKILL)
		}
	}
}
