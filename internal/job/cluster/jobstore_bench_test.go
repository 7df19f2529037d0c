package cluster

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/testing/jobgen"
	"github.com/collwatch/collwatch/internal/testing/storetest"
)

// ownRequests is PyTorch's client. For each line that it reads, it asks without pause for that many seconds, and prints how often.
const ownRequests = `
import sys, time
from torch.distributed import TCPStore

store, value = TCPStore(sys.argv[1], int(sys.argv[2])), 128 * b"v"
for line in sys.stdin:
    end, count = time.monotonic() + float(line), 0
    while time.monotonic() < end:
        store.set("key", value)
        store.get("key")
        count += 1
    print(count, flush=True)
`

// BenchmarkHealthyRanksInTheJobsStore has 4,096 ranks poll and publish at the default pace, each on its own
// connection, and the first review the others. An op is one heartbeat with that load, between two halves without.
func BenchmarkHealthyRanksInTheJobsStore(b *testing.B) {
	const size, pace = 4096, protocol.Pace(time.Minute)
	server := storetest.StartTCPStore(b)
	ask, asker := startOwnRequests(b, server)
	ask(time.Second)
	// The ranks stand for other hosts, so they get a core of their own.
	pin(b, 0, server.PID, asker)
	pin(b, 1, os.Getpid())
	ranks := make([]client, size)
	for i, input := range jobgen.Stalled(size) {
		open, err := store.Parse(server.URL(), storetest.Env())
		require.NoError(b, err)
		opened, snap := open(), input.Snapshot
		defer opened.Close()
		snap.Process.ID, snap.Stall = fmt.Sprintf("%016x", rand.Uint64()), nil
		ranks[i] = client{Job{opened, "job"}, snap.Process, host{take: func() *snapshot.Snapshot { return snap }}}
		require.NoError(b, ranks[i].publish(b.Context(), protocol.Publish{Register: true, Brief: true}))
	}

	var bare, loaded, busy float64
	for b.Loop() {
		bare += ask(pace.Heartbeat() / 2)
		stop := beHealthy(b, ranks, pace)
		loaded += ask(pace.Heartbeat())
		before := processorSeconds(b, server.PID)
		time.Sleep(pace.Heartbeat())
		busy += (processorSeconds(b, server.PID) - before) / pace.Heartbeat().Seconds()
		stop()
		bare += ask(pace.Heartbeat() / 2)
	}
	b.ReportMetric(100*(bare/loaded-1), "%slower")
	b.ReportMetric(100*busy/float64(b.N), "%server-core")
	b.ReportMetric(float64(pace.Heartbeat().Microseconds())*float64(b.N)/bare, "µs/own-request")
}

func beHealthy(b *testing.B, ranks []client, pace protocol.Pace) (stop func()) {
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	began := time.Now()
	every := func(period time.Duration, do func() error) {
		// As in package beat, each begins on some tenth of a second.
		next := began.Add(rand.N(period).Truncate(100 * time.Millisecond))
		running.Go(func() {
			for ; ctx.Err() == nil; next = next.Add(period) {
				select {
				case <-ctx.Done():
				case <-time.After(time.Until(next)):
					assert.NoError(b, do())
				}
			}
		})
	}
	for _, c := range ranks {
		every(pace.Poll(), func() error {
			_, err := c.poll(b.Context(), protocol.Poll{})
			return err
		})
		every(pace.Heartbeat(), func() error { return c.publish(b.Context(), protocol.Publish{Brief: true}) })
	}
	every(pace.Review(len(ranks)), func() error {
		ids, err := ranks[0].processes(b.Context())
		if err == nil {
			_, err = ranks[0].entries(b.Context(), flightrecorder.Probe, ids...)
		}
		return err
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func startOwnRequests(b *testing.B, server storetest.TCPStore) (ask func(time.Duration) (count float64), pid int) {
	host, port, _ := net.SplitHostPort(server.Address)
	python := exec.Command("python3", "-c", ownRequests, host, port)
	orders, err := python.StdinPipe()
	require.NoError(b, err)
	answers, err := python.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, python.Start())
	b.Cleanup(func() {
		_ = orders.Close()
		_ = python.Wait()
	})
	lines := bufio.NewReader(answers)
	return func(d time.Duration) (count float64) {
		_, _ = fmt.Fprintln(orders, d.Seconds())
		_, err := fmt.Fscanln(lines, &count)
		require.NoError(b, err)
		return count
	}, python.Process.Pid
}

// pin keeps processes on one core until the benchmark ends.
func pin(b *testing.B, core int, pids ...int) {
	var all, one unix.CPUSet
	require.NoError(b, unix.SchedGetaffinity(0, &all))
	one.Set(core)
	allow := func(cores *unix.CPUSet) {
		for _, pid := range pids {
			threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
			for _, thread := range threads {
				id, _ := strconv.Atoi(thread.Name())
				require.NoError(b, unix.SchedSetaffinity(id, cores))
			}
		}
	}
	allow(&one)
	b.Cleanup(func() { allow(&all) })
}

func processorSeconds(b *testing.B, pid int) (seconds float64) {
	const userTime, ticksPerSecond = 13, 100
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	require.NoError(b, err)
	for _, field := range strings.Fields(string(stat))[userTime : userTime+2] {
		ticks, err := strconv.ParseFloat(field, 64)
		require.NoError(b, err)
		seconds += ticks / ticksPerSecond
	}
	return seconds
}
