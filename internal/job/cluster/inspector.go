package cluster

import (
	"os"
	"slices"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/process/network"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Helper does for the process what could block or crash it. Each method returns within seconds.
type Helper interface {
	// Inspect takes CUDA's numbers of the process's GPUs, the pids of latecomers, and whether it is in an engine's step.
	Inspect(devices, latecomers []int, inStep bool) *snapshot.Inspection
	// Activity is nil if it cannot be told.
	Activity() *snapshot.Activity
	// CallsFrom is where the framework says that a group's collectives were issued, from the one numbered first.
	CallsFrom(group string, first uint64) []snapshot.Call
	AskAboutGPUs(devices []int) []snapshot.GPU
	DumpGPU() *snapshot.GPUDump
	KillChildren()
	StartHook(command string, verdict []byte, lock *os.File) error
}

// inspector keeps what the helper has lately seen, for as long as the process or its job is in trouble.
type inspector struct {
	helper Helper
	// asked says that the latest finding wants an inspection, hopeless that it has a proof,
	// and failing that the watchdog has an action due.
	asked, hopeless, failing atomic.Bool

	inspection lookout[inspection]
	activity   lookout[*snapshot.Activity]
	disputed   atomic.Pointer[snapshot.Disputed]
}

type inspection struct {
	*snapshot.Inspection
	// latecomers counts those that were asked about.
	latecomers int
}

// set raises or lowers one of the inspector's flags.
func (s *source) set(flag *atomic.Bool, value bool) {
	if flag.Swap(value) != value {
		s.changed()
	}
}

func (s *source) addInspection(snap *snapshot.Snapshot, patience time.Duration) {
	i := &s.inspector
	snap.Disputed = i.disputed.Load()
	snap.Addresses = network.OwnStart().Addresses
	// The ranks that wait for a phase act as soon as it overruns.
	overrunning := snap.Phase != nil && snap.Phase.ElapsedMs >= max(snap.Phase.BudgetMs/10*9, patience.Milliseconds())
	urgent := i.asked.Load() || snap.IsTroubled() || overrunning
	if i.helper == nil || !urgent && !snap.Quiet {
		i.inspection.forget()
		return
	}
	if !urgent {
		patience = max(patience, millis(snap.SinceProgressMs)/2) // ever more rarely, as it may only be idle
	}
	var latecomers []int
	for _, late := range snap.Latecomers {
		latecomers = append(latecomers, late.PID)
	}
	devices, inStep := devicesOf(snap), snap.Step() != nil
	look := func() inspection { return inspection{i.helper.Inspect(devices, latecomers, inStep), len(latecomers)} }
	found := i.inspection.latest(s, max(patience, time.Second), look)
	if found.Inspection != nil && found.latecomers < len(latecomers) {
		i.inspection.forget()
		found = i.inspection.latest(s, 0, look)
	}
	snap.Inspection = found.Inspection
}

// addActivity looks only at a process that may be ended early.
func (s *source) addActivity(snap *snapshot.Snapshot) {
	switch i := &s.inspector; {
	case !snap.IsBlocked() || !i.hopeless.Load() && !i.failing.Load() && len(snap.Faults) == 0:
		i.activity.forget()
	case i.helper == nil:
		snap.Activity = &snapshot.Activity{}
	default:
		snap.Activity = i.activity.latest(s, time.Second, i.helper.Activity)
	}
}

func devicesOf(snap *snapshot.Snapshot) (devices []int) {
	for _, group := range snap.Groups {
		devices = append(devices, group.Device)
	}
	for _, replay := range snap.Replays {
		devices = append(devices, replay.Device)
	}
	for _, fault := range snap.Faults {
		devices = append(devices, fault.Device)
	}
	slices.Sort(devices)
	return slices.DeleteFunc(slices.Compact(devices), func(device int) bool { return device < 0 })
}
