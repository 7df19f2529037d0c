package cluster

import (
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Helper does for the process what could block or crash it. Each method returns within seconds.
type Helper interface {
	// Inspect takes CUDA's numbers of the process's GPUs, and the pids of latecomers.
	Inspect(devices, latecomers []int) *snapshot.Inspection
	AskAboutGPUs(devices []int) []snapshot.GPU
	DumpGPU(devices []int) *snapshot.GPUDump
	KillChildren()
	StartHook(command string, verdict []byte, lock *os.File) error
}

// inspector keeps a recent inspection for as long as the process or its job is in trouble.
type inspector struct {
	helper Helper
	// done is called when there is a new inspection.
	done func()
	// asked says that the latest finding wants one.
	asked atomic.Bool
	// changes counts whatever makes the last snapshot out of date.
	changes atomic.Uint64

	mu      sync.Mutex
	found   *snapshot.Inspection
	foundAt time.Time
	running bool
	// latecomers counts those that the last one was asked about.
	latecomers int
}

func (i *inspector) ask(wanted bool) {
	if i.asked.Swap(wanted) != wanted {
		i.changes.Inc()
		i.done()
	}
}

func (s *source) addInspection(snap *snapshot.Snapshot, patience time.Duration) {
	i := &s.inspector
	i.mu.Lock()
	defer i.mu.Unlock()
	// The ranks that wait for a phase act as soon as it overruns.
	overrunning := snap.Phase != nil && snap.Phase.ElapsedMs >= max(snap.Phase.BudgetMs/10*9, patience.Milliseconds())
	if i.helper == nil || !i.asked.Load() && !snap.IsTroubled() && !overrunning {
		i.found = nil
		return
	}
	if len(snap.Latecomers) > i.latecomers {
		i.found = nil
	}
	if snap.Inspection = i.found; i.running || i.found != nil && time.Since(i.foundAt) < max(patience, time.Second) {
		return
	}
	var latecomers []int
	devices := devicesOf(snap)
	for _, late := range snap.Latecomers {
		latecomers = append(latecomers, late.PID)
	}
	i.running, i.latecomers = true, len(latecomers)
	s.local.Go(func() {
		found := i.helper.Inspect(devices, latecomers)
		i.mu.Lock()
		i.found, i.foundAt, i.running = found, time.Now(), false
		i.mu.Unlock()
		i.changes.Inc()
		i.done()
	})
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
