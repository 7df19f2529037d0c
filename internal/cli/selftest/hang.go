package selftest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/cli/run"
	"github.com/collwatch/collwatch/internal/settings"
)

const (
	// How long the ranks may take to start, and collwatch to act after its deadline.
	startPatience = 3 * time.Minute
	exitPatience  = 10 * time.Second
)

var (
	errNeverStarted = fmt.Errorf("the hang was not reached in %v", startPatience)
	errNotCaught    = fmt.Errorf("it still hung %v after the deadline", exitPatience)
	errPeerEnded    = errors.New("the other rank had ended")

	findingLine = regexp.MustCompile(`(?m)^collwatch(?: \[[^]]*\])?: ((watching|timeout|verdict): .*)$`)
)

// hang is a kind of hang, by the name that rank.c knows.
type hang string

const (
	eagerHang  hang = "eager"
	replayHang hang = "replay"
)

// trial is one run of two ranks, of which rank 0 hangs.
type trial struct {
	hang      hang
	ranks     [2]outcome
	plantedAt time.Time
}

func (t *test) plant(ctx context.Context, kind hang) (*trial, error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	limit := time.AfterFunc(startPatience, func() { stop(errNeverStarted) })
	defer func() { limit.Stop() }()

	result := &trial{hang: kind}
	onReport := func(word string) {
		if word == "planted" {
			result.plantedAt = time.Now()
			limit.Stop()
			limit = time.AfterFunc(t.Timeout+exitPatience, func() { stop(errNotCaught) })
		}
	}
	var ranks sync.WaitGroup
	for rank := range result.ranks {
		process := child{
			command:  t.installation.Command,
			args:     t.rankArguments(kind, rank),
			env:      t.rankEnvironment(rank),
			peer:     os.NewFile(uintptr(ends[rank]), "peer"),
			onReport: onReport,
		}
		ranks.Go(func() {
			result.ranks[rank] = process.run(ctx)
			// collwatch may end rank 1 first, with the verdict.
			if rank == 0 || !result.ranks[rank].exitedWith(core.ExitCode) {
				stop(errPeerEnded)
			}
		})
	}
	ranks.Wait()
	return result, nil
}

// rankArguments start a rank under `collwatch run`, away from the user's store.
func (t *test) rankArguments(kind hang, rank int) []string {
	return []string{
		"run", "--timeout", fmt.Sprintf("%dms", t.Timeout.Milliseconds()), "--job", "selftest-" + string(kind),
		"--store", filepath.Join(t.folder, "store"), "--record-dir", filepath.Join(t.folder, "records"), "--",
		t.installation.Command, childName, "rank", t.nccl.path, string(kind), strconv.Itoa(rank), strconv.Itoa(rank % len(t.devices)),
	}
}

// rankEnvironment leaves out the user's own settings.
func (t *test) rankEnvironment(rank int) run.Environment {
	env := run.Environment(os.Environ())
	env.Drop("COLLWATCH_")
	env.Drop(settings.Carrier)
	env.Drop("NCCL_COMM_")
	env.Set("TMPDIR", t.folder)
	env.Set("NCCL_RUNTIME_CONNECT", "0") // connecting can take longer than the short timeout
	env.Set("COLLWATCH_RANK", strconv.Itoa(rank))
	env.Set("COLLWATCH_WORLD_SIZE", "2")
	if len(t.devices) == 1 {
		// NCCL lets ranks share a GPU only if it takes them for different hosts.
		env.Set("NCCL_HOSTID", "selftest-"+strconv.Itoa(rank))
		env.Set("NCCL_NET", "Socket")
		env.Set("NCCL_SOCKET_IFNAME", "lo")
		env.Set("NCCL_IB_DISABLE", "1")
		env.Set("NCCL_RAS_ENABLE", "0")
	}
	return env
}

// finding returns what collwatch first said on rank 0 under a label, such as "timeout".
func (r *trial) finding(label string) string {
	for _, match := range findingLine.FindAllStringSubmatch(r.ranks[0].output, -1) {
		if match[2] == label {
			return match[1]
		}
	}
	return ""
}

func (r *trial) elapsed() time.Duration { return r.ranks[0].endedAt.Sub(r.plantedAt) }

// shortfall says why the hang does not count as caught, or is nil.
func (r *trial) shortfall() error {
	switch timeout := r.finding("timeout"); {
	case r.plantedAt.IsZero():
		return fmt.Errorf("the ranks ended before it was planted (rank 0: %w; rank 1: %w)",
			r.ranks[0].failure(), r.ranks[1].failure())
	case !r.ranks[0].exitedWith(core.ExitCode):
		return fmt.Errorf("collwatch did not end rank 0 (%w)", r.ranks[0].failure())
	case !strings.Contains(r.finding("watching"), "through the preload"):
		return errors.New("the preload did not watch rank 0")
	case timeout == "":
		return errors.New("rank 0 was ended with no timeout reported")
	case r.hang == replayHang && !strings.Contains(timeout, "replay"):
		return errors.New("the timeout did not name the replay")
	}
	return nil
}
