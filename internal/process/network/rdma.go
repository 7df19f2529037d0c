package network

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// rdmaClass has the adapters of InfiniBand and of RoCE.
const rdmaClass = "/sys/class/infiniband"

// errorCounters count a link's faults, and not congestion or a receiver that is not ready.
var errorCounters = []string{
	"counters/link_downed", "counters/link_error_recovery", "counters/symbol_error", "counters/port_rcv_errors",
	"hw_counters/local_ack_timeout_err",
}

// Counters are by name.
type Counters map[string]uint64

func readWord(folder, name string) string {
	text, _ := os.ReadFile(filepath.Join(folder, name))
	return strings.TrimSpace(string(text))
}

// isActive takes ACTIVE_DEFER for down: the link has failed, and has a moment to recover.
func isActive(state string) bool { return strings.HasSuffix(state, ": ACTIVE") }

func readCounters(port string) Counters {
	counters := Counters{}
	for _, file := range errorCounters {
		if count, err := strconv.ParseUint(readWord(port, file), 10, 64); err == nil {
			counters[filepath.Base(file)] = count
		}
	}
	return counters
}

func activePorts(class string) map[string]Counters {
	active := map[string]Counters{}
	ports, _ := filepath.Glob(class + "/*/ports/*")
	for _, port := range ports {
		if isActive(readWord(port, "state")) {
			active[strings.Replace(strings.TrimPrefix(port, class+"/"), "/ports/", ":", 1)] = readCounters(port)
		}
	}
	return active
}

// portsChangedSince says nothing of a port that can no longer be read: its adapter may have gone to another container.
func portsChangedSince(class string, start map[string]Counters) (changed []snapshot.Port) {
	for _, name := range slices.Sorted(maps.Keys(start)) {
		folder := filepath.Join(class, strings.Replace(name, ":", "/ports/", 1))
		state := readWord(folder, "state")
		port := snapshot.Port{Name: name, Down: state != "" && !isActive(state), Errors: Counters{}}
		for counter, count := range readCounters(folder) {
			if before, known := start[name][counter]; known && count > before {
				port.Errors[counter] = count - before
			}
		}
		if port.Down || len(port.Errors) > 0 {
			changed = append(changed, port)
		}
	}
	return changed
}
