package cluster

import (
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Member is one process's place in its job.
type Member struct{}

// Join starts the flight record and the exchange with other ranks.
func Join(Config, Local) (*Member, error) { return &Member{}, nil }

// Rank is the launcher's global rank, or snapshot.Unknown.
func (m *Member) Rank() int { return snapshot.Unknown }

// Poke asks the member to publish and look now.
func (m *Member) Poke() {}

// Consult tries for a current verdict.
func (m *Member) Consult(time.Duration) {}

// End saves the evidence and orders the peers to end.
func (m *Member) End(string, time.Duration) {}

// Failed is End for a process that lives on.
func (m *Member) Failed(string) {}

// Leave publishes that the process has exited.
func (m *Member) Leave(*int, time.Duration) {}

// TurnOff publishes that watching is off.
func (m *Member) TurnOff(string) {}
