package capture

import (
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/collwatch/collwatch/core"
)

// cell is memory that the GPU and the driver write, so it is read with plain atomics. The
// kernel in internal/process/driver knows its size.
type cell struct {
	// begins counts a track's first step, and steps all its others.
	begins, steps, ends uint64
	// dead is set when the graph is gone. Only a graph's first cell uses it.
	dead uint64
}

func (c *cell) load() cell {
	return cell{atomic.LoadUint64(&c.begins), atomic.LoadUint64(&c.steps), atomic.LoadUint64(&c.ends), atomic.LoadUint64(&c.dead)}
}

// total follows a counter, whose halves wrap: the low one counts marks, and the high one the time that led up to each.
type total struct {
	word, count uint64
	time        time.Duration
}

type totals struct{ begins, steps, ends total }

func (t *total) follow(counter *uint64) {
	const unit = 1024 * time.Nanosecond
	more := atomic.LoadUint64(counter) - t.word
	t.word += more
	t.count += uint64(uint32(more))
	t.time += time.Duration(int32(more>>32)) * unit
}

// slot is a track's counters.
type slot struct {
	*cell
	address Address
	owner   *Counters
	// The ledger's lock guards seen.
	seen totals
}

func (s *slot) beginsAddress() Address { return s.address + Address(unsafe.Offsetof(cell{}.begins)) }
func (s *slot) stepsAddress() Address  { return s.address + Address(unsafe.Offsetof(cell{}.steps)) }
func (s *slot) endsAddress() Address   { return s.address + Address(unsafe.Offsetof(cell{}.ends)) }
func (s *slot) isDead() bool           { return atomic.LoadUint64(&s.dead) != 0 }

func (s *slot) observe(registry *core.Registry, track *core.Track) {
	seen := &s.seen
	seen.ends.follow(&s.ends)
	seen.steps.follow(&s.steps)
	seen.begins.follow(&s.begins)
	registry.Observe(track, seen.begins.count+seen.steps.count, seen.ends.count)
	registry.TimeReplays(track, seen.steps.time+seen.ends.time)
}
