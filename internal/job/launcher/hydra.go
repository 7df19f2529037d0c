package launcher

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
)

var (
	controlPort = regexp.MustCompile(`hydra_pmi_proxy\x00(?:.*\x00)?--control-port\x00([^\x00]+)`)
	parentPID   = regexp.MustCompile(`(?m)^PPid:\s*(\d+)`)
)

// hydraControlPort is where the mpiexec listens that started pid or its ancestor. MPICH puts no
// name for the job in the environment, but each host's proxy has this on its command line.
func hydraControlPort(pid int) string {
	words, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if found := controlPort.FindSubmatch(words); found != nil {
		return string(found[1])
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	found := parentPID.FindSubmatch(status)
	if found == nil {
		return ""
	}
	parent, _ := strconv.Atoi(string(found[1]))
	return hydraControlPort(parent)
}
