// Package watchdog runs the goroutines that poll the GPU, keep deadlines and escalate.
//
// The keeper owns the deadlines, and calls nothing that can block: each context has a poller
// of its own, and NCCL, hooks, standard error and the store are all left to other goroutines.
package watchdog

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/job/cluster"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/process/beat"
	"github.com/collwatch/collwatch/internal/settings"
)

const (
	lastLookLimit = 100 * time.Millisecond
	leaveLimit    = 500 * time.Millisecond
	stopLimit     = time.Second
)

// Peers is the rest of the job: a cluster.Member.
type Peers interface {
	Rank() int
	// Tick passes on the registry's revision. It does not block.
	Tick(revision uint64)
	Poke()
	Consult(limit time.Duration)
	// WorkInHand is empty once the process has been seen to have none. It does not block.
	WorkInHand() string
	End(failure protocol.Fail, limit time.Duration)
	Failed(failure protocol.Fail)
	Reported()
	TurnOff(reason string)
	Leave(exitCode *int, limit time.Duration)
}

// Parts is what an Engine is built from.
type Parts struct {
	Settings settings.Settings
	Host     Host
	Driver   capture.Driver
	// Join defaults to joining the job that Settings and the launcher name.
	Join func(cluster.Local) (Peers, error)
	// OnWork, if set, runs on the keeper whenever it finds work.
	OnWork func()
	// GPUWaits, if set, reads one of the core.MaxGPUWaits places in which the host notes its waits.
	GPUWaits func(place int) core.GPUWait
	// Helper, if set, reads stacks and runs the user's command.
	Helper cluster.Helper
	// OnExit, if set, runs as the action exit begins.
	OnExit func()
}

// Engine is the watchdog, from one initialisation to its shutdown.
type Engine struct {
	settings settings.Settings
	host     Host
	driver   capture.Driver
	peers    Peers
	gpuWaits func(place int) core.GPUWait
	onExit   func()
	graphs   *capture.Graphs
	printer  *printer
	notices  notices

	stop     chan struct{}
	stopOnce sync.Once
	running  sync.WaitGroup
	wake     chan struct{}
	off      atomic.Bool
	action   atomic.Int64
	// deciding is set while a timeout is weighed, and stays set once the process is ending.
	deciding, exiting                   atomic.Bool
	warnings, failures                  atomic.Uint64
	verdict                             atomic.Pointer[Verdict]
	hookCalls                           atomic.Uint64
	drainGaveUp                         atomic.Bool
	drainNoted, launchNoted, introduced sync.Once

	mu       sync.Mutex
	registry *core.Registry
	clock    beat.Clock
	// pace is the time that the keeper has planned between two ticks.
	pace    time.Duration
	records [256]Record
	// idle says that the front knows that there is no eager work.
	idle     bool
	pacer    pacer
	ingested int
	pollers  []*poller // by context index, with gaps
	gpus     []*capture.GPU
	members  map[core.GroupID]*member
	hooked   []*member // copied on write
	incident incident
	// step is nil unless the process is part of an inference engine.
	step func() core.StepWord
	// asker wakes the goroutine that asks NCCL for errors. It is nil until there is one.
	asker chan struct{}
}

// Start runs a new watchdog from its parts. New is for callers outside this module.
func Start(parts Parts) (*Engine, error) {
	e := &Engine{
		settings: parts.Settings, host: parts.Host, driver: parts.Driver, gpuWaits: parts.GPUWaits, onExit: parts.OnExit,
		stop: make(chan struct{}), wake: make(chan struct{}, 1),
		registry: core.NewRegistry(parts.Settings.Policy), clock: beat.Clock{Began: time.Now()}, pace: idleTick,
		members: map[core.GroupID]*member{}, printer: newPrinter(parts.Host),
	}
	e.action.Store(int64(parts.Settings.Action))
	if above := parts.Settings.ServeAbove; above > 0 {
		e.registry.Serve(above)
	}
	if !parts.Settings.Untimed {
		e.registry.KeepTime()
	}
	e.registry.SetProgressTimeout(parts.Settings.ProgressTimeout)
	e.graphs = capture.NewGraphs(e, parts.Settings.Exact)
	if parts.Join == nil {
		parts.Join = parts.join
	}
	joined := make(chan struct{})
	defer close(joined)
	peers, err := parts.Join(local{e, joined})
	if err != nil {
		return nil, core.Errorf(core.InvalidSetting, "%w", err)
	}
	e.peers = peers
	go e.printer.run()
	e.spawn(func() { e.keep(parts.OnWork) })
	return e, nil
}

// Stop ends the watchdog, with the exit code if the process is exiting. Whatever is stuck in
// the driver or the store is left behind.
func (e *Engine) Stop(exitCode *int) {
	if e.exiting.Load() {
		select {} // the action has the last word on the exit code
	}
	if !e.off.Load() {
		e.refresh(lastLookLimit)
		e.peers.Leave(exitCode, leaveLimit)
	}
	if exitCode == nil {
		e.unregisterAll()
	}
	e.halt()
	stopped := make(chan struct{})
	go func() { e.running.Wait(); close(stopped) }()
	e.await(stopped, stopLimit)
	e.printer.close()

	registry := e.Lock()
	defer e.Unlock()
	e.graphs.Close(registry)
}

func (e *Engine) halt() {
	e.stopOnce.Do(func() { close(e.stop) })
	e.notices.close()
}

// spawn starts a goroutine that Stop waits for.
func (e *Engine) spawn(task func()) {
	e.running.Go(func() { e.guarded(task) })
}

func (e *Engine) guarded(task func()) {
	defer func() {
		if cause := recover(); cause != nil {
			e.Panicked(cause)
		}
	}()
	task()
}

// Panicked turns watching off, since nothing that the watchdog believes can be trusted now.
func (e *Engine) Panicked(cause any) {
	stack := strings.ReplaceAll(string(debug.Stack()), "\t", "    ")
	e.turnOff(fmt.Sprintf("an internal error: %v", cause), ". Please report this:\n"+stack)
}

// TurnOff ends watching for good, after what reason names. The host runs on.
func (e *Engine) TurnOff(reason string) { e.turnOff(reason, "") }

func (e *Engine) turnOff(reason, more string) {
	if e.off.Swap(true) {
		return
	}
	e.host.TurnOff()
	e.halt()
	e.say(nil, "note", fmt.Sprintf("watching is off after %s. Process %d runs on%s", reason, os.Getpid(), more))
	e.peers.TurnOff(reason)
	e.printer.flush()
}

// await waits on a caller's thread until done is closed. A negative limit is none.
func (e *Engine) await(done <-chan struct{}, limit time.Duration) bool {
	const signalsEvery = 250 * time.Millisecond
	for began := time.Now(); ; e.host.Doze(0) {
		slice := signalsEvery
		if limit >= 0 {
			slice = min(slice, limit-time.Since(began))
		}
		select {
		case <-done:
			return true
		case <-time.After(slice):
			if slice < signalsEvery {
				return false
			}
		}
	}
}

// timeLeft is what remains of limit. A negative limit is none, and stays so.
func timeLeft(limit time.Duration, began time.Time) time.Duration {
	if limit < 0 {
		return limit
	}
	return max(limit-time.Since(began), 0)
}

func poke(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
