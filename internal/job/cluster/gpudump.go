package cluster

import (
	"time"

	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/settings"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// dumpsLimit is how long a process that has dumped its GPU waits for the others.
const dumpsLimit = 12 * time.Second

// dumpGPU comes just before the exit, and waits for a verdict that has every rank's kernels.
func (m *Member) dumpGPU() {
	verdict := m.handover.latest.Load()
	decides := m.config.GPUDump == settings.DumpToDecide && verdict != nil && verdict.NeedsDumps
	if m.config.Helper == nil || m.config.GPUDump != settings.DumpAlways && !decides {
		return
	}
	// An engine's core has no GPU. It stays all the same, since the engine kills the workers once it has gone.
	dump := &snapshot.GPUDump{}
	if !m.current().Snapshot.Schedules() {
		dump = m.config.Helper.DumpGPU()
	}
	m.addDump(dump)
	m.tell(protocol.Consult{Limit: dumpsLimit}, dumpsLimit, m.recorder.write)
}
