package watchdog

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/job/protocol"
)

func whileSaving(t *testing.T, test func(*rig, core.GroupID)) {
	watch(t, core.Exit, func(_ *testing.T, r *rig) {
		r.job.inHand.Store("is writing")
		test(r, r.group("tp"))
	})
}

func TestAnEarlyEndWaitsUntilTheWorkInHandIsDone(t *testing.T) {
	whileSaving(t, func(r *rig, _ core.GroupID) {
		r.local.Apply(protocol.Fail{Reason: "rank 1 has failed"})
		time.AfterFunc(timeoutAfter/2, func() { r.job.inHand.Store("") })
		r.assertExitsIn(timeoutAfter / 2)
		r.assertSaidOnce("while this rank is writing")
	})
}

func TestWorkInHandHasOneTimeout(t *testing.T) {
	whileSaving(t, func(r *rig, _ core.GroupID) {
		r.local.Apply(protocol.Fail{Reason: "rank 1 has failed"})
		r.assertExitsIn(timeoutAfter)
	})
}

func TestAPeersTimeoutSparesOnlyAPhase(t *testing.T) {
	const budget = 3 * timeoutAfter
	for _, phase := range []time.Duration{0, budget} {
		whileSaving(t, func(r *rig, _ core.GroupID) {
			r.local.Apply(protocol.Fail{Reason: "rank 1 has failed"})
			r.update(func(registry *core.Registry) { registry.BeginPhase(1, "checkpoint", phase) })
			time.AfterFunc(time.Second, func() { r.local.Apply(protocol.Fail{Reason: "rank 2 has failed", TimedOut: true}) })
			r.assertExitsIn(max(phase, time.Second))
		})
	}
}

func TestAnEarlyEndIsDroppedOnceTheProgramHasLeftItsGroups(t *testing.T) {
	whileSaving(t, func(r *rig, group core.GroupID) {
		r.local.Apply(protocol.Fail{Reason: "rank 1 has failed"})
		pass(time.Second)
		r.update(func(registry *core.Registry) { registry.Unregister(registry.Group(group)) })
		r.assertLivesOn()
	})
}

func TestAReportThatTheProgramAskedForLaterWaitsForNothing(t *testing.T) {
	whileSaving(t, func(r *rig, _ core.GroupID) {
		wanted := r.settings
		wanted.Action = core.Report
		r.Reconfigure(wanted)
		r.local.Apply(protocol.Fail{Reason: "rank 1 has failed"})
		r.assertLivesOn()
		assert.Empty(t, r.log.with("the action waits"))
	})
}
