package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const (
	inLoad, inStep StepWord = 1, 2
	oneStep        StepWord = 1 << stepBits
)

func newServer(ownTimeout time.Duration, keepsTimeout bool) *rig {
	r := newRig()
	r.JoinServer(ServerSpec{
		Functions:    []StepFunction{{"load", true}, {"step", false}},
		OwnTimeoutMs: ownTimeout.Milliseconds(), KeepsTimeout: keepsTimeout,
	})
	return r
}

func TestAStepIsEndedWhenTheEngineWouldGiveItUp(t *testing.T) {
	for name, c := range map[string]struct {
		own, warn, timeout time.Duration
		chosen             bool
	}{
		"vLLM's":              {own: 300 * time.Second, warn: warnAfter, timeout: 300 * time.Second},
		"a short one":         {own: 30 * time.Second, warn: 15 * time.Second, timeout: 30 * time.Second},
		"a long one":          {own: time.Hour, warn: warnAfter, timeout: time.Hour},
		"none":                {warn: warnAfter, timeout: timeoutAfter},
		"the user's is first": {own: time.Hour, chosen: true, warn: warnAfter, timeout: timeoutAfter},
		"the user's is later": {own: 300 * time.Second, chosen: true, warn: warnAfter, timeout: 300 * time.Second},
	} {
		r := newServer(c.own, c.chosen)
		r.ObserveStep(2*oneStep + inStep)
		assert.Empty(t, r.pass(c.warn-1), name)
		assert.Equal(t, []FindingKind{Warning}, r.pass(1), name)
		assert.Empty(t, r.pass(c.timeout-c.warn-1), name)
		assert.Equal(t, []FindingKind{Timeout}, r.pass(1), name)
	}
}

func TestALongTimeoutOfTheEnginesHoldsForItsCollectives(t *testing.T) {
	r := newServer(time.Hour, false)
	r.ObserveStep(oneStep)
	r.start(r.submit(r.group("tp", Inherit), 1, allReduce))
	r.pass(0)
	assert.Equal(t, []FindingKind{Warning}, r.pass(time.Hour-1))
	assert.Equal(t, []FindingKind{Timeout}, r.pass(1))
}

func TestNothingIsEndedWhileAnEngineStarts(t *testing.T) {
	for name, word := range map[string]StepWord{
		"a load": inLoad, "between two loads": 0, "a later load": 9*oneStep + inLoad, "a first step with no limit": oneStep + inStep,
	} {
		r := newServer(0, false)
		r.ObserveStep(word)
		r.start(r.submit(r.group("tp", Inherit), 1, allReduce))
		r.pass(0)
		assert.Equal(t, []FindingKind{Warning}, r.pass(24*time.Hour), name)
	}
}

func TestOnlyBetweenStepsIsAnEngineIdle(t *testing.T) {
	r := newServer(0, false)
	r.Serve(time.Nanosecond)
	r.SetProgressTimeout(time.Hour)
	r.ObserveStep(2 * oneStep)
	requests := r.group("requests", Inherit)
	requests.OnHost = true
	r.AwaitOnHost(100, requests, Op{Kind: Broadcast, Peer: 1}, 1)
	assert.Empty(t, r.pass(24*time.Hour))
	assert.False(t, r.Snapshot(time.Now()).Quiet)
	r.EndHostCall(100)

	// A pipeline's receive outlasts the step that posted it.
	r.start(r.submit(r.group("pp", Inherit), 1, Op{Kind: Recv, Peer: 1}))
	r.pass(0)
	assert.Equal(t, []FindingKind{Warning}, r.pass(warnAfter))
}

func TestAnEngineIsBusyBetweenTwoStepsAndKeepsItsFirstException(t *testing.T) {
	r := newServer(0, false)
	r.ObserveStep(2*oneStep + inStep)
	r.StepRaised("cause")
	r.StepRaised("echo")
	for _, busy := range []bool{true, false} {
		r.ObserveStep(2 * oneStep)
		assert.Equal(t, busy, r.ServerView().Busy)
		r.pass(busyFor)
	}
	assert.Equal(t, "cause", r.ServerView().Raised.Exception)
}

// An engine gives a step up by ending, so one that returns has recovered, however late.
func TestAStepIsNotOneThatTheProgramMayGiveUpAndOutlive(t *testing.T) {
	r := newServer(300*time.Second, false)
	r.ObserveStep(2*oneStep + inStep)
	r.pass(299 * time.Second)
	assert.Zero(t, r.Snapshot(time.Now()).Stall.OwnTimeoutMs)
}
