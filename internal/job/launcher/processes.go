package launcher

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/collwatch/collwatch/internal/settings"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func procFile(pid int, name string) []byte {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return content
}

// GetenvOf reads the environment with which another process was started.
func GetenvOf(pid int) func(string) string {
	env := map[string]string{}
	for entry := range strings.SplitSeq(string(procFile(pid, "environ")), "\x00") {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return settings.Carried(func(name string) string { return env[name] })
}

// placeOf is the place that a process was started with.
func placeOf(pid int) Place {
	place, err := Find(GetenvOf(pid), "")
	if err != nil {
		return Place{Rank: snapshot.Unknown}
	}
	return place
}

// secondNumber is 0 where there is none.
func secondNumber(text []byte) (number int) {
	if fields := strings.Fields(string(text)); len(fields) > 1 {
		number, _ = strconv.Atoi(fields[1])
	}
	return number
}

func parentOf(pid int) int {
	stat := procFile(pid, "stat")
	return secondNumber(stat[bytes.LastIndexByte(stat, ')')+1:])
}

func residentPages(pid int) int { return secondNumber(procFile(pid, "statm")) }

// isWatched is true of a process that is exiting too, whose maps are empty.
func isWatched(pid int) bool {
	maps := procFile(pid, "maps")
	return len(maps) == 0 || bytes.Contains(maps, []byte("/libcollwatch-go.so"))
}

// family has each process's children.
type family map[int][]int

func readFamily() family {
	children := family{}
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		parent := parentOf(pid)
		children[parent] = append(children[parent], pid)
	}
	return children
}

// from returns a process and all below it.
func (f family) from(pid int) []int {
	found := []int{pid}
	for i := 0; i < len(found); i++ {
		found = append(found, f[found[i]]...)
	}
	return found
}
