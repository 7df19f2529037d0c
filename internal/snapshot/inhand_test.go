package snapshot

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyABlockedProcessThatDoesNothingElseHasNoWorkInHand(t *testing.T) {
	for want, changes := range map[string][]func(*Snapshot){
		"": {
			func(*Snapshot) {},
			func(s *Snapshot) { s.GPUWait, s.SeesGPUWaits = nil, false },
			func(s *Snapshot) { s.GPUWait, s.Groups[0].Pending[0].State = nil, Launching },
			func(s *Snapshot) { s.GPUWait, s.Faults = nil, []Fault{{Kind: DeviceFault}} },
			func(s *Snapshot) { s.Faults = []Fault{{Kind: NCCLError}} },
			func(s *Snapshot) { s.GPUWait.Background, s.Activity.Joins = true, true },
			func(s *Snapshot) { s.Activity.Own = Computing }, // CUDA spins while it waits
			func(s *Snapshot) { s.Phase = &Phase{BudgetMs: 1, ElapsedMs: 2} },
		},
		"is not seen to wait": {
			func(s *Snapshot) { s.GPUWait = nil },
			func(s *Snapshot) { s.Groups[0].Pending = nil }, // it waits for a kernel of its own
			func(s *Snapshot) { s.SinceProgressMs = 100 },
			func(s *Snapshot) { s.GPUWait, s.Faults = nil, []Fault{{Kind: NCCLError}} },
		},
		"is computing": {
			func(s *Snapshot) { s.GPUWait, s.Faults, s.Activity.Own = nil, []Fault{{Kind: DeviceFault}}, Computing },
		},
		"has a thread at work":                  {func(s *Snapshot) { s.Activity.ThreadWorks = true }},
		NotLookedAt:                             {func(s *Snapshot) { s.Activity = nil }},
		`is in the phase "save"`:                {func(s *Snapshot) { s.Phase = &Phase{"save", 2, 1} }},
		`is writing "/ckpt"`:                    {func(s *Snapshot) { s.Activity.File = "/ckpt" }},
		"is writing":                            {func(s *Snapshot) { s.Activity.Own = Writing }},
		"has a child, pid 7, that is computing": {func(s *Snapshot) { s.Activity.Child, s.Activity.ChildDoes = 7, Computing }},
		"waits only in the background":          {func(s *Snapshot) { s.GPUWait.Background = true }},
	} {
		for i, change := range changes {
			s := &Snapshot{
				IntervalMs: 10_000, SinceProgressMs: 2000, SeesGPUWaits: true, GPUWait: &HostCall{}, Activity: &Activity{},
				Groups: []Group{{Pending: []Work{{State: Started}}}},
			}
			change(s)
			assert.Equal(t, want, s.WorkInHand(), i)
		}
	}
}

func TestOnlyReceivesOnTheGPUMayBeSpare(t *testing.T) {
	with := func(pending ...Work) bool { return (&Snapshot{Groups: []Group{{Pending: pending}}}).OnlyReceives() }
	receive := Work{State: Started, Ops: []Op{{Kind: Recv}}}
	assert.True(t, with(receive))
	assert.False(t, with())
	assert.False(t, with(receive, Work{State: Queued, Ops: []Op{{Kind: AllReduce}}}))
	assert.False(t, with(Work{State: Launching, Ops: receive.Ops}))
}
