package cluster

import (
	"time"

	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// dumpsLimit is how long a process that has dumped its GPU waits for the others.
const dumpsLimit = 18 * time.Second

// dumpGPU comes just before the exit, and waits for a verdict that has every rank's kernels.
func (m *Member) dumpGPU() {
	if m.config.Helper == nil || !m.config.GPUDump {
		return
	}
	// An engine's core has no GPU. It stays all the same, since the engine kills the workers once it has gone.
	dump := &snapshot.GPUDump{}
	if own := m.current().Snapshot; !own.Schedules() {
		dump = m.config.Helper.DumpGPU(devicesOf(own))
	}
	m.addDump(dump)
	m.tell(protocol.Consult{Limit: dumpsLimit}, dumpsLimit, m.recorder.write)
}
