package cluster

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/cluster/clustertest"
	"github.com/collwatch/collwatch/internal/flightrecorder"
	"github.com/collwatch/collwatch/internal/jobgen"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/store"
	"github.com/collwatch/collwatch/internal/store/folder"
	"github.com/collwatch/collwatch/internal/store/storetest"
)

// libraryThreads is the GOMAXPROCS of the library.
const libraryThreads = 2

// BenchmarkVerdictFromRedis times the rank that diagnoses, from every rank's answer lying in
// the server to its result being there. Memory is the whole process's peak resident size.
func BenchmarkVerdictFromRedis(b *testing.B) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(libraryThreads))
	for _, size := range []int{1638, 16384} {
		b.Run(fmt.Sprintf("ranks=%d", size), func(b *testing.B) {
			open, err := store.Parse(storetest.StartRedis(b).URL(), storetest.Env())
			require.NoError(b, err)
			job := Job{open(), folder.JobKey("job", "")}
			defer job.Store.Close()
			own := storeStalledJob(b, job, size)
			resetPeakMemory(b)

			for b.Loop() {
				q := &inquiry{job: job, records: flightrecorder.New(folder.Root{}, job.Key, snapshot.Process{}),
					own: own, number: 1, pace: pace(time.Minute), entries: map[string]*Entry{}}
				concluded, err := q.advance(b.Context(), false)
				require.NoError(b, err)
				require.True(b, concluded)

				r, err := readNotice[result](b.Context(), job, noticeName(resultNotice, 1))
				require.NoError(b, err)
				require.Len(b, r.Findings, 1)
				require.True(b, strings.HasPrefix(r.Findings[0].Text, fmt.Sprintf("absent: rank %d ", jobgen.StalledCulprit(size))), r.Findings[0].Text)
				require.NoError(b, job.empty(b.Context(), store.Notices))
				require.NoError(b, job.empty(b.Context(), store.Lists))
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*size), "µs/rank")
			b.ReportMetric(peakMemory(b), "peak-MiB")
		})
	}
}

func storeStalledJob(b *testing.B, job Job, size int) (lastID string) {
	for _, input := range jobgen.Stalled(size) {
		e := &Entry{Snapshot: *input.Snapshot, Answered: 1}
		e.Process.ID = digest(e.Process.ID)
		require.NoError(b, job.putEntry(b.Context(), e))
		lastID = e.Process.ID
	}
	return lastID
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
