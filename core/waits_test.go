package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const aDay = 24 * time.Hour

func TestWhichWaitsHaveADeadline(t *testing.T) {
	replay := func(origin GraphOrigin, begun bool) func(*rig, *Group) {
		return func(r *rig, _ *Group) {
			graph := r.AddGraph("layer", r.device)
			graph.Origin = origin
			r.BeginReplay(100, graph, r.on(1), 200)
			r.End(100, r.on(1), 201)
			r.passed[200] = begun
		}
	}
	for name, c := range map[string]struct {
		begin    func(*rig, *Group)
		timesOut bool
	}{
		"a meeting":        {func(r *rig, g *Group) { r.BeginMeeting(100, g, Meeting{Name: "ncclCommSplit"}) }, true},
		"gloo":             {func(r *rig, g *Group) { r.AwaitOnHost(100, g, allReduce, r.IssueOnHost(g, allReduce)) }, false},
		"the GPU":          {func(r *rig, _ *Group) { r.ObserveGPUWait(0, GPUWait{Serial: 1}) }, false},
		"a captured graph": {replay(Captured, true), true},
		"a queued replay":  {replay(Captured, false), false},
		"a built graph":    {replay(Built, true), false},
	} {
		r := newRig()
		c.begin(r, r.group("tp", Inherit))
		r.pass(0)
		assert.Equal(t, []FindingKind{Warning}, r.pass(warnAfter), name)
		assert.Equal(t, c.timesOut, len(r.pass(aDay)) > 0, name)
	}
}

func TestWatchedWorkExplainsAWaitForTheGPU(t *testing.T) {
	r := newRig()
	r.start(r.submit(r.group("requests", Off), 1, Op{Kind: Recv, Peer: 1}))
	r.ObserveGPUWait(0, GPUWait{Serial: 1})
	r.pass(0)
	assert.Empty(t, r.pass(aDay))
}

func TestAnyProgressRestartsTheProgressTimeout(t *testing.T) {
	const limit = 10 * time.Minute
	for name, progress := range map[string]func(*rig, *Group){
		"a collective":       func(r *rig, g *Group) { r.complete(r.submit(g, 1, allReduce)) },
		"a wait for the GPU": func(r *rig, _ *Group) { r.ObserveGPUWait(0, GPUWait{Serial: 2}) },
		"a peer's":           func(r *rig, _ *Group) { r.PeerProgressed(0) },
	} {
		r := newRig()
		r.SetProgressTimeout(limit)
		group := r.group("dp", Inherit)
		r.pass(0)
		assert.Empty(t, r.pass(limit-1), name)
		progress(r, group)
		r.pass(0)
		assert.Empty(t, r.pass(limit-1), name)
		assert.Equal(t, []FindingKind{Timeout}, r.pass(1), name)
	}
}

func TestAProcessThatHasLeftItsGroupsOwesNoProgress(t *testing.T) {
	r := newRig()
	r.SetProgressTimeout(time.Minute)
	r.Unregister(r.group("dp", Inherit))
	assert.Empty(t, r.pass(aDay))
}
