package watchdog

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/job/cluster"
	"github.com/collwatch/collwatch/internal/process/driver"
	"github.com/collwatch/collwatch/internal/settings"
)

// Options configure New. A field that is zero has its default, and a COLLWATCH_ variable wins over a field.
type Options struct {
	// Policy defaults to a warning after 60 s, and a timeout after 540 s.
	core.Policy
	// Action defaults to core.Exit.
	Action core.Action
	// Store and Job are as COLLWATCH_STORE and COLLWATCH_JOB.
	Store, Job string
	// Host defaults to a plain Go process, which has groups, host calls and phases, and no
	// GPU work. To have that watched, a Host must supply its records and contexts.
	Host Host
	// Driver defaults to the CUDA driver that the process has loaded.
	Driver capture.Driver
}

// New starts a watchdog, and joins it to the other ranks of its job. Stop ends it.
func New(options Options) (*Engine, error) {
	parts := Parts{Host: options.Host, Driver: options.Driver}
	if parts.Host == nil {
		parts.Host = goProcess{}
	}
	if parts.Driver == nil {
		parts.Driver = driver.CUDA{}
	}
	var err error
	given := settings.Settings{Policy: options.Policy, Action: options.Action, Store: options.Store, Job: options.Job}
	if parts.Settings, err = settings.Load(given, parts.Host.Getenv); err != nil {
		return nil, err
	}
	return Start(parts)
}

// join is the default of Parts.Join.
func (p Parts) join(local cluster.Local) (Peers, error) {
	return cluster.Join(cluster.Config{
		Store: p.Settings.Store, Job: p.Settings.Job, FaultTolerant: p.Settings.FaultTolerant, Getenv: settings.Carried(p.Host.Getenv),
		Helper: p.Helper, GPUDump: p.Settings.GPUDump, OnVerdict: p.Settings.OnVerdict,
	}, local)
}

// goProcess is the default Host.
type goProcess struct{}

func (goProcess) Take([]Record) int         { return 0 }
func (goProcess) NoteIdle()                 {}
func (goProcess) Recycle(int, []core.Mark)  {}
func (goProcess) Refuse(core.GroupID)       {}
func (goProcess) TurnOff()                  {}
func (goProcess) Doze(d time.Duration)      { time.Sleep(d) }
func (goProcess) Thread() uint64            { return uint64(unix.Gettid()) }
func (goProcess) Print(line string)         { _, _ = os.Stderr.WriteString(line) }
func (goProcess) Exit(code int)             { os.Exit(code) }
func (goProcess) Getenv(name string) string { return os.Getenv(name) }

func (goProcess) Context(int) (capture.Context, int, *capture.Counters) {
	return capture.Context{}, 0, &capture.Counters{}
}
