package fakegpu

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/collwatch/collwatch/capture"
)

// Graph is a CUDA graph together with its executable.
type Graph struct {
	Handle capture.GraphHandle

	driver    *Driver
	captureID uint64
	tails     map[capture.Stream][]capture.Node
	nodes     map[capture.Node]*node
	flags     []*uint64
}

type node struct {
	after []capture.Node
	// counter is 0 in the program's own kernels.
	counter capture.Address
	done    bool
}

// Capture begins a capture on streams, into a graph that takes over handle.
func (d *Driver) Capture(handle capture.GraphHandle, streams ...capture.Stream) *Graph {
	d.mu.Lock()
	defer d.mu.Unlock()
	g := &Graph{
		Handle: handle, driver: d, captureID: uint64(d.newHandle()),
		tails: map[capture.Stream][]capture.Node{}, nodes: map[capture.Node]*node{},
	}
	d.graphs[handle] = g
	for _, stream := range streams {
		d.capturing[stream] = g
	}
	return g
}

func (g *Graph) lock() (unlock func()) {
	g.driver.mu.Lock()
	return g.driver.mu.Unlock
}

func (g *Graph) add(after []capture.Node, counter capture.Address) capture.Node {
	id := g.driver.newHandle()
	g.nodes[id] = &node{after: slices.Clone(after), counter: counter}
	return id
}

func (g *Graph) launch(stream capture.Stream, counter capture.Address) capture.Node {
	id := g.add(g.tails[stream], counter)
	g.tails[stream] = []capture.Node{id}
	return id
}

// Kernel captures one of the program's kernels.
func (g *Graph) Kernel(stream capture.Stream) capture.Node {
	defer g.lock()()
	return g.launch(stream, 0)
}

// Join makes a stream wait for another.
func (g *Graph) Join(stream, other capture.Stream) {
	defer g.lock()()
	g.tails[stream] = slices.Concat(g.tails[stream], g.tails[other])
}

// Move hangs a node behind one other alone.
func (g *Graph) Move(id, after capture.Node) {
	defer g.lock()()
	g.nodes[id].after = []capture.Node{after}
}

// End ends the capture. An invalidated one looks the same.
func (g *Graph) End() {
	defer g.lock()()
	for stream, capturing := range g.driver.capturing {
		if capturing == g {
			delete(g.driver.capturing, stream)
		}
	}
}

// After returns the nodes that a node depends on.
func (g *Graph) After(id capture.Node) []capture.Node {
	defer g.lock()()
	return slices.Clone(g.nodes[id].after)
}

// Marks returns the counter kernels, oldest first.
func (g *Graph) Marks() (marks []capture.Node) {
	defer g.lock()()
	for id, n := range g.nodes {
		if n.counter != 0 {
			marks = append(marks, id)
		}
	}
	slices.Sort(marks)
	return marks
}

// Replay takes the replay in flight, or a new one, as far as it gets while some nodes are stuck.
func (g *Graph) Replay(stuck ...capture.Node) {
	defer g.lock()()
	unfinished := func(id capture.Node) bool { return !g.nodes[id].done }
	for moved := true; moved; {
		moved = false
		for id, n := range g.nodes {
			if !n.done && !slices.Contains(stuck, id) && !slices.ContainsFunc(n.after, unfinished) {
				n.done, moved = true, true
				g.driver.count(n.counter)
			}
		}
	}
	if len(stuck) == 0 {
		for _, n := range g.nodes {
			n.done = false
		}
	}
}

// Destroy ends the life of the graph and its executable.
func (g *Graph) Destroy() {
	defer g.lock()()
	for _, flag := range g.flags {
		atomic.StoreUint64(flag, 1)
	}
}

func (d *Driver) count(counter capture.Address) {
	if counter != 0 {
		atomic.AddUint64((*uint64)(unsafe.Pointer(&d.pinned[counter>>32-1][uint32(counter)])), 1)
	}
}
