package cluster

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"os"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/flightrecorder"
	"github.com/collwatch/collwatch/internal/launcher"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/store"
	"github.com/collwatch/collwatch/internal/store/folder"
)

// Member is one process's place in its job. It runs two goroutines, one for the flight
// record and one for the store, so that neither can hold up the other or the watchdog.
type Member struct {
	local    Local
	view     *view
	recorder *recorder
	link     *link // nil with the store off

	stop context.CancelFunc
	left atomic.Bool

	mu    sync.Mutex // orders tasks.Add before tasks.Wait
	tasks sync.WaitGroup
	shut  bool
}

// Join starts the flight record and the exchange with other ranks. It waits for neither,
// and fails only on a setting that cannot be read.
func Join(cfg Config, local Local) (*Member, error) {
	open, err := store.Parse(cfg.Store, cfg.Getenv)
	if err != nil {
		return nil, err
	}
	return join(cfg, local, open, identify())
}

func join(cfg Config, local Local, open store.Opener, process snapshot.Process) (*Member, error) {
	place, err := launcher.Find(cfg.Getenv, cfg.Job)
	if err != nil {
		return nil, err
	}
	root, err := flightrecorder.Root(cfg.Getenv)
	if err != nil {
		return nil, err
	}
	process.Rank, process.WorldSize = place.Rank, place.WorldSize
	key := folder.JobKey(place.Job, place.Attempt)

	ctx, stop := context.WithCancel(context.Background())
	m := &Member{local: local, view: &view{local: local, place: place, process: process}, stop: stop}
	m.recorder = &recorder{view: m.view, root: root, file: flightrecorder.New(root, key, process), wake: newBell()}
	if open != nil {
		m.link = newLink(m.view, m.recorder, key, open)
		m.link.tolerant, m.recorder.link = cfg.FaultTolerant, m.link
		m.spawn(func() { m.link.run(ctx) })
	}
	m.spawn(func() { m.recorder.run(ctx) })
	return m, nil
}

// lookBack is how much of the time before Join may count as part of a process's run. The
// ranks of a launch then overlap even if one dies before the others have initialised.
const lookBack = 5 * time.Second

var joinedBefore atomic.Bool

func identify() snapshot.Process {
	process := flightrecorder.Identify(os.Getpid())
	var id [8]byte
	_, _ = rand.Read(id[:])
	process.ID = hex.EncodeToString(id[:])
	started := time.Now()
	if !joinedBefore.Swap(true) {
		started = started.Add(-min(lookBack, flightrecorder.Uptime(process)))
	}
	process.StartedAt = started.UnixMilli()
	return process
}

// Rank is the launcher's global rank, or snapshot.Unknown.
func (m *Member) Rank() int { return m.view.process.Rank }

// Poke says that a stall, a phase or a fault has come or gone, or that the first group is there.
func (m *Member) Poke() {
	m.recorder.wake.ring()
	if m.link != nil {
		m.link.wake.ring()
	}
}

// Tick passes on the Revision that the watchdog has just seen. With a watchdog that ticks,
// an idle process need not wake ten times a second for its record. It takes no lock.
func (m *Member) Tick(revision uint64) { m.recorder.tick(revision) }

// Consult tries for a current verdict within limit, and acts on it through Local.
func (m *Member) Consult(limit time.Duration) {
	if m.link == nil || m.left.Load() || m.link.ordered.Load() {
		return
	}
	request := &consultation{deadline: time.Now().Add(limit), limit: limit, done: make(chan struct{})}
	m.link.consultations.add(request)
	m.link.wake.ring()
	await(limit, request.done)
}

// End saves the evidence and orders the connected ranks to end. It returns within limit.
func (m *Member) End(reason string, limit time.Duration) { await(limit, m.fail(reason, limit)...) }

// Failed is End for a process that lives on. It takes a Snapshot, and waits for nothing.
// The process counts as running again once it has a new group.
func (m *Member) Failed(reason string) { m.fail(reason, backgroundLimit) }

func (m *Member) fail(reason string, limit time.Duration) []<-chan struct{} {
	if m.left.Load() {
		return nil
	}
	m.view.freeze(snapshot.Ended, nil)
	return m.finish(limit, m.recorder.write, func(ctx context.Context) { m.link.end(ctx, reason) })
}

// TurnOff publishes the last snapshot as that of a process which is no longer watched.
func (m *Member) TurnOff(reason string) {
	m.view.turnOff(reason)
	m.stop()
	m.finish(backgroundLimit, m.recorder.write, func(ctx context.Context) { _ = m.link.publish(ctx) })
}

// Leave publishes the exit, cleans up and stops the goroutines. It returns within limit.
// exitCode is nil for a shutdown.
func (m *Member) Leave(exitCode *int, limit time.Duration) {
	if m.left.Swap(true) {
		return
	}
	m.stop()
	m.view.freeze(snapshot.Exited, exitCode)
	if m.view.active.Load() {
		m.finish(limit, m.recorder.leave, func(ctx context.Context) { m.link.leave(ctx) })
	}
	m.mu.Lock()
	m.shut = true
	m.mu.Unlock()

	done := make(chan struct{})
	m.local.Go(func() {
		defer close(done)
		m.tasks.Wait()
		m.recorder.file.Close()
		if m.link != nil {
			m.link.close()
		}
	})
	await(limit, done)
}

// backgroundLimit bounds last words that nobody waits for.
const backgroundLimit = 30 * time.Second

// finish runs the record's and the store's last steps side by side.
func (m *Member) finish(limit time.Duration, record func(), tell func(context.Context)) []<-chan struct{} {
	done := []<-chan struct{}{m.spawn(record)}
	if m.link == nil {
		return done
	}
	return append(done, m.spawn(func() {
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		defer cancel()
		tell(ctx)
	}))
}

func (m *Member) spawn(task func()) <-chan struct{} {
	done := make(chan struct{})
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.shut {
		close(done)
		return done
	}
	m.tasks.Add(1)
	m.local.Go(func() {
		defer close(done)
		defer m.tasks.Done()
		task()
	})
	return done
}

func await(limit time.Duration, all ...<-chan struct{}) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for _, done := range all {
		select {
		case <-done:
		case <-timer.C:
			return
		}
	}
}
