package inspect

import (
	"context"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	glanceEvery = 500 * time.Millisecond
	maxEarlier  = 4
)

// Observe looks at a process's main thread again and again, for a span. It leaves the Inspection to the caller.
func Observe(ctx context.Context, pid int, span time.Duration) *snapshot.Sight {
	sight, libraries, sleeps := &snapshot.Sight{}, map[string]bool{}, sleepsOf(pid)
	native, err := openTarget(pid)
	if err == nil {
		defer native.memory.Close()
	}
	ctx, cancel := context.WithTimeout(ctx, span)
	defer cancel()
	for ticks := time.Tick(glanceEvery); ctx.Err() == nil; {
		if stack := mainStack(ctx, pid, native); len(stack) > 0 && len(sight.Earlier) < maxEarlier &&
			!slices.ContainsFunc(sight.Earlier, func(seen snapshot.Stack) bool { return slices.Equal(seen.Own(), stack.Own()) }) {
			sight.Earlier = append(sight.Earlier, stack)
		}
		if native != nil {
			libraries[native.library()] = true
		}
		select {
		case <-ticks:
		case <-ctx.Done():
		}
	}
	delete(libraries, "")
	sight.Libraries, sight.Woke = slices.Sorted(maps.Keys(libraries)), joins(pid) && sleepsOf(pid) != sleeps
	return sight
}

func mainStack(ctx context.Context, pid int, native *target) snapshot.Stack {
	if mapsAny(pid, pythonFile) {
		if threads, _ := pythonThreads(ctx, pid); len(threads) > 0 {
			return threads[0].Stack.Trim()
		}
	} else if native != nil {
		return native.stackOf(pid).Trim()
	}
	return nil
}

func isOwnUsers(pid int) bool {
	process, _ := procfs.NewProc(pid)
	status, err := process.NewStatus()
	return err == nil && status.UIDs[0] == uint64(os.Getuid())
}

// sleepsOf counts the times that the main thread has gone to sleep.
func sleepsOf(pid int) uint64 {
	process, _ := procfs.NewProc(pid)
	status, _ := process.NewStatus()
	return status.VoluntaryCtxtSwitches
}
