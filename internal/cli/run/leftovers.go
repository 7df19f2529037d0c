package run

import (
	"cmp"
	"encoding/json"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/collwatch/collwatch/internal/job/cluster"
	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/process/handoff"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// deathLimit allows for the driver, which takes its time to free a GPU.
const deathLimit = 5 * time.Second

// namedIn returns those of the run's own workers that a verdict names. A pid from a store proves nothing by itself.
func namedIn(verdict json.RawMessage, workers []snapshot.Process) []snapshot.Process {
	type place struct {
		Host string
		PID  int
	}
	var named struct{ Culprits, Suspects []place }
	_ = json.Unmarshal(verdict, &named)
	return slices.DeleteFunc(workers, func(p snapshot.Process) bool {
		return !slices.Contains(slices.Concat(named.Culprits, named.Suspects), place{p.Host, p.PID})
	})
}

// killLeftovers ends the ranks of a hung job that have outlived its command. If collwatch has ended the job,
// each rank has its order and weighs its own work in hand, so that only one that is stopped is left.
func (c closer) killLeftovers(ending handoff.Ending, stalled []snapshot.Process, ordered bool) {
	var killing sync.WaitGroup
	seen := map[int]bool{}
	for _, rank := range append(stalled, namedIn(ending.JSON, handoff.Workers(c.folder))...) {
		presence := flightrecorder.Probe(rank)
		if !seen[rank.PID] && (presence == membership.Stopped || presence == membership.Alive && !ordered) {
			seen[rank.PID] = true
			killing.Go(func() { c.kill(rank, presence) })
		}
	}
	killing.Wait()
}

// isAtWork does not count the CPU of a rank that is blocked, since a wait for the GPU spins.
func (c closer) isAtWork(rank snapshot.Process) bool {
	a := cmp.Or(c.helper.ActivityOf(rank.PID), &snapshot.Activity{})
	root, _ := flightrecorder.Root(c.getenv)
	records, _ := flightrecorder.Current(root)
	record := cluster.RecordOf(rank, records)
	return record.IsInPhase() || a.File != "" || a.ThreadWorks || a.ChildDoes != "" ||
		a.Own == snapshot.Writing || a.Own != "" && !record.IsBlocked()
}

func (c closer) kill(rank snapshot.Process, presence membership.Presence) {
	if presence == membership.Alive && c.isAtWork(rank) {
		c.note("pid %d has outlived the command, and is left to finish its work", rank.PID)
		return
	}
	isThere := func() bool { return flightrecorder.Probe(rank) != membership.Gone }
	if isThere() {
		c.helper.KillChildrenOf(rank.PID)
	}
	if isThere() {
		_ = syscall.Kill(rank.PID, syscall.SIGKILL)
	}
	for began := time.Now(); isThere() && time.Since(began) < deathLimit; {
		time.Sleep(10 * time.Millisecond)
	}
}
