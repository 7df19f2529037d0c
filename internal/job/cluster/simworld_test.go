package cluster

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// world is a simulated job on several hosts. All that happens in it follows from its seed.
type world struct {
	random *rand.Rand
	now    time.Duration
	queue  queue
	log    []string
	// broken are the invariants that a step has broken.
	broken []string

	perHost, size int
	// paired says that the two ranks of a host have a group of their own too.
	paired, tolerant bool
	hosts            []*simHost
	shared           memory
	// tcpStore, if set, is shared in its place.
	tcpStore     simTCPStore
	disturbances []disturbance
	// ranks has the present process of each, and processes all that there have been.
	ranks, processes []*process
}

type simHost struct {
	own  memory
	skew time.Duration
	// stuckUntil is when the last request that a freeze has caught comes back.
	stuckUntil time.Duration
}

type disturbanceKind string

const (
	partition  disturbanceKind = "partition"
	freeze     disturbanceKind = "freeze" // a partition in which requests hang
	lostWrites disturbanceKind = "lost writes"
	lateWrites disturbanceKind = "late writes"
	restart    disturbanceKind = "store restart"
	ending     disturbanceKind = "store's end"
	storeClock disturbanceKind = "store's clock step"
	hostClock  disturbanceKind = "host's clock step"
)

type disturbance struct {
	kind     disturbanceKind
	from, to time.Duration
	// hosts has a bit for each that it strikes.
	hosts int
}

func newWorld(seed uint64, hosts, perHost int) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), perHost: perHost, size: hosts * perHost}
	w.shared.world = w
	for range hosts {
		w.hosts = append(w.hosts, &simHost{own: memory{world: w}})
	}
	w.ranks = make([]*process, w.size)
	return w
}

func (w *world) wall() time.Time { return time.UnixMilli(1_700_000_000_000).Add(w.now) }

func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.random.Int64N(int64(most-least)))
}

func (w *world) logf(format string, args ...any) {
	w.log = append(w.log, fmt.Sprintf("%9.2f ", w.now.Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) disturb(d disturbance) {
	w.disturbances = append(w.disturbances, d)
	w.at(d.from, func() {
		w.logf("%s of hosts %04b until %.2f", d.kind, d.hosts, d.to.Seconds())
		step := w.between(-5*time.Hour, 5*time.Hour) >> w.random.IntN(12)
		for i, host := range w.hosts {
			if d.kind == hostClock && d.hosts>>i&1 != 0 {
				host.skew += step
			}
		}
		if d.kind == restart {
			w.shared.tables = nil
			clear(w.tcpStore)
		}
		if d.kind == storeClock {
			w.shared.skew += step
		}
	})
}

func (w *world) suffers(kind disturbanceKind, host int) bool {
	return slices.ContainsFunc(w.disturbances, func(d disturbance) bool {
		return d.kind == kind && d.hosts>>host&1 != 0 && d.from <= w.now && w.now < d.to
	})
}

// isCalm reports whether the store serves some hosts as it should for all of a time.
func (w *world) isCalm(hosts int, from, to time.Duration) bool {
	return !slices.ContainsFunc(w.disturbances, func(d disturbance) bool { return d.disturbs(hosts, from, to) })
}

func (d disturbance) disturbs(hosts int, from, to time.Duration) bool {
	if d.kind == lateWrites || d.kind == lostWrites {
		d.to, d.hosts = d.to+2*time.Minute, allHosts // a leader's are everyone's
	}
	if d.kind == freeze {
		d.to += longestHang
	}
	return d.kind != hostClock && d.hosts&hosts != 0 && d.from <= to && from <= d.to
}

const (
	allHosts    = 1<<4 - 1
	longestHang = 5 * time.Minute
)

type timer struct {
	at     time.Duration
	serial int
	fire   func()
}

type queue struct {
	timers []timer
	serial int
}

func (q *queue) Len() int      { return len(q.timers) }
func (q *queue) Swap(i, j int) { q.timers[i], q.timers[j] = q.timers[j], q.timers[i] }
func (q *queue) Push(any)      {}
func (q *queue) Pop() any      { q.timers = q.timers[:len(q.timers)-1]; return nil }
func (q *queue) Less(i, j int) bool {
	a, b := &q.timers[i], &q.timers[j]
	return a.at < b.at || a.at == b.at && a.serial < b.serial
}

func (w *world) at(when time.Duration, fire func()) {
	w.queue.serial++
	w.queue.timers = append(w.queue.timers, timer{when, w.queue.serial, fire})
	heap.Push(&w.queue, nil)
}

func (w *world) after(d time.Duration, fire func()) { w.at(w.now+d, fire) }

func (w *world) runUntil(end time.Duration) {
	for w.queue.Len() > 0 && w.queue.timers[0].at <= end {
		next := w.queue.timers[0]
		heap.Pop(&w.queue)
		w.now = next.at
		next.fire()
	}
	w.now = end
}
