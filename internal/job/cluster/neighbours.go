package cluster

import (
	"sync"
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

	mu sync.Mutex
	// departed keeps what a late read has found, since each death is found only once.
	departed []*snapshot.Snapshot
}

func (n *neighbours) Sibling(p snapshot.Process) *snapshot.Snapshot {
	return readInTime(n, func() *snapshot.Snapshot { return n.file.Sibling(p) })
}

func (n *neighbours) Departed() (departed []*snapshot.Snapshot) {
	readInTime(n, func() bool {
		found := n.file.Departed()
		n.mu.Lock()
		defer n.mu.Unlock()
		n.departed = append(n.departed, found...)
		return true
	})
	n.mu.Lock()
	defer n.mu.Unlock()
	departed, n.departed = n.departed, nil
	return departed
}

func (n *neighbours) All() []*snapshot.Snapshot { return readInTime(n, n.file.Siblings) }

func readInTime[T any](n *neighbours, read func() T) T {
	found, _ := impatient.Call(&n.disk, readLimit, func() (T, error) { return read(), nil })
	return found
}
