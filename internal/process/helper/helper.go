// Package helper is the library's side of collwatch-helper, which does what could block or crash a rank.
// It gets its task as an argument and a Request on standard input, and answers in JSON.
package helper

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/process/network"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// The tasks.
const (
	InspectTask      = "inspect"
	ObserveTask      = "observe"
	ActivityTask     = "activity"
	GPUsTask         = "gpus"
	DumpTask         = "dump"
	KillChildrenTask = "kill-children"
	HookTask         = "hook"
)

const (
	// Grace is the time past its limit that the helper has to answer.
	Grace = 300 * time.Millisecond
	// NotAllowed is a reason for having no stack.
	NotAllowed = "the system does not let one process read another (see kernel.yama.ptrace_scope, and the container's seccomp profile)"

	// HookLimit is how long the user's command may take.
	HookLimit    = 30 * time.Second
	inspectLimit = 3 * time.Second
	killLimit    = 100 * time.Millisecond
	maxAnswer    = 1 << 20
)

// Request has the fields that its task needs.
type Request struct {
	Limit, Span time.Duration
	PID         int
	Latecomers  []int
	InStep      bool
	GPUs        []snapshot.GPU
	Network     network.Start
	File        string
	Command     string
	Verdict     []byte
}

// Helper runs the program. Each method returns within a few seconds, whatever that does.
type Helper struct {
	Path string
	// Environ reads the host's environment as it is now.
	Environ func() []string
}

// Inspect never returns nil. Of each GPU, it needs the device and the bus id.
func (h Helper) Inspect(gpus []snapshot.GPU, latecomers []int, inStep bool) *snapshot.Inspection {
	request := Request{Limit: inspectLimit, PID: os.Getpid(), GPUs: gpus, Latecomers: latecomers, InStep: inStep, Network: network.OwnStart()}
	for again := true; ; again = false {
		found := &snapshot.Inspection{}
		if err := h.run(InspectTask, request, found); err != nil {
			return &snapshot.Inspection{NoStack: err.Error(), GPUs: gpus}
		}
		// Yama then lets descendants in. This comes second, since it would replace a wider permission, such as MPI's.
		if !again || found.NoStack != NotAllowed || unix.Prctl(unix.PR_SET_PTRACER, uintptr(os.Getpid()), 0, 0, 0) != nil {
			return found
		}
	}
}

// Observe looks at another process for a span. It never returns nil.
func (h Helper) Observe(pid int, span time.Duration) *snapshot.Sight {
	sight := &snapshot.Sight{}
	if err := h.run(ObserveTask, Request{Limit: span + 2*inspectLimit, Span: span, PID: pid}, sight); err != nil {
		sight.Inspection.NoStack = err.Error()
	}
	return sight
}

// Activity is nil if the helper does not answer.
func (h Helper) Activity() *snapshot.Activity { return h.ActivityOf(os.Getpid()) }

// AskAboutGPUs fills in what NVML answers in time.
func (h Helper) AskAboutGPUs(gpus []snapshot.GPU) []snapshot.GPU {
	_ = h.run(GPUsTask, Request{Limit: inspectLimit, GPUs: gpus}, &gpus)
	return gpus
}

// KillChildren kills those that could keep the process's GPU in use.
func (h Helper) KillChildren() {
	if unix.Waitid(unix.P_ALL, 0, nil, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) == unix.ECHILD {
		return
	}
	_ = h.run(KillChildrenTask, Request{Limit: killLimit, PID: os.Getpid()}, new(any))
}

// StartHook starts the user's command, which outlives the process. The helper keeps lock open, unless
// that is nil, and writes to it when the command has ended.
func (h Helper) StartHook(command string, verdict []byte, lock *os.File) error {
	_, err := h.exchange(HookTask, Request{Limit: HookLimit, Command: command, Verdict: verdict}, lock)
	return err
}
