package launcher

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Latecomers finds the job's other ranks on this host that `collwatch run` has started, and in
// which no process has loaded the watchdog. Of a rank's processes, the largest stands for it.
func Latecomers(own Place, self snapshot.Process) []snapshot.Process {
	late, sizes, watched := map[int]snapshot.Process{}, map[int]int{}, map[int]bool{own.Rank: true}
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		place, found := placeOf(pid)
		if !found || place.Job != own.Job || place.Attempt != own.Attempt || place.WorldSize != own.WorldSize || watched[place.Rank] {
			continue
		}
		mappings, err := os.ReadFile(folder + "/maps")
		if err != nil {
			continue
		}
		watched[place.Rank] = bytes.Contains(mappings, []byte("/libcollwatch-go.so"))
		if watched[place.Rank] {
			delete(late, place.Rank)
		} else if size := residentPages(folder); size > sizes[place.Rank] {
			late[place.Rank], sizes[place.Rank] = snapshot.Process{Host: self.Host, PID: pid, Rank: place.Rank, WorldSize: place.WorldSize}, size
		}
	}
	return slices.SortedFunc(maps.Values(late), func(a, b snapshot.Process) int { return a.Rank - b.Rank })
}

// GetenvOf reads the environment with which another process was started.
func GetenvOf(pid int) func(string) string {
	environ, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ")
	env := map[string]string{}
	for entry := range strings.SplitSeq(string(environ), "\x00") {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return func(name string) string { return env[name] }
}

func placeOf(pid int) (place Place, found bool) {
	getenv := GetenvOf(pid)
	if getenv("COLLWATCH_RUN_ID") == "" {
		return place, false
	}
	place, err := Find(getenv, "")
	return place, err == nil && place.Rank != snapshot.Unknown
}

func residentPages(folder string) (pages int) {
	text, _ := os.ReadFile(folder + "/statm")
	if fields := strings.Fields(string(text)); len(fields) > 1 {
		pages, _ = strconv.Atoi(fields[1])
	}
	return pages
}
