package cluster

import (
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// readLimit is how long a round waits for the records' disk.
const readLimit = 500 * time.Millisecond

// neighbours reads the records of the job's processes on this host. They only add to what the
// store has, so while their disk hangs there are none.
type neighbours struct {
	file  *flightrecorder.Recorder
	local Local
	// overdue counts the reads that have passed their limit, and not come back.
	overdue atomic.Int32
}

func (n *neighbours) Sibling(p snapshot.Process) *snapshot.Snapshot {
	return readInTime(n, func() *snapshot.Snapshot { return n.file.Sibling(p) })
}

func (n *neighbours) Departed() []*snapshot.Snapshot { return readInTime(n, n.file.Departed) }

func (n *neighbours) All() []*snapshot.Snapshot { return readInTime(n, n.file.Siblings) }

func readInTime[T any](n *neighbours, read func() T) (found T) {
	if n.overdue.Load() > 0 {
		return found
	}
	done := make(chan T, 1)
	n.local.Go(func() { done <- read() })
	select {
	case found = <-done:
	case <-time.After(readLimit):
		n.overdue.Inc()
		n.local.Go(func() {
			<-done
			n.overdue.Dec()
		})
	}
	return found
}
