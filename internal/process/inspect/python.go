package inspect

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

type spiedThread struct {
	Name   string `json:"thread_name"`
	TID    int    `json:"os_thread_id"`
	Frames []struct {
		Name, Filename string
		Line           int
	}
}

// findPySpy also looks in the environments that hold the program's Python and this helper, which may not be active.
func findPySpy(pid int) (string, error) {
	places := []string{"py-spy"}
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	// Another user must not choose a program for root to run.
	if python, _, _ := strings.Cut(string(line), "\x00"); filepath.IsAbs(python) && isOwnUsers(pid) {
		places = append(places, filepath.Join(filepath.Dir(python), "py-spy"))
	}
	self, _ := os.Executable()
	if environment, _, installed := strings.Cut(self, "/lib/python3"); installed {
		places = append(places, environment+"/bin/py-spy")
	}
	for _, place := range places {
		if path, err := exec.LookPath(place); err == nil {
			return path, nil
		}
	}
	return "", errors.New("py-spy is not installed; pip install py-spy")
}

// dump has the main thread first.
func dump(ctx context.Context, pySpy string, pid int) (threads []spiedThread, err error) {
	var complaint bytes.Buffer
	cmd := exec.CommandContext(ctx, pySpy, "dump", "--nonblocking", "--json", "--pid", strconv.Itoa(pid))
	cmd.Stderr, cmd.WaitDelay = &complaint, 50*time.Millisecond
	output, failure := cmd.Output()
	switch line, _, _ := strings.Cut(complaint.String(), "\n"); {
	case failure == nil && json.Unmarshal(output, &threads) == nil:
		slices.Reverse(threads) // the oldest comes last, and before Python 3.11 that is all that tells the main one
		if at := slices.IndexFunc(threads, func(t spiedThread) bool { return t.TID == pid }); at > 0 {
			threads[0], threads[at] = threads[at], threads[0]
		}
		return threads, nil
	case ctx.Err() != nil:
		return nil, errors.New("py-spy did not finish in time")
	case strings.Contains(strings.ToLower(line), "permission denied"):
		return nil, errNotAllowed
	default:
		return nil, fmt.Errorf("py-spy failed: %.200s", cmp.Or(line, fmt.Sprint(cmp.Or(failure, errors.New("its output cannot be read")))))
	}
}

// entryPoints are the outermost functions of the threads that Python starts.
var entryPoints = []string{"<module>", "_run_module_as_main", "_bootstrap"}

func (t spiedThread) isWhole() bool {
	// From Python 3.11, a method's name has its class.
	return len(t.Frames) > 0 && slices.Contains(entryPoints, strings.TrimPrefix(t.Frames[len(t.Frames)-1].Name, "Thread."))
}

// completeness counts the whole stacks, and the frames of all. Only the main thread is expected to have any.
func completeness(threads []spiedThread) (whole, frames int) {
	for i, t := range threads {
		if t.isWhole() || i > 0 && len(t.Frames) == 0 {
			whole++
		}
		frames += len(t.Frames)
	}
	return whole, frames
}

// A dump does not stop the process. Of one that spins in Python, over half fail or lose frames from the outer end.
const (
	minDumps, maxDumps = 5, 20
	dumpPatience       = time.Second
)

// bestDump tries until every stack is whole, or the main one is and the rest stand still, as in threads that C has started.
func bestDump(ctx context.Context, pid int) (best []spiedThread, err error) {
	pySpy, err := findPySpy(pid)
	if err != nil {
		return nil, err
	}
	for tries, began := 0, time.Now(); tries < maxDumps && (tries < minDumps || time.Since(began) < dumpPatience); tries++ {
		var threads []spiedThread
		if threads, err = dump(ctx, pySpy, pid); err != nil {
			if ctx.Err() != nil || errors.Is(err, errNotAllowed) {
				break
			}
			continue
		}
		whole, frames := completeness(threads)
		if whole == len(threads) || threads[0].isWhole() && reflect.DeepEqual(threads, best) {
			return threads, nil
		}
		if mostWhole, mostFrames := completeness(best); cmp.Or(whole-mostWhole, frames-mostFrames) >= 0 {
			best = threads
		}
	}
	if best != nil {
		return best, nil
	}
	return nil, err
}

// pythonThreads returns none for a program that only embeds Python, and whose main thread is outside it.
func pythonThreads(ctx context.Context, pid int) (threads []snapshot.Thread, err error) {
	spied, err := bestDump(ctx, pid)
	if len(spied) == 0 || len(spied[0].Frames) == 0 {
		return nil, err
	}
	for _, t := range spied {
		thread := snapshot.Thread{Name: fmt.Sprintf("thread %q", cmp.Or(t.Name, strconv.Itoa(t.TID)))}
		for _, f := range t.Frames {
			thread.Stack = append(thread.Stack, snapshot.Frame{Function: f.Name, File: f.Filename, Line: f.Line})
		}
		threads = append(threads, thread)
	}
	return threads, nil
}

// pythonSideThreads are those that the program has started through Python, and so not NCCL's or PyTorch's own,
// which spin as they wait. Their ids are known from Python 3.11.
func pythonSideThreads(ctx context.Context, pid int) (tids []int) {
	if !mapsAny(pid, pythonFile) {
		return nil
	}
	spied, _ := bestDump(ctx, pid)
	for _, t := range spied {
		if t.TID != 0 && t.TID != pid && t.isWhole() {
			tids = append(tids, t.TID)
		}
	}
	return tids
}
