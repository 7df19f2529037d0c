package diagnose_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// workers makes the ranks an engine's, before their own facts apply.
func workers(ranks ...rank) []diagnose.Input {
	for i := range ranks {
		ranks[i] = append(rank{view(func(s *snapshot.Snapshot) { s.Server = &snapshot.Server{Engine: "vLLM", ID: "1"} })}, ranks[i]...)
	}
	return job(ranks...)
}

// withCore adds the process that hands them their steps.
func withCore(inputs []diagnose.Input, facts ...fact) []diagnose.Input {
	core := diagnose.Input{Liveness: diagnose.Alive, Snapshot: &snapshot.Snapshot{
		Job: "train", State: snapshot.Running, TakenAt: takenAt, IntervalMs: 5000,
		Process: snapshot.Process{ID: "core", Host: "node", PID: 99, Rank: snapshot.Unknown},
		Server:  &snapshot.Server{Engine: "vLLM", ID: "1", Schedules: true},
	}}
	for _, f := range facts {
		f(&core)
	}
	return append(inputs, core)
}

func inStepFor(ms int64) fact {
	return view(func(s *snapshot.Snapshot) {
		s.Server.Step, s.Server.Busy = &snapshot.Step{Name: "execute_model", AgeMs: ms}, true
		if s.Stall == nil && ms >= stallMs {
			s.Stall = &snapshot.Stall{AgeMs: ms}
		}
	})
}

func caught(agoMs, afterMs int64) fact {
	return view(func(s *snapshot.Snapshot) {
		s.Server.Raised = &snapshot.Raised{Exception: "MemoryError at /job/model.py:12", AgeMs: agoMs, AfterMs: afterMs}
	})
}

func TestSteps(t *testing.T) {
	inStep, stopped := inStepFor(stallMs), liveness(diagnose.Stopped, 70_000)
	noKernel := view(func(s *snapshot.Snapshot) { s.GPUDump = &snapshot.GPUDump{} })
	waiter := dumped("vllm::cross_device_reduce_1stage")
	sampled := func(inside bool) fact {
		return view(func(s *snapshot.Snapshot) { s.Inspection = &snapshot.Inspection{InDriver: &inside} })
	}
	inDriver, outside := sampled(true), sampled(false)
	starting := view(func(s *snapshot.Snapshot) { s.Server.Step.Starting = true })
	spinning := view(func(s *snapshot.Snapshot) {
		s.Inspection = &snapshot.Inspection{Activity: &snapshot.Activity{Own: snapshot.Computing}}
	})
	for name, c := range map[string]struct {
		job                []diagnose.Input
		kind               diagnose.Kind
		culprits, suspects []int
	}{
		"an idle engine":                {job: withCore(workers(rank{}, rank{})), kind: diagnose.Healthy},
		"a step on one GPU":             {job: workers(rank{inStep}), kind: diagnose.StepStall, culprits: []int{0}},
		"a kernel on one GPU":           {job: workers(rank{inOwnKernel, inStep}), kind: diagnose.DeviceStall, culprits: []int{0}},
		"stopped at work":               {job: workers(rank{inStepFor(5), stopped}), kind: diagnose.SilentRank, culprits: []int{0}},
		"a step that is awaited":        {job: withCore(workers(rank{inA, inStep}, rank{inStep}), inStep), kind: diagnose.Absent, culprits: []int{1}},
		"a step beside an idle stage":   {job: withCore(workers(rank{}, rank{inStep}), inStep), kind: diagnose.StepStall, culprits: []int{1}},
		"a step beside its own kernel":  {job: withCore(workers(rank{inOwnKernel}, rank{inStep}), inStep), kind: diagnose.StepStall, culprits: []int{1}},
		"only the core waits for it":    {job: withCore(workers(rank{}, rank{stopped}), inStep), kind: diagnose.SilentRank, culprits: []int{1}},
		"a step waits for a stopped":    {job: workers(rank{inStep}, rank{stopped}), kind: diagnose.SilentRank, culprits: []int{1}},
		"a worker has died":             {job: withCore(workers(rank{}, rank{dead}), inStepFor(1500)), kind: diagnose.DeadRank, culprits: []int{1}},
		"the engine killed the other":   {job: withCore(workers(rank{liveness(diagnose.Dead, 9000)}, rank{dead}), inStep), kind: diagnose.DeadRank, culprits: []int{1}},
		"a worker is in a phase":        {job: withCore(workers(rank{inA, inStep}, rank{inStepFor(5), phase(70_000)}), inStep), kind: diagnose.InPhase},
		"a caught exception":            {job: withCore(workers(rank{inOwnKernel}, rank{caught(stallMs, 3)}), inStep), kind: diagnose.StepStall, culprits: []int{1}},
		"it raised and went on":         {job: workers(rank{inOwnKernel}, rank{caught(stallMs, 3), inOwnKernel}), kind: diagnose.StepStall, culprits: []int{1}},
		"an exception long ago":         {job: workers(rank{inStep}, rank{caught(9*stallMs, 3), inOwnKernel}), kind: diagnose.StepStall, culprits: []int{0}},
		"it raised and ran ahead":       {job: workers(rank{inA}, rank{caught(9*stallMs, 3)}), kind: diagnose.StepStall, culprits: []int{1}},
		"it raised for waiting":         {job: workers(rank{inStep}, rank{caught(9000, 50_000)}), kind: diagnose.StepStall, culprits: []int{0}},
		"either step may wait":          {job: withCore(workers(rank{inStep}, rank{inStep}), inStep), kind: diagnose.Unknown, suspects: []int{0, 1}},
		"one step is in the driver":     {job: withCore(workers(rank{inStep, inDriver}, rank{inStep, outside}), inStep), kind: diagnose.StepStall, culprits: []int{1}},
		"the other was not sampled":     {job: workers(rank{inStep, inDriver}, rank{inStep, spinning}), kind: diagnose.Unknown, suspects: []int{0, 1}},
		"a load is in the driver":       {job: workers(rank{inStep, starting, inDriver}, rank{inStep, starting, outside}), kind: diagnose.Unknown, suspects: []int{0, 1}},
		"both steps are in the driver":  {job: workers(rank{inStep, inDriver}, rank{inStep, inDriver}), kind: diagnose.Unknown, suspects: []int{0, 1}},
		"one step may be in the driver": {job: withCore(workers(rank{inStep, spinning}, rank{inStep}), inStep), kind: diagnose.Unknown, suspects: []int{1, 0}},
		"one launch waits for a kernel": {job: workers(rank{inStep, waiter}, rank{inStep, noKernel}), kind: diagnose.StepStall, culprits: []int{1}},
		"both are in kernels":           {job: withCore(workers(rank{inOwnKernel}, rank{inOwnKernel}), inStep), kind: diagnose.Unknown, suspects: []int{0, 1}},
		"one kernel waits":              {job: withCore(workers(rank{inOwnKernel, waiter}, rank{inOwnKernel, dumped("attention")}), inStep), kind: diagnose.DeviceStall, culprits: []int{1}},
		"its own all-reduce in a replay with NCCL": {job: workers(rank{replaying, waiter}, rank{replaying, dumped("attention")}),
			kind: diagnose.DeviceStall, culprits: []int{1}},
		"a kernel that may wait too": {job: workers(rank{inOwnKernel, waiter}, rank{inOwnKernel, dumped("fused")}, rank{inOwnKernel, dumped("attention")}),
			kind: diagnose.Unknown, suspects: []int{1, 2, 0}},
	} {
		t.Run(name, func(t *testing.T) {
			v := verdictOn(c.job)
			text := report.Text(v)
			assert.Equal(t, c.kind, v.Kind, text)
			assert.ElementsMatch(t, c.culprits, culpritRanks(v), text)
			assert.Equal(t, c.suspects, suspectRanks(v), text)
		})
	}
}

func TestStepsThatMayWaitForEachOtherNeedDumps(t *testing.T) {
	inStep := inStepFor(stallMs)
	assert.True(t, verdictOn(withCore(workers(rank{inStep}, rank{inStep}), inStep)).NeedsDumps)
	assert.False(t, verdictOn(withCore(workers(rank{}, rank{}), inStep)).NeedsDumps)
}

func TestACoreThatWaitsForIdleWorkersIsOnlyASuspect(t *testing.T) {
	v := verdictOn(withCore(workers(rank{}, rank{}), inStepFor(stallMs)))
	assert.Empty(t, v.Culprits)
	assert.Len(t, v.Suspects, 1)
	assert.Equal(t, "the engine core has made no progress in vLLM's execute_model", v.Summary)
}

func TestACoreIsHeldWithThoseThatWaitForAPhase(t *testing.T) {
	v := verdictOn(withCore(workers(rank{inA, inStepFor(stallMs)}, rank{inStepFor(5), phase(70_000)}), inStepFor(stallMs)))
	assert.Equal(t, []string{"core", "p0"}, v.Held)
}

func TestAnOldExceptionIsStillInTheEvidence(t *testing.T) {
	v := verdictOn(workers(rank{inStepFor(stallMs)}, rank{caught(9*stallMs, 3), inOwnKernel}))
	assert.Contains(t, v.Evidence, "rank 1 raised MemoryError at /job/model.py:12, 9m0s ago, which vLLM caught")
}
