package inspect

import (
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// descendants leaves out the helpers, and the ranks that this one has started, with all below them.
func descendants(pid int) []int {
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
			// A helper that has ended since the listing has no threads left to tell it by.
			names := append(slices.Collect(maps.Values(threadNames(child.PID))), child.Comm)
			if child.PID != os.Getppid() && !slices.Contains(names, ownThreads) {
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
