package launcher

import (
	"fmt"
	"os"
	"regexp"
)

var controlPort = regexp.MustCompile(`hydra_pmi_proxy\x00(?:.*\x00)?--control-port\x00([^\x00]+)`)

// hydraControlPort is where the mpiexec listens that started pid or its ancestor. MPICH puts no
// name for the job in the environment, but each host's proxy has this on its command line.
func hydraControlPort(pid int) string {
	words, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if found := controlPort.FindSubmatch(words); found != nil {
		return string(found[1])
	}
	if parent := parentOf(pid); parent > 0 {
		return hydraControlPort(parent)
	}
	return ""
}
