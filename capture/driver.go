// Package capture drains eager work before a capture, and puts into graphs the marks
// by which their replays are watched.
package capture

import "github.com/collwatch/collwatch/core"

// Handles of the CUDA driver.
type (
	// Stream is a CUstream.
	Stream = uintptr
	// GraphHandle is a CUgraph.
	GraphHandle = uintptr
	// Node is a CUgraphNode.
	Node = uintptr
	// Kernel is a CUfunction.
	Kernel = uintptr
	// Address is a CUdeviceptr.
	Address = uint64
)

// Context is a CUDA context. Its ID changes when a reset brings the handle back.
type Context struct {
	Handle uintptr
	ID     uint64
}

// Info describes the capture that a stream is in.
type Info struct {
	// ID is 0 unless a valid capture is under way.
	ID    uint64
	Graph GraphHandle
	// Tail is what the stream's next node will depend on.
	Tail []Node
}

// Driver is the part of CUDA that collwatch uses off the launch path. All other methods
// belong between Enter and Leave, on one OS thread.
type Driver interface {
	// Enter makes a context current and takes the thread out of global capture mode.
	Enter(context Context) (mode int, err error)
	Leave(mode int)
	// Passed asks whether the GPU has passed a mark.
	Passed(mark core.Mark) (bool, error)
	// NewMark makes an event.
	NewMark() (core.Mark, error)

	// LoadCounter loads the kernel that adds a mark to a counter: see total.
	LoadCounter() (Kernel, error)
	// Pin lets the GPU write to memory.
	Pin(memory []byte) (Address, error)
	CaptureOf(stream Stream) (Info, error)
	Launch(stream Stream, kernel Kernel, counter Address) error
	AddNode(graph GraphHandle, after []Node, kernel Kernel, counter Address) (Node, error)
	Link(graph GraphHandle, from, to []Node) error
	Unlink(graph GraphHandle, from, to []Node) error
	// Ends returns the nodes with no predecessor, and the last that run kernels. A mark behind a
	// copy or an event would hold up other streams while a kernel before that waits.
	Ends(graph GraphHandle) (roots, leaves []Node, err error)
	// FullEdges lists the edges by which one node waits for the whole of another.
	FullEdges(graph GraphHandle) (from, to []Node, err error)
	// FlagOnDeath sets *flag, which is not Go memory, once the graph and its copies are gone.
	FlagOnDeath(graph GraphHandle, flag *uint64) error

	// NewStream makes one that waits for no other.
	NewStream() (Stream, error)
	// DumpAtFault has the driver write a core dump, without the GPU's memory, when a kernel next faults.
	DumpAtFault(file string) error
}

// Ledger guards the registry. Lock also brings it up to date with the launching threads.
// Nobody calls the driver with the lock held.
type Ledger interface {
	Lock() *core.Registry
	Unlock()
}

// GPU is a context with its place in the registry.
type GPU struct {
	Context  Context
	Driver   Driver
	Device   *core.Device
	Counters *Counters
}

// inside runs calls in the GPU's context, out of global capture mode.
func (g *GPU) inside(calls func() error) error {
	mode, err := g.Driver.Enter(g.Context)
	if err != nil {
		return err
	}
	defer g.Driver.Leave(mode)
	return calls()
}

func update(ledger Ledger, change func(*core.Registry)) {
	registry := ledger.Lock()
	defer ledger.Unlock()
	change(registry)
}
