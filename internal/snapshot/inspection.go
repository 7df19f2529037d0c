package snapshot

import (
	"path"
	"slices"
	"strings"
)

// Inspection is what was found out about a process once its job was in trouble.
type Inspection struct {
	// Stack is the main thread's, or else NoStack says why there is none.
	Stack   Stack  `json:"stack,omitempty"`
	NoStack string `json:"no_stack,omitempty"`
	// InDriver says that the main thread stays inside CUDA's driver, or stays out of it. It is nil if
	// that is not known, and outside an engine's step.
	InDriver *bool `json:"in_driver,omitempty"`
	// Others are the threads and children that the main thread may be waiting for.
	Others []Thread `json:"others,omitempty"`
	// Calls are the last operations for which the framework has recorded a stack, oldest first.
	Calls    []Call    `json:"calls,omitempty"`
	GPUs     []GPU     `json:"gpus,omitempty"`
	Activity *Activity `json:"activity,omitempty"`
	// Network is nil if nothing is wrong with it.
	Network *Network `json:"network,omitempty"`
	// Latecomers are by pid.
	Latecomers map[int]*Inspection `json:"latecomers,omitempty"`
}

// Thread is one of a process's, or the main one of a child.
type Thread struct {
	// Name is a phrase, such as `thread "saver"` or "child 4711".
	Name  string `json:"name"`
	Stack Stack  `json:"stack"`
}

// Call is where the program issued an operation.
type Call struct {
	// Op has no number. Seqs are the framework's own, for each time that it made this collective from this place.
	Op   Op       `json:"op"`
	Seqs []uint64 `json:"seqs,omitempty"`
	// OnHost is as in Group.
	OnHost  bool  `json:"on_host,omitempty"`
	Pending bool  `json:"pending,omitempty"`
	Stack   Stack `json:"stack"`
}

// Disputed is where a process issued the collectives of a group from the one numbered From, among which is
// the first that its peers disagree on.
type Disputed struct {
	// Group is the name.
	Group string `json:"group"`
	From  uint64 `json:"from"`
	Calls []Call `json:"calls,omitempty"`
}

// GPU is what NVML and the kernel's log say about one.
type GPU struct {
	Device int    `json:"device"`
	UUID   string `json:"uuid,omitempty"`
	BusID  string `json:"bus_id,omitempty"`
	// Troubles are phrases. Broken says that one of them is the hardware's, and no program can cause it.
	Troubles []string `json:"troubles,omitempty"`
	Broken   bool     `json:"broken,omitempty"`
	// ClockMHz is that of its multiprocessors.
	ClockMHz    int `json:"clock_mhz,omitempty"`
	MaxClockMHz int `json:"max_clock_mhz,omitempty"`
}

// MarkKernel is collwatch's own, which a dump leaves out.
const MarkKernel = "collwatch_mark"

// GPUDump is what ran on the GPU just before the process was ended.
type GPUDump struct {
	Kernels []string `json:"kernels,omitempty"`
	// Error says why that is not known.
	Error string `json:"error,omitempty"`
}

// Frame is a place in the program. Without a line, File is the library or executable.
type Frame struct {
	Function string `json:"function"`
	File     string `json:"file"`
	Line     int    `json:"line"`
}

// Stack has the innermost frame first.
type Stack []Frame

// MaxFrames is how many frames of a stack are kept.
const MaxFrames = 32

var (
	libraryFolders = []string{"/site-packages/", "/dist-packages/", "/lib/python3", "/lib64/python3", "/include/c++/"}
	systemFolders  = []string{"<", "/usr/include/", "/usr/lib", "/usr/local/lib", "/usr/local/cuda", "/lib/", "/lib64/"}
	libraryNames   = []string{"libcuda", "libnccl", "libstdc++", "libc.so"}
)

// IsCollwatch reports whether the frame is one of the wrappers that stand between a program and what it calls.
func (f Frame) IsCollwatch() bool {
	return strings.Contains(f.File, "/collwatch/pytorch/") || strings.Contains(f.File, "/collwatch/_") || strings.HasPrefix(path.Base(f.File), "libcollwatch")
}

// IsOwn tells the program's own code from what it has installed.
func (f Frame) IsOwn() bool {
	// Without debugging information, only its name shows that a function is the C++ library's or the runtime's.
	reserved := f.Line == 0 && (strings.HasPrefix(f.Function, "std::") || strings.HasPrefix(f.Function, "_"))
	return f.File != "" && !reserved && !f.IsCollwatch() &&
		!slices.ContainsFunc(libraryFolders, func(folder string) bool { return strings.Contains(f.File, folder) }) &&
		!slices.ContainsFunc(systemFolders, func(folder string) bool { return strings.HasPrefix(f.File, folder) }) &&
		!slices.ContainsFunc(libraryNames, func(name string) bool { return strings.HasPrefix(path.Base(f.File), name) })
}

// Own returns the program's own frames; or, where it has none, as when it is installed itself, all but collwatch's.
func (s Stack) Own() Stack {
	if slices.ContainsFunc(s, Frame.IsOwn) {
		return slices.DeleteFunc(slices.Clone(s), func(f Frame) bool { return !f.IsOwn() })
	}
	if rest := slices.DeleteFunc(slices.Clone(s), Frame.IsCollwatch); len(rest) > 0 {
		return rest
	}
	return s
}

// Trim keeps MaxFrames. It drops the outermost frames of libraries first.
func (s Stack) Trim() Stack {
	for i := len(s) - 1; i > 0 && len(s) > MaxFrames; i-- {
		if !s[i].IsOwn() {
			s = slices.Delete(s, i, i+1)
		}
	}
	return s[:min(len(s), MaxFrames)]
}
