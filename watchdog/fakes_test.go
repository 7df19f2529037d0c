package watchdog

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/atomic"
	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/testing/fakegpu"
)

// journal is what the watchdog did to the outside, in order.
type journal struct {
	mu      sync.Mutex
	entries []string
}

func (j *journal) add(entry string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

// with returns the entries that contain any of texts.
func (j *journal) with(texts ...string) []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(j.entries), func(entry string) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(entry, text) })
	})
}

// hook is a place in a fake where a test may block or panic.
type hook struct{ atomic.Pointer[func()] }

func (h *hook) set(f func()) { h.Store(&f) }

func (h *hook) run() {
	if f := h.Load(); f != nil {
		(*f)()
	}
}

// fakeHost is the front. Like the real one, it records a mark again as soon as it has it back.
type fakeHost struct {
	t               *testing.T
	log             *journal
	driver          *fakegpu.Driver
	counters        [2]capture.Counters
	onPrint, onTake hook
	exitCode        atomic.Int64

	mu      sync.Mutex
	records []Record
	lent    map[core.Mark]int // the context of each mark that the watchdog has
	spare   [2][]core.Mark
	refused []core.GroupID
	idle    bool
}

func (h *fakeHost) lend(context int) (mark core.Mark) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if spare := h.spare[context]; len(spare) > 0 {
		mark, h.spare[context] = spare[len(spare)-1], spare[:len(spare)-1]
	}
	mark = h.driver.Record(mark)
	h.lent[mark] = context
	return mark
}

func (h *fakeHost) Recycle(index int, marks []core.Mark) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, mark := range marks {
		if context, lent := h.lent[mark]; !lent || context != index {
			h.t.Errorf("mark %d came back twice, or to the wrong context", mark)
		}
		delete(h.lent, mark)
	}
	h.spare[index] = append(h.spare[index], marks...)
}

func (h *fakeHost) put(record Record) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.records, h.idle = append(h.records, record), false
}

func (h *fakeHost) Take(buffer []Record) int {
	h.onTake.run()
	h.mu.Lock()
	defer h.mu.Unlock()
	n := copy(buffer, h.records)
	h.records = slices.Delete(h.records, 0, n)
	return n
}

func (h *fakeHost) NoteIdle() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.idle = len(h.records) == 0
}

func (h *fakeHost) Refuse(group core.GroupID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refused = append(h.refused, group)
}

type frontState struct {
	marksLent int
	refused   []core.GroupID
	idle      bool
}

func (h *fakeHost) state() frontState {
	h.mu.Lock()
	defer h.mu.Unlock()
	return frontState{len(h.lent), slices.Sorted(slices.Values(h.refused)), h.idle}
}

func contextAt(index int) capture.Context { return capture.Context{Handle: uintptr(index + 1)} }

func (h *fakeHost) Context(index int) (capture.Context, int, *capture.Counters) {
	return contextAt(index), index, &h.counters[index]
}

func (h *fakeHost) Exit(code int) {
	h.exitCode.Store(int64(code))
	h.log.add("host.Exit")
	runtime.Goexit()
}

// Doze always takes some time, since the bubble's clock stands still for a spinning goroutine.
func (h *fakeHost) Doze(d time.Duration) { time.Sleep(max(d, time.Millisecond)) }
func (h *fakeHost) Print(line string)    { h.onPrint.run(); h.log.add(line) }
func (h *fakeHost) TurnOff()             { h.log.add("host.TurnOff") }
func (h *fakeHost) Thread() uint64       { return uint64(unix.Gettid()) }
func (h *fakeHost) Getenv(string) string { return "" }

type fakePeers struct {
	log       *journal
	onConsult hook
	onNews    hook
	ticks     atomic.Int64
	inHand    atomic.String
}

func (p *fakePeers) WorkInHand() string               { return p.inHand.Load() }
func (p *fakePeers) Rank() int                        { return 3 }
func (p *fakePeers) Tick(uint64)                      { p.ticks.Inc() }
func (p *fakePeers) Reported()                        { p.onNews.run() }
func (p *fakePeers) Poke()                            {}
func (p *fakePeers) Consult(time.Duration)            { p.log.add("peers.Consult"); p.onConsult.run() }
func (p *fakePeers) End(protocol.Fail, time.Duration) { p.log.add("peers.End") }
func (p *fakePeers) Failed(protocol.Fail)             { p.log.add("peers.Failed"); p.onNews.run() }
func (p *fakePeers) TurnOff(string)                   { p.log.add("peers.TurnOff") }
func (p *fakePeers) Leave(*int, time.Duration)        { p.log.add("peers.Leave") }

type fakeComm struct {
	log                   *journal
	cannotRevoke          bool
	err                   atomic.Error
	onQuestion, onRelease hook
}

func (c *fakeComm) AsyncError() error { c.onQuestion.run(); return c.err.Load() }
func (c *fakeComm) Abort()            { c.log.add("comm.Abort"); c.onRelease.run() }

func (c *fakeComm) Revoke() bool {
	if !c.cannotRevoke {
		c.log.add("comm.Revoke")
		c.onRelease.run()
	}
	return !c.cannotRevoke
}
