// Package inspect looks at a rank from outside: its stacks, its GPU and its children. All of that can
// block or crash, so it runs in the helper program, and never in the rank.
package inspect

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// ownThreads is the name of the library's threads.
	ownThreads = "collwatch"

	maxOthers   = 4
	maxChildren = 64
	atOnce      = 4
)

// Stacks reads a process's main thread, and what that may be waiting for.
func Stacks(ctx context.Context, pid int) *snapshot.Inspection {
	threads, err := threadsOf(ctx, pid)
	if err != nil {
		return &snapshot.Inspection{NoStack: err.Error()}
	}
	found := &snapshot.Inspection{Stack: threads[0].Stack.Trim()}
	if waitsForOthers(pid) {
		found.Others = mostTelling(append(threads[1:], childrensStacks(ctx, pid)...))
	}
	return found
}

// threadsOf has the main thread first.
func threadsOf(ctx context.Context, pid int) ([]snapshot.Thread, error) {
	if mapsAny(pid, pythonFile) {
		if threads, err := pythonThreads(ctx, pid); err != nil || len(threads) > 0 {
			return threads, err
		}
	}
	return nativeThreads(ctx, pid)
}

var pythonFile = regexp.MustCompile(`(?m)/(lib)?python3[^/\n]*$`)

func mapsAny(pid int, file *regexp.Regexp) bool {
	maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid))
	return file.Match(maps)
}

// blockedIn returns the fields of a thread's system call, or nil while it runs.
func blockedIn(pid, tid int) (fields []uint64) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/syscall", pid, tid))
	for word := range strings.FieldsSeq(string(text)) {
		number, err := strconv.ParseUint(word, 0, 64)
		if err != nil {
			return nil
		}
		fields = append(fields, number)
	}
	return fields
}

func waitsForOthers(pid int) bool {
	call := blockedIn(pid, pid)
	return len(call) > 0 && call[0] != unix.SYS_CLOCK_NANOSLEEP && call[0] != unix.SYS_NANOSLEEP
}

func childrensStacks(ctx context.Context, pid int) (stacks []snapshot.Thread) {
	children := descendants(pid)
	var mu sync.Mutex
	var readers errgroup.Group
	readers.SetLimit(atOnce)
	for _, child := range children[:min(len(children), maxChildren)] {
		readers.Go(func() error {
			threads, err := threadsOf(ctx, child)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				stacks = append(stacks, snapshot.Thread{Name: fmt.Sprint("child ", child), Stack: sinceFork(threads[0].Stack)})
			}
			return nil
		})
	}
	_ = readers.Wait()
	slices.SortFunc(stacks, func(a, b snapshot.Thread) int { return strings.Compare(a.Name, b.Name) })
	return stacks
}

// sinceFork leaves out the frames that a worker has inherited.
func sinceFork(stack snapshot.Stack) snapshot.Stack {
	if at := slices.IndexFunc(stack, func(f snapshot.Frame) bool { return strings.HasSuffix(f.File, "/multiprocessing/process.py") }); at >= 0 {
		return stack[:at]
	}
	return stack
}

// workerLoops are the packages' files in which a thread or a worker waits for something to do.
var workerLoops = regexp.MustCompile(`/torch/(utils/data/_utils/(worker|pin_memory)\.py|_inductor/compile_worker/)|/tqdm/`)

func isAtWork(f snapshot.Frame) bool {
	return f.IsOwn() || strings.Contains(f.File, "-packages/") && f.Line > 0 && !f.IsCollwatch() && !workerLoops.MatchString(f.File)
}

// mostTelling drops idle threads, and has those with the program's own code first.
func mostTelling(threads []snapshot.Thread) (kept []snapshot.Thread) {
	for _, telling := range []func(snapshot.Frame) bool{snapshot.Frame.IsOwn, isAtWork} {
		for _, thread := range threads {
			thread.Stack = slices.Clone(thread.Stack).Trim()
			known := slices.ContainsFunc(kept, func(other snapshot.Thread) bool { return slices.Equal(other.Stack, thread.Stack) })
			if len(kept) < maxOthers && !known && slices.ContainsFunc(thread.Stack, telling) {
				kept = append(kept, thread)
			}
		}
	}
	return kept
}

func threadNames(pid int) map[int]string {
	names := map[int]string{}
	threads, _ := procfs.AllThreads(pid)
	for _, thread := range threads {
		names[thread.PID], _ = thread.Comm()
	}
	return names
}
