package cluster

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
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

// BenchmarkHealthyRanksInTheJobsStore has 4,096 ranks poll and publish at the default pace, each on its own connection,
// and the first review the others. They stand for other hosts, and must not slow this one by their own work. So they have
// a core apart from the server and PyTorch's client, and as a control they do the same to a second server on that core.
func BenchmarkHealthyRanksInTheJobsStore(b *testing.B) {
	const pace = protocol.Pace(time.Minute)
	control := storetest.StartTCPStore(b)
	apart := threadsOf(control.PID)
	server := storetest.StartTCPStore(b)
	ask, asker := startOwnRequests(b, server)
	ask(time.Second)
	pin(b, 0, slices.Concat(threadsOf(server.PID), threadsOf(asker)))
	pin(b, 1, slices.Concat(apart, threadsOf(os.Getpid())))
	ranks, controls := registerRanks(b, server), registerRanks(b, control)

	var bare, loaded float64
	for b.Loop() {
		stop := beHealthy(b, controls, pace)
		bare += ask(pace.Heartbeat())
		stop()
		stop = beHealthy(b, ranks, pace)
		loaded += ask(pace.Heartbeat())
		stop()
	}
	b.ReportMetric(100*(bare/loaded-1), "%slower")
	b.ReportMetric(float64(pace.Heartbeat().Microseconds())*float64(b.N)/bare, "µs/own-request")

	defer beHealthy(b, ranks, pace)()
	before := processorSeconds(b, server.PID)
	time.Sleep(pace.Heartbeat())
	b.ReportMetric(100*(processorSeconds(b, server.PID)-before)/pace.Heartbeat().Seconds(), "%server-core")
}

func registerRanks(b *testing.B, server storetest.TCPStore) (ranks []client) {
	open, err := store.Parse(server.URL(), storetest.Env())
	require.NoError(b, err)
	for _, input := range jobgen.Stalled(4096) {
		opened, snap := open(), input.Snapshot
		b.Cleanup(func() { _ = opened.Close() })
		snap.Process.ID, snap.Stall = fmt.Sprintf("%016x", rand.Uint64()), nil
		c := client{Job{opened, "job"}, snap.Process, host{take: func() *snapshot.Snapshot { return snap }}}
		require.NoError(b, c.publish(b.Context(), protocol.Publish{Register: true, Brief: true}))
		ranks = append(ranks, c)
	}
	return ranks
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

func threadsOf(pid int) (ids []int) {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		ids = append(ids, id)
	}
	return ids
}

// pin keeps threads on one core until the benchmark ends.
func pin(b *testing.B, core int, threads []int) {
	var one unix.CPUSet
	one.Set(core)
	for _, id := range threads {
		var before unix.CPUSet
		require.NoError(b, unix.SchedGetaffinity(id, &before))
		require.NoError(b, unix.SchedSetaffinity(id, &one))
		b.Cleanup(func() { _ = unix.SchedSetaffinity(id, &before) })
	}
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
