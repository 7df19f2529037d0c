package cluster

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/testing/clustertest"
	"github.com/collwatch/collwatch/internal/testing/jobgen"
	"github.com/collwatch/collwatch/internal/testing/storetest"
)

// libraryThreads is the GOMAXPROCS of the library.
const libraryThreads = 2

// BenchmarkVerdictFromRedis times a leader, from every rank's answer lying in the server to its
// result being there. Memory is the whole process's peak resident size. The bytes are those in
// and out of the server for each rank in a round: its answer, the leader's share, and its reading.
func BenchmarkVerdictFromRedis(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(libraryThreads))
	for _, size := range []int{1024, 16384, 131072} {
		b.Run(fmt.Sprintf("ranks=%d", size), func(b *testing.B) {
			server := storetest.StartRedis(b)
			open, err := store.Parse(server.URL(), storetest.Env())
			require.NoError(b, err)
			opened := open()
			defer opened.Close()
			job := Job{opened, "job"}
			before := traffic(b, server)
			own, ids := storeStalledJob(b, job, size)
			answers := traffic(b, server) - before
			resetPeakMemory(b)

			before = traffic(b, server)
			for b.Loop() {
				require.NoError(b, job.removeIf(b.Context(), store.Messages, func(string) bool { return true }))
				lead(b, job, own)
			}
			leading := (traffic(b, server) - before) / b.N
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size), "µs/rank")
			b.ReportMetric(peakMemory(b), "peak-MiB")

			before = traffic(b, server)
			for _, id := range ids {
				inbox, err := client{Job: job, self: snapshot.Process{ID: id}}.poll(b.Context(), protocol.Poll{})
				require.NoError(b, err)
				require.Contains(b, inbox.Result.Roles, id)
				require.Regexp(b, fmt.Sprintf("^absent: rank %d ", jobgen.StalledCulprit(size)), inbox.Result.Findings[0].Text[:40])
			}
			b.ReportMetric(float64(answers+leading+traffic(b, server)-before)/float64(size), "bytes/rank")
		})
	}
}

// lead runs a node through one round, whose token the stored entries already have.
func lead(b *testing.B, job Job, own *snapshot.Snapshot) {
	node := protocol.NewNode(protocol.Config{Store: job.Store.String()})
	c := client{job, own.Process, host{func() *snapshot.Snapshot { return own }, nil, flightrecorder.Probe, flightrecorder.New(folder.Root{}, "", own.Process)}}
	for events := []protocol.Event{protocol.Observed{Snapshot: own, Patience: time.Minute}}; len(events) > 0; events = events[1:] {
		for _, action := range node.Step(0, events[0]) {
			if request, isRequest := action.(protocol.Request); isRequest {
				reply := c.call(b.Context(), request)
				require.NoError(b, reply.Err)
				if _, concluded := request.(protocol.Conclude); concluded {
					return
				}
				events = append(events, reply)
			}
		}
	}
	b.Fatal("the round was not concluded")
}

func storeStalledJob(b *testing.B, job Job, size int) (leader *snapshot.Snapshot, ids []string) {
	inputs := jobgen.Stalled(size)
	for _, input := range inputs {
		input.Snapshot.Process.ID = fmt.Sprintf("%016x", rand.Uint64())
		ids = append(ids, input.Snapshot.Process.ID)
	}
	leader = new(*inputs[1].Snapshot)
	for _, input := range inputs {
		require.NoError(b, job.putEntry(b.Context(), storedEntry{Snapshot: *input.Snapshot, Header: protocol.Header{Token: leader.Process.ID + ".1"}}))
	}
	return leader, ids
}

func traffic(b *testing.B, server *storetest.Redis) (bytes int) {
	c := redis.NewClient(&redis.Options{Addr: server.Address})
	defer c.Close()
	stats, err := c.InfoMap(b.Context(), "stats").Result()
	require.NoError(b, err)
	for _, name := range []string{"total_net_input_bytes", "total_net_output_bytes"} {
		n, err := strconv.Atoi(stats["Stats"][name])
		require.NoError(b, err)
		bytes += n
	}
	return bytes
}

func resetPeakMemory(b *testing.B) {
	debug.FreeOSMemory()
	require.NoError(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
}

func peakMemory(b *testing.B) (mebibytes float64) {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(b, err)
	kibibytes, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	require.NoError(b, err)
	return kibibytes / 1024
}

// busyLocal has changed whenever it is asked, at no cost of its own between two questions.
type busyLocal struct{ *clustertest.Local }

func (l busyLocal) Revision() uint64 {
	l.Finish()
	return l.Local.Revision()
}

// BenchmarkHealthyRank gives a member's share of a core at the default pace. An op is one second.
func BenchmarkHealthyRank(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(libraryThreads))
	for _, load := range []string{"idle", "busy"} {
		b.Run(load, func(b *testing.B) {
			fake := clustertest.New(time.Minute)
			for group := range 100 {
				fake.Register(fmt.Sprint("group ", group), 1, 8)
			}
			local := map[string]Local{"idle": fake, "busy": busyLocal{fake}}[load]
			m, err := Join(Config{Store: b.TempDir(), Getenv: storetest.Env("COLLWATCH_RECORD_DIR", b.TempDir())}, local)
			require.NoError(b, err)
			defer m.Leave(nil, ample)
			m.Tick(0)
			debug.FreeOSMemory()
			time.Sleep(time.Second)
			before := processorTime(b)
			for b.Loop() {
				time.Sleep(time.Second)
			}
			b.ReportMetric(100*float64(processorTime(b)-before)/float64(b.Elapsed()), "%core")
		})
	}
}

func processorTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
