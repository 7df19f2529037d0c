// Package diagnose names the ranks at fault in a stalled job, by following who waits for whom.
package diagnose

import "github.com/collwatch/collwatch/internal/snapshot"

// Liveness is what is known about a process beyond its snapshot.
type Liveness int

// The kinds of liveness.
const (
	// Unobserved: nothing is known of it, so nothing can be proven by it.
	Unobserved Liveness = iota
	// Alive: it still publishes.
	Alive
	// Silent: it has stopped publishing, for a reason that is not known.
	Silent
	// Stopped: the kernel says that it is stopped by a signal or a debugger.
	Stopped
	// Dead: the kernel says that it is gone. Its snapshot must have been read after that
	// was learnt, so that it is the last one.
	Dead
)

// Input is the latest snapshot of one process.
type Input struct {
	Snapshot *snapshot.Snapshot
	Liveness Liveness
	// HiddenWaits says that the rank may be waiting in work that the snapshot does not show.
	HiddenWaits bool
	// Partial says that the job and its groups may have more ranks than the snapshot knows of.
	Partial bool
}

// Diagnose judges one attempt of one job. It does not change its inputs.
func Diagnose(inputs []Input) Verdict {
	return analyse(inputs).verdict()
}

func analyse(inputs []Input) *job {
	j := newJob(inputs)
	j.findWaits()
	j.findFailures()
	j.trace()
	return j
}
