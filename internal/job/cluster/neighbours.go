package cluster

import (
	"time"

	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/process/impatient"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// readLimit is how long a round waits for the records' disk.
const readLimit = 500 * time.Millisecond

// neighbours reads the records of the job's processes on this host. They only add to what the
// store has, so while their disk hangs there are none.
type neighbours struct {
	file *flightrecorder.Recorder
	disk impatient.Caller
}

func (n *neighbours) Sibling(p snapshot.Process) *snapshot.Snapshot {
	return readInTime(n, func() *snapshot.Snapshot { return n.file.Sibling(p) })
}

func (n *neighbours) Departed() []*snapshot.Snapshot { return readInTime(n, n.file.Departed) }

func (n *neighbours) All() []*snapshot.Snapshot { return readInTime(n, n.file.Siblings) }

func readInTime[T any](n *neighbours, read func() T) T {
	found, _ := impatient.Call(&n.disk, readLimit, func() (T, error) { return read(), nil })
	return found
}
