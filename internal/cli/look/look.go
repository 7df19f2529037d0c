package look

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/collwatch/collwatch/internal/evidence/inspected"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/process/helper"
)

// span is how long a rank must stand still to be taken for stuck.
const span = 5 * time.Second

// Inspect returns within 15 s.
func (j Job) Inspect(h helper.Helper) *inspected.Host {
	host := &inspected.Host{
		Version: inspected.Version, Job: j.name(), TakenAt: time.Now().UnixMilli(), SpanMs: span.Milliseconds(),
		Processes: make([]inspected.Process, len(j.ranks)),
	}
	var looks sync.WaitGroup
	for i, p := range j.ranks {
		looks.Go(func() {
			seen := inspected.Process{Process: flightrecorder.Identify(p.pid), Sight: *h.Observe(p.pid, span), OwnPID: p.ownPID, Stopped: p.stopped}
			if seen.Rank, seen.WorldSize = p.rank, p.size; seen.Inspection.NoStack == helper.NotAllowed {
				seen.ToAllow = p.toAllow()
			}
			host.Processes[i] = seen
		})
	}
	var err error
	if host.RAS, err = j.askRAS(); err != nil {
		host.NoRAS = err.Error()
	}
	looks.Wait()
	return host
}

// toAllow says what would let the process be read.
func (p *process) toAllow() string {
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	switch level := strings.TrimSpace(string(scope)); {
	case p.uid != uint64(os.Getuid()) && os.Getuid() != 0:
		return fmt.Sprintf("To have the stacks, run this as the job's user, whose id is %d, or with sudo and the pid %d.", p.uid, p.pid)
	case (level == "1" || level == "2") && os.Getuid() != 0:
		return fmt.Sprintf("To have the stacks, run this with sudo and the pid %d, or after 'sudo sysctl kernel.yama.ptrace_scope=0'.", p.pid)
	}
	return "To have the stacks, run this with the capability SYS_PTRACE: as root on the host, or in 'kubectl debug --profile=general --target=CONTAINER'."
}
