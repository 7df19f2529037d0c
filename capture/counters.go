package capture

import (
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/core"
)

const slotsPerChunk = 4096

// Counters is a context's counter kernel and the memory that it counts in. It lasts as
// long as the process, since graphs go on counting after a shutdown. The memory is mapped
// here and only lent to CUDA, so it stays readable after the context is destroyed.
type Counters struct {
	loading sync.Mutex // held across driver calls, so the watchdog never takes it
	kernel  Kernel
	// probe is an event that is never recorded: see Poll.
	probe atomic.Uintptr

	mu   sync.Mutex
	free []slot
	// orphans are the slots of graphs that nobody watches, each graph's first slot first.
	orphans [][]slot
}

// Prepare loads the kernel ahead of the first capture, while the GPU is likely to be idle.
func (g *GPU) Prepare(ledger Ledger) error {
	return g.inside(func() error { return g.load(ledger) })
}

// load refuses while eager work is unfinished: loading waits for every kernel, and that work may
// be waiting for this thread's next launch. The caller has entered the context.
func (g *GPU) load(ledger Ledger) error {
	c := g.Counters
	c.loading.Lock()
	defer c.loading.Unlock()
	if c.kernel != 0 {
		return nil
	}
	if err := (&Looker{Ledger: ledger}).Look(g, nil, everything); err != nil {
		return err
	}
	var waiting bool
	update(ledger, func(registry *core.Registry) { waiting = g.Device.Waiting(registry.Ticket()) })
	if waiting {
		return core.Errorf(core.Unavailable, "the kernel that counts replays cannot be loaded while eager work is unfinished")
	}
	kernel, err := g.Driver.LoadCounter()
	if err != nil {
		return err
	}
	if err = c.grow(g.Driver); err == nil {
		c.kernel = kernel
	}
	return err
}

func (c *Counters) grow(driver Driver) error {
	const cellSize = int(unsafe.Sizeof(cell{}))
	memory, err := unix.Mmap(-1, 0, slotsPerChunk*cellSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return core.Errorf(core.Unavailable, "no memory for replay counters: %w", err)
	}
	// After a fork, copy-on-write could part this process from the pages that the GPU writes.
	_ = unix.Madvise(memory, unix.MADV_DONTFORK)
	address, err := driver.Pin(memory)
	if err != nil {
		_ = unix.Munmap(memory)
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for offset := len(memory) - cellSize; offset >= 0; offset -= cellSize {
		c.free = append(c.free, slot{cell: (*cell)(unsafe.Pointer(&memory[offset])), address: address + Address(offset), owner: c})
	}
	return nil
}

// take returns a zeroed slot. The caller has entered the context.
func (c *Counters) take(driver Driver) (slot, error) {
	for {
		if s, found := c.pop(); found {
			*s.cell, s.seen = cell{}, totals{}
			return s, nil
		}
		if c.reclaimOrphans() {
			continue
		}
		if err := c.grow(driver); err != nil {
			return slot{}, err
		}
	}
}

func (c *Counters) pop() (s slot, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := len(c.free) - 1; last >= 0 {
		s, c.free = c.free[last], c.free[:last]
		return s, true
	}
	return s, false
}

func (s slot) release() {
	s.owner.mu.Lock()
	defer s.owner.mu.Unlock()
	s.owner.free = append(s.owner.free, s)
}

func (c *Counters) adopt(slots []slot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.orphans = append(c.orphans, slots)
}

func (c *Counters) reclaimOrphans() bool {
	var dead []slot
	c.mu.Lock()
	c.orphans = slices.DeleteFunc(c.orphans, func(slots []slot) bool {
		gone := slots[0].isDead()
		if gone {
			dead = append(dead, slots...)
		}
		return gone
	})
	c.mu.Unlock()
	for _, s := range dead {
		s.release()
	}
	return len(dead) > 0
}
