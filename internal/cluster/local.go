// Package cluster joins one process's watchdog to the other ranks of its job.
package cluster

import (
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Local is the watchdog as the cluster sees it. No method blocks.
type Local interface {
	// Snapshot returns a fresh view for the caller to keep. The cluster fills in
	// Version, Job, Attempt, Process, Serial, TakenAt and IntervalMs.
	Snapshot() *snapshot.Snapshot
	// Revision changes whenever a Snapshot would differ in more than its ages.
	Revision() uint64
	// Patience is the shortest warn threshold in force, which sets the cluster's pace.
	Patience() time.Duration
	// Hold puts off every deadline until d from now, in place of source's last hold.
	Hold(source string, d time.Duration)
	// Restart gives all unfinished work a fresh age, once what it waited for is over.
	Restart()
	// ExpectRequests starts the clock on the idle waits for a request that have lasted for age.
	// A negative age stops it again.
	ExpectRequests(age time.Duration)
	// Announce prints a verdict and passes it to the host as a notice.
	Announce(verdict string)
	// Note prints a line that is no finding, such as that the store is unreachable.
	Note(message string)
	// Fail takes the process's action now, whether or not its own work is overdue.
	Fail(reason string)
	// Go runs task on a new goroutine, where a panic turns watching off.
	Go(task func())
}

// Config says where the process belongs.
type Config struct {
	// Store is a directory, a redis:// or rediss:// URL, "off", or empty for the default.
	Store string
	// Job is the caller's name for the job, or empty.
	Job string
	// FaultTolerant leaves the ranks of a job that has lost one until their timeout to recover.
	FaultTolerant bool
	// Getenv reads the host's environment as it is now.
	Getenv func(name string) string
}
