package run

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/prometheus/procfs"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/job/cluster"
	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/process/handoff"
	"github.com/collwatch/collwatch/internal/settings"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const stopPoll = time.Second

// stop is how long a process has been seen stopped. It counts looks, so that it leaves out a stop of the whole job.
type stop struct {
	lasted        time.Duration
	warned, acted bool
}

// keepStoppedSteps keeps the deadline of a server's step whose process is stopped, and its watchdog with it.
func (c closer) keepStoppedSteps() (cancel func()) {
	ctx, stopLooking := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		stops := map[snapshot.Process]stop{}
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(stopPoll):
			}
			if c.has(handoff.ServerFile) {
				stops = c.lookAtStops(stops)
			}
		}
	}()
	return func() { stopLooking(); <-done }
}

func (c closer) lookAtStops(before map[snapshot.Process]stop) map[snapshot.Process]stop {
	stops := map[snapshot.Process]stop{}
	for _, worker := range handoff.Workers(c.folder) {
		if flightrecorder.Probe(worker) == membership.Stopped {
			s := before[worker]
			s.lasted += stopPoll
			stops[worker] = c.judgeStop(worker, s)
		}
	}
	return stops
}

func (c closer) judgeStop(worker snapshot.Process, s stop) stop {
	// It cannot obey the order to end, and may hold open a pipe by which the server would learn of the others' end.
	if ending := c.ended(); ending != nil {
		if len(namedIn(ending.JSON, []snapshot.Process{worker})) > 0 {
			c.kill(worker, membership.Stopped)
		}
		return s
	}
	given, _ := settings.Load(settings.Settings{}, c.getenv)
	root, _ := flightrecorder.Root(c.getenv)
	if s.acted || root.Path == "" || given.Timeout == core.Off {
		return s
	}
	record, verdict := cluster.StoppedAtWork(root, worker)
	if record == nil {
		return s
	}
	timeout, warn := time.Duration(record.Server.TimeoutMs)*time.Millisecond, given.Warn
	if timeout > 0 {
		warn = min(warn, timeout/2)
	}
	if warn != core.Off && s.lasted >= warn && !s.warned {
		s.warned = true
		_, _ = io.WriteString(c.stderr, lineBreak(c.stderr, true)+"collwatch: verdict: "+report.Text(verdict)+"\n")
	}
	if timeout == 0 || s.lasted < timeout || given.Action == core.Report || isDebugged(worker.PID) {
		return s
	}
	s.acted = true
	ending := handoff.Ending{
		Reason:  fmt.Sprintf("pid %d has been stopped for %s, in the middle of %s's work", worker.PID, s.lasted, record.Server.Engine),
		Verdict: handoff.Verdict{Text: report.Text(verdict), Prints: true},
	}
	ending.JSON, _ = json.Marshal(verdict)
	c.handOff(ending)
	c.kill(worker, membership.Stopped) // the engine sees that, and shuts down
	return s
}

// isDebugged spares a process that someone is looking at, since `collwatch extend` cannot reach it.
func isDebugged(pid int) bool {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, _ := process.Stat()
	return stat.State == "t"
}
