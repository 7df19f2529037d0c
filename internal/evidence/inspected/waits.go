package inspected

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// These stand for calls of which only the library is known.
const inCUDA, inNCCL, inPyTorch = "CUDA", "NCCL", "PyTorch"

var (
	distributedFile = regexp.MustCompile(`/torch/distributed/(distributed_c10d|rendezvous|_functional_collectives)\.py$`)
	torchLibrary    = regexp.MustCompile(`^lib(torch|c10|gloo)`)
	// pythonLibrary is the interpreter, and the modules that come with it.
	pythonLibrary = regexp.MustCompile(`^(lib)?python3|^(select|_socket|_ssl|_queue|_multiprocessing)\.cpython`)
)

// waitIn names the call in which a thread waits for its peers or its GPU, as far as Python's frames show one.
func waitIn(stack snapshot.Stack) (call string) {
	for i, f := range stack {
		switch {
		case !strings.Contains(f.File, "/torch/") || f.IsOwn():
			return call
		case distributedFile.MatchString(f.File), i == 0 && f.Function == "synchronize":
			call = f.Function
		}
	}
	return call
}

func (p *Process) isOnlyIn(library func(string) bool) bool {
	return len(p.Libraries) > 0 && !slices.ContainsFunc(p.Libraries, func(name string) bool { return !library(name) })
}

func named(prefix string) func(string) bool {
	return func(library string) bool { return strings.HasPrefix(library, prefix) }
}

func (p *Process) doing() snapshot.Doing {
	return cmp.Or(p.Inspection.Activity, &snapshot.Activity{}).Own
}

func (p *Process) hasChangedLine() bool {
	now := p.Inspection.Stack.Own()
	return len(now) > 0 && slices.ContainsFunc(p.Earlier, func(stack snapshot.Stack) bool { return !slices.Equal(stack.Own(), now) })
}

// hasMoved takes a thread that has woken inside PyTorch for one that has come back to the same line.
func (p *Process) hasMoved() bool {
	return p.hasChangedLine() || p.Woke && p.isOnlyIn(torchLibrary.MatchString)
}

// wait names the call in which the process has waited for its peers or its GPU all the time, or is empty.
func (p *Process) wait() string {
	switch call := waitIn(p.Inspection.Stack); {
	case p.Stopped || p.hasMoved():
		return ""
	case call != "":
		return call
	case p.isOnlyIn(named("libcuda.")):
		return inCUDA
	case p.isOnlyIn(named("libnccl.")):
		return inNCCL
	case p.isOnlyIn(torchLibrary.MatchString) && p.doing() == "":
		return inPyTorch
	}
	// An inference engine leaves the wait for a step's result to another thread.
	if slices.ContainsFunc(p.Inspection.Others, func(t snapshot.Thread) bool { return waitIn(t.Stack) == "synchronize" }) {
		return "synchronize"
	}
	return ""
}

// standsOnItsOwn reports whether the process has stayed at one line, and is sure to be in no call of CUDA's, NCCL's or PyTorch's.
func (p *Process) standsOnItsOwn() bool {
	return len(p.Inspection.Stack) > 0 && !p.hasMoved() && p.wait() == "" && p.isOnlyIn(pythonLibrary.MatchString) &&
		!slices.ContainsFunc(p.Inspection.Others, func(t snapshot.Thread) bool { return waitIn(t.Stack) != "" })
}
