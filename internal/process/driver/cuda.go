// Package driver calls the CUDA driver and NCCL that the host process has loaded.
// It never loads either itself.
package driver

/*
#cgo LDFLAGS: -ldl
#include <stdlib.h>
#include "calls.h"
*/
import "C"

import (
	_ "embed"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const notReady = 600

//go:embed counter.ptx
var counterPTX string

var loading struct {
	sync.Mutex
	done bool
}

// CUDA is the driver. It works once LoadCUDA has succeeded.
type CUDA struct{}

// LoadCUDA finds the driver's functions, and returns their table for the C front.
func LoadCUDA() (table unsafe.Pointer, err error) {
	loading.Lock()
	defer loading.Unlock()
	if !loading.done {
		switch missing := C.cw_load_cuda(); {
		case missing == nil:
			loading.done = true
		case *missing == 0:
			return nil, core.Errorf(core.Unavailable, "the CUDA driver, libcuda.so.1, is not loaded in this process")
		default:
			return nil, core.Errorf(core.Unavailable, "the CUDA driver, libcuda.so.1, has no %s; collwatch needs CUDA 12.0 or later", C.GoString(missing))
		}
	}
	return unsafe.Pointer(&C.cw_table), nil
}

func check(call string, result C.int) error {
	if result == 0 {
		return nil
	}
	message := fmt.Sprintf("%s returned %s (%d)", call, C.GoString(C.cw_error_name(result)), result)
	return core.Errorf(core.CudaError, "%w", capture.DriverError{Code: int(result), Message: message})
}

// Enter implements capture.Driver.
func (CUDA) Enter(context capture.Context) (int, error) {
	entered := C.cw_enter(C.uintptr_t(context.Handle), C.uint64_t(context.ID))
	return int(entered.value), check("entering the context", entered.result)
}

// Leave implements capture.Driver.
func (CUDA) Leave(mode int) { C.cw_leave(C.int(mode)) }

// Passed implements capture.Driver.
func (CUDA) Passed(mark core.Mark) (bool, error) {
	result := C.cw_query(C.uintptr_t(mark))
	if result == notReady {
		return false, nil
	}
	return result == 0, check("cuEventQuery", result)
}

// NewMark implements capture.Driver.
func (CUDA) NewMark() (core.Mark, error) {
	event := C.cw_new_event()
	return core.Mark(event.value), check("cuEventCreate", event.result)
}

// LoadCounter implements capture.Driver.
func (CUDA) LoadCounter() (capture.Kernel, error) {
	kernel := C.cw_load_kernel(cString(counterPTX), cString(snapshot.MarkKernel))
	return capture.Kernel(kernel.value), check("loading the counter kernel", kernel.result)
}

// Pin implements capture.Driver.
func (CUDA) Pin(memory []byte) (capture.Address, error) {
	address := C.cw_pin(unsafe.Pointer(&memory[0]), C.size_t(len(memory)))
	return capture.Address(address.value), check("cuMemHostRegister", address.result)
}

// CaptureOf implements capture.Driver.
func (CUDA) CaptureOf(stream capture.Stream) (capture.Info, error) {
	info := C.cw_capture_of(C.uintptr_t(stream))
	tail := slices.Clone(unsafe.Slice((*capture.Node)(unsafe.Pointer(info.tail)), info.tail_length))
	return capture.Info{ID: uint64(info.id), Graph: capture.GraphHandle(info.graph), Tail: tail}, check("cuStreamGetCaptureInfo", info.result)
}

// Launch implements capture.Driver.
func (CUDA) Launch(stream capture.Stream, kernel capture.Kernel, counter capture.Address) error {
	return check("cuLaunchKernel", C.cw_launch(C.uintptr_t(stream), C.uintptr_t(kernel), C.uint64_t(counter)))
}

func first(nodes []capture.Node) *C.uintptr_t {
	if len(nodes) == 0 {
		return nil
	}
	return (*C.uintptr_t)(unsafe.Pointer(&nodes[0]))
}

// AddNode implements capture.Driver.
func (CUDA) AddNode(graph capture.GraphHandle, after []capture.Node, kernel capture.Kernel, counter capture.Address) (capture.Node, error) {
	node := C.cw_add_node(C.uintptr_t(graph), first(after), C.size_t(len(after)), C.uintptr_t(kernel), C.uint64_t(counter))
	return capture.Node(node.value), check("cuGraphAddKernelNode", node.result)
}

// Link implements capture.Driver.
func (CUDA) Link(graph capture.GraphHandle, from, to []capture.Node) error {
	if len(from) == 0 {
		return nil
	}
	return check("cuGraphAddDependencies", C.cw_link(C.uintptr_t(graph), first(from), first(to), C.size_t(len(from))))
}

// Unlink implements capture.Driver.
func (CUDA) Unlink(graph capture.GraphHandle, from, to []capture.Node) error {
	if len(from) == 0 {
		return nil
	}
	return check("cuGraphRemoveDependencies", C.cw_unlink(C.uintptr_t(graph), first(from), first(to), C.size_t(len(from))))
}

// Ends implements capture.Driver.
func (CUDA) Ends(graph capture.GraphHandle) (roots, leaves []capture.Node, err error) {
	handle := C.uintptr_t(graph)
	counted := C.cw_nodes(handle, nil, 0)
	if counted.result != 0 || counted.value == 0 {
		return nil, nil, check("cuGraphGetNodes", counted.result)
	}
	nodes := make([]capture.Node, counted.value)
	if err := check("cuGraphGetNodes", C.cw_nodes(handle, first(nodes), C.size_t(len(nodes))).result); err != nil {
		return nil, nil, err
	}
	from, to, _, err := edges(handle)
	if leaves = lastOf(slices.DeleteFunc(slices.Clone(nodes), runsNoKernel), from, to); len(leaves) == 0 {
		leaves = absentFrom(from, nodes)
	}
	return absentFrom(to, nodes), leaves, err
}

func runsNoKernel(node capture.Node) bool {
	const memcpy, memset, host, empty, waitEvent, recordEvent = 1, 2, 3, 5, 6, 7
	switch C.cw_node_type(C.uintptr_t(node)).value {
	case memcpy, memset, host, empty, waitEvent, recordEvent:
		return true
	}
	return false
}

// lastOf returns those of nodes from which no path of edges leads to another of them.
func lastOf(nodes, from, to []capture.Node) []capture.Node {
	before := make(map[capture.Node][]capture.Node, len(to))
	for i, node := range to {
		before[node] = append(before[node], from[i])
	}
	reached := slices.Clone(nodes)
	for i := 0; i < len(reached); i++ {
		reached = append(reached, before[reached[i]]...)
		delete(before, reached[i])
	}
	return absentFrom(reached[len(nodes):], nodes)
}

// FullEdges leaves out programmatic edges, by which a kernel begins before another has ended.
func (CUDA) FullEdges(graph capture.GraphHandle) (from, to []capture.Node, err error) {
	allFrom, allTo, data, err := edges(C.uintptr_t(graph))
	for i := range data {
		if data[i] == 0 {
			from, to = append(from, allFrom[i]), append(to, allTo[i])
		}
	}
	return from, to, err
}

func edges(graph C.uintptr_t) (from, to []capture.Node, data []C.uint64_t, err error) {
	counted := C.cw_edges(graph, nil, nil, nil, 0)
	if n := counted.value; counted.result == 0 && n > 0 {
		from, to, data = make([]capture.Node, n), make([]capture.Node, n), make([]C.uint64_t, n)
		counted = C.cw_edges(graph, first(from), first(to), &data[0], n)
	}
	return from, to, data, check("cuGraphGetEdges", counted.result)
}

// absentFrom returns the nodes that are not among others.
func absentFrom(others, nodes []capture.Node) (absent []capture.Node) {
	present := make(map[capture.Node]struct{}, len(nodes))
	for _, node := range others {
		present[node] = struct{}{}
	}
	for _, node := range nodes {
		if _, found := present[node]; !found {
			absent = append(absent, node)
		}
	}
	return absent
}

// FlagOnDeath implements capture.Driver.
func (CUDA) FlagOnDeath(graph capture.GraphHandle, flag *uint64) error {
	return check("cuGraphRetainUserObject", C.cw_flag_on_death(C.uintptr_t(graph), (*C.uint64_t)(flag)))
}

// BusID is a device's PCI address, or empty. It needs no context.
func BusID(device int) string {
	id := C.cw_bus_id_of(C.int(device))
	return C.GoString(&id.text[0])
}

// cString stays in Go's memory, since C.CString aborts the process if malloc fails.
func cString(text string) *C.char { return (*C.char)(unsafe.Pointer(unsafe.StringData(text + "\x00"))) }
