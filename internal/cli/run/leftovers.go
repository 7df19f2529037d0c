package run

import (
	"encoding/json"
	"slices"
	"sync"
	"syscall"
	"time"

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

func (c closer) kill(rank snapshot.Process, presence membership.Presence) {
	if a := c.helper.ActivityOf(rank.PID); presence == membership.Alive && a != nil &&
		(a.File != "" || a.Own == snapshot.Writing || a.ChildDoes == snapshot.Writing) {
		c.note("pid %d has outlived the command, and is left to finish writing", rank.PID)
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
