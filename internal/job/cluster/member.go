// Package cluster is the I/O around package protocol: the loop that joins a process to its job,
// the flight record beside it, and the readers that operators use. Snapshots go from the watchdog
// to the loop, and directives come back; neither calls the other while it is being called.
package cluster

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"os"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/job/launcher"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/process/impatient"
	"github.com/collwatch/collwatch/internal/settings"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Local is the watchdog as the cluster sees it. No method blocks.
type Local interface {
	// Snapshot returns a fresh one for the caller to keep, with nothing about the process or the time.
	Snapshot() *snapshot.Snapshot
	// Revision changes whenever a Snapshot would differ in more than its ages.
	Revision() uint64
	// Limits are the shortest warn threshold in force, and the process's timeout.
	Limits() (patience, timeout time.Duration)
	Apply(protocol.Directive)
	// Go runs task on a new goroutine, where a panic turns watching off.
	Go(task func())
}

// Config says where the process belongs.
type Config struct {
	// Store is a directory, a URL, "off", or empty for the default.
	Store string
	// Job is the caller's name for the job, or empty.
	Job string
	// FaultTolerant leaves the ranks of a job that has lost one until their timeout to recover.
	FaultTolerant bool
	// Helper may be nil. GPUDump and OnVerdict need it.
	Helper    Helper
	GPUDump   settings.Dump
	OnVerdict string
	// Getenv reads the host's environment as it is now.
	Getenv func(name string) string
}

const (
	// pokeGap bounds the cost of a host that begins and ends phases without pause.
	pokeGap = 20 * time.Millisecond
	// backgroundLimit bounds last words that nobody waits for.
	backgroundLimit = 30 * time.Second
	// lookBack is how much of the time before Join may count as part of a process's run. The
	// ranks of a launch then overlap even if one dies before the others have initialised.
	lookBack = 5 * time.Second
	// lastActsLimit allows for a slow store and a busy host: nobody else starts a hook that this process has won, or ends its latecomers.
	lastActsLimit = 2 * time.Second
)

// Member is one process's place in its job. The record and the loop each have a goroutine,
// so that neither can hold up the other or the watchdog.
type Member struct {
	*source
	config   Config
	recorder *recorder
	loop     *loop

	stop        context.CancelFunc
	stopped     <-chan struct{}
	poked, left atomic.Bool
	tasks       sync.WaitGroup
	handover    handover
	news        stragglerNews
}

var joinedBefore atomic.Bool

// Join starts the flight record and the exchange with other ranks. It waits for neither,
// and fails only on a setting that cannot be read.
func Join(cfg Config, local Local) (*Member, error) {
	process, started := flightrecorder.Identify(os.Getpid()), time.Now()
	if !joinedBefore.Swap(true) {
		started = started.Add(-min(lookBack, flightrecorder.Age(process)))
	}
	return join(cfg, local, process, started, chooseStores)
}

func join(cfg Config, local Local, process snapshot.Process, started time.Time, choose func(Config, launcher.Place) ([]candidate, error)) (*Member, error) {
	place, err := launcher.Find(cfg.Getenv, cfg.Job)
	if err != nil {
		return nil, err
	}
	stores, err := choose(cfg, place)
	if err != nil {
		return nil, err
	}
	root, err := flightrecorder.Root(cfg.Getenv)
	if err != nil {
		return nil, err
	}
	var id [8]byte
	_, _ = rand.Read(id[:])
	process.ID, process.Rank, process.WorldSize = hex.EncodeToString(id[:]), place.Rank, place.WorldSize

	ctx, stop := context.WithCancel(context.Background())
	m := &Member{source: &source{local: local, place: place, process: process, started: started}, config: cfg, stop: stop, stopped: ctx.Done()}
	m.inspector.helper, m.poke = cfg.Helper, m.Poke
	m.recorder = &recorder{source: m.source, file: flightrecorder.New(root, folder.UserJobKey(place.Job, place.Attempt), process), wake: make(chan struct{}, 1)}
	m.neighbours = &neighbours{file: m.recorder.file, disk: impatient.Caller{Go: local.Go}}
	m.loop = &loop{Member: m, candidates: stores, events: make(chan delivery, 8), wake: make(chan struct{}, 1)}
	m.spawn(func() { m.loop.run(ctx) })
	m.spawn(func() { m.recorder.run(ctx, func() { m.spawn(func() { flightrecorder.Sweep(ctx, root) }) }) })
	return m, nil
}

// Rank is the launcher's global rank, or snapshot.Unknown.
func (m *Member) Rank() int { return m.process.Rank }

// Poke says that a stall, a phase or a fault has come or gone, or that there is a new group.
func (m *Member) Poke() {
	if !m.poked.Swap(true) {
		time.AfterFunc(pokeGap, func() {
			m.poked.Store(false)
			signal(m.recorder.wake)
			signal(m.loop.wake)
		})
	}
}

// Tick passes on the Revision that the watchdog has just seen. With a watchdog that ticks,
// an idle process need not wake ten times a second for its record. It takes no lock.
func (m *Member) Tick(revision uint64) { m.recorder.tick(revision) }

// Consult tries for a current verdict within limit, and has Local act on it.
func (m *Member) Consult(limit time.Duration) { m.tell(protocol.Consult{Limit: limit}, limit, nil) }

// End saves the evidence, orders the run to end and hands over the verdict, each within limit. A dump
// of the GPU takes seconds more, and so does having the scheduler end the ranks that cannot be reached.
func (m *Member) End(failure protocol.Fail, limit time.Duration) {
	m.handover.ending.Store(true)
	m.tell(m.fail(failure), limit, m.recorder.write)
	m.dumpGPU()
	m.within(limit, func() { m.handOff(failure.Reason) })
	m.within(lastActsLimit, m.startHook, func() { m.endLatecomers(failure) })
	m.jobStore.keep(m.pace())
	// What has no watchdog cannot say whether it has work in hand, and so has the whole timeout.
	if !failure.TimedOut {
		return
	}
	if m.config.Helper != nil {
		m.config.Helper.KillChildren()
	}
	if m.loop.stranded.Load() && m.place.Step.IsAllOf(m.current().Snapshot, m.neighbours.All) {
		m.place.Step.Cancel(m.note)
	}
}

// WorkInHand is snapshot.WorkInHand. It waits for nothing, so the first answers may be snapshot.NotLookedAt.
func (m *Member) WorkInHand() string {
	m.inspector.failing.Store(true)
	return m.take().WorkInHand()
}

// Failed is End for a process that lives on. It takes a Snapshot, and waits for nothing.
// The process counts as running again once it has a new group.
func (m *Member) Failed(failure protocol.Fail) {
	m.inspector.failing.Store(false)
	end := m.fail(failure)
	m.local.Go(func() { m.tell(end, backgroundLimit, m.recorder.write) })
	m.Reported()
}

// fail keeps the evidence, and returns the news for the node.
func (m *Member) fail(failure protocol.Fail) protocol.End {
	m.freeze(snapshot.Ended, nil, "")
	return protocol.End{Fail: failure, Recoveries: m.current().Recoveries}
}

// Reported says that the action was report. It waits for nothing.
func (m *Member) Reported() {
	m.Poke()
	m.local.Go(m.startHook)
}

// TurnOff publishes the last snapshot as that of a process which is no longer watched.
func (m *Member) TurnOff(reason string) {
	m.freeze(snapshot.Off, nil, reason)
	m.local.Go(func() { m.leave(backgroundLimit) })
}

// Leave publishes the exit, cleans up and stops the goroutines. It returns within limit.
// exitCode is nil for a shutdown.
func (m *Member) Leave(exitCode *int, limit time.Duration) {
	m.freeze(snapshot.Exited, exitCode, "")
	m.leave(limit)
}

func (m *Member) leave(limit time.Duration) {
	if m.left.Swap(true) {
		return
	}
	deadline := time.Now().Add(limit)
	if m.active.Load() && m.current().Snapshot.ExitedCleanly() {
		m.spawn(m.loop.withdraw)
	}
	m.tell(protocol.Leave{}, limit, m.recorder.leave)
	m.stop()
	m.within(time.Until(deadline), m.tasks.Wait)
}

// tell gives the loop an event and waits for its answer, with record running beside that.
func (m *Member) tell(event protocol.Event, limit time.Duration, record func()) {
	if !m.active.Load() {
		return
	}
	m.within(limit, record, func() { m.loop.deliver(event) })
}

// within runs tasks side by side, and waits for them for no longer than limit.
func (m *Member) within(limit time.Duration, tasks ...func()) {
	done, timeout := make(chan struct{}, len(tasks)), time.After(limit)
	for _, task := range tasks {
		m.local.Go(func() {
			defer func() { done <- struct{}{} }()
			if task != nil {
				task()
			}
		})
	}
	for range tasks {
		select {
		case <-done:
		case <-timeout:
			return
		}
	}
}

// spawn starts a task that leave waits for.
func (m *Member) spawn(task func()) {
	m.tasks.Add(1)
	m.local.Go(func() {
		defer m.tasks.Done()
		task()
	})
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
