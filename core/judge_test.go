package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAHangWarnsOnceAndThenTimesOutOnce(t *testing.T) {
	r := newRig()
	group := r.group("tp", Inherit)
	r.complete(r.submit(group, 1, allReduce))
	r.start(r.submit(group, 1, allReduce))

	assert.Empty(t, r.pass(0))
	assert.Empty(t, r.pass(warnAfter-1))
	assert.Equal(t, []FindingKind{Warning}, r.pass(1))
	assert.Empty(t, r.pass(timeoutAfter-warnAfter-1))
	findings := r.findingsAfter(1)
	require.Len(t, findings, 1)
	assert.Equal(t, Finding{Timeout, group, true,
		`all_reduce #2 in group "tp" has made no progress for 540.0s (started, waiting for peers); COLLWATCH_TIMEOUT is 9m0s`}, findings[0])
	assert.Empty(t, r.pass(time.Hour))
}

func TestAStallThatClearsGivesOneAllClear(t *testing.T) {
	r := newRig()
	w := r.submit(r.group("tp", Inherit), 1, allReduce)
	assert.Equal(t, []FindingKind{Warning}, r.pass(warnAfter))
	r.complete(w)
	assert.Equal(t, []FindingKind{AllClear}, r.pass(time.Hour))
	assert.Empty(t, r.pass(time.Hour))
}

func TestAWarnPastTheTimeoutBecomesHalfOfIt(t *testing.T) {
	r := newRig()
	r.submit(r.group("tp", 2*time.Second), 1, allReduce)
	findings := r.findingsAfter(time.Second)
	require.Len(t, findings, 1)
	assert.Contains(t, findings[0].Message, "warning at half time: the group's timeout is 2s")
	assert.Equal(t, time.Second, r.Patience(time.Minute))
}

func TestWorkBehindAnUntimedReceiveIsHealthy(t *testing.T) {
	r := newRig()
	r.start(r.submit(r.group("requests", Off), 1, Op{Kind: Recv, Peer: 1}))
	r.submit(r.group("tp", Inherit), 1, allReduce)
	assert.Empty(t, r.pass(time.Hour))
	assert.Empty(t, r.pass(time.Hour))
}

func TestLaterWorkDoesNotHideAHang(t *testing.T) {
	r := newRig()
	group := r.group("tp", 10*time.Second)
	r.submit(group, 1, allReduce)
	var kinds []FindingKind
	for range 10 {
		r.complete(r.submit(group, 2, allReduce))
		kinds = append(kinds, r.pass(time.Second)...)
	}
	assert.Equal(t, []FindingKind{Warning, Timeout}, kinds)
}

func TestADeadlineWaitsBrieflyForASilentDriver(t *testing.T) {
	r := newRig()
	r.submit(r.group("tp", time.Second), 1, allReduce)
	r.Advance(time.Second + SilentDriverGrace - 1)
	require.Len(t, r.Judge(), 1)
	assert.Empty(t, r.Overdue(nil))
	r.Advance(time.Second + SilentDriverGrace)
	require.Len(t, r.Judge(), 1)
	assert.Contains(t, r.Overdue(nil), "the CUDA driver is not answering")
}

func TestAHoldPutsOffTheTimeoutAndNotTheWarning(t *testing.T) {
	r := newRig()
	r.BeginHostCall(1, nil, "ncclCommInitRank")
	r.Hold("operator", time.Hour)
	assert.Equal(t, []FindingKind{Warning}, r.pass(time.Hour-1))
	assert.Equal(t, []FindingKind{Timeout}, r.pass(1))
	r.Reprieve()
	assert.Equal(t, []FindingKind{Timeout}, r.pass(1))
}

func TestAPhaseExcusesItsOwnTimeOnly(t *testing.T) {
	r := newRig()
	r.submit(r.group("tp", 10*time.Second), 1, allReduce)
	assert.Empty(t, r.pass(4*time.Second))
	r.BeginPhase(1, "checkpoint", time.Hour)
	assert.Empty(t, r.pass(time.Minute))
	require.True(t, r.EndPhase(1))
	assert.Equal(t, []FindingKind{Warning}, r.pass(time.Second))
	assert.Equal(t, []FindingKind{Timeout}, r.pass(5*time.Second))
	assert.False(t, r.EndPhase(1))
}

func TestAnOverrunNamesThePhase(t *testing.T) {
	r := newRig()
	r.submit(r.group("tp", time.Second), 1, allReduce)
	r.BeginPhase(1, "compiling", time.Minute)
	assert.Equal(t, []FindingKind{Timeout, Overrun}, r.pass(time.Minute))
	assert.Contains(t, r.Overdue(nil), `phase "compiling" has overrun its budget of 1m0s`)
}

func TestAFaultedDeviceDoesNotAlsoTimeOut(t *testing.T) {
	r := newRig()
	group := r.group("tp", Inherit)
	r.submit(group, 1, allReduce)
	assert.Equal(t, []*Group{group}, r.FailDevice(r.device, "illegal address"))
	assert.Empty(t, r.pass(time.Hour))
	assert.True(t, r.Hopeless(r.device, r.Ticket()))
	assert.Equal(t, "illegal address", r.Obstacle(nil, r.Ticket()).Failure)
}

func TestAFailedGroupsHostCallsKeepTheirDeadline(t *testing.T) {
	r := newRig()
	group := r.group("tp", Inherit)
	r.Fail(group, "aborted")
	r.BeginHostCall(9, group, "ncclCommDestroy")
	assert.Equal(t, []FindingKind{Timeout}, r.pass(timeoutAfter))
}

func TestEndlessReplaysDoNotHideQueuedWork(t *testing.T) {
	r := newRig()
	_, track := r.recordLaunches(r.group("decode", Inherit), 1, false)
	r.submit(r.group("prefill", Inherit), 1, allReduce)
	r.Observe(track, mostReplaysAhead+1, mostReplaysAhead)
	assert.Empty(t, r.pass(warnAfter-1))
	r.Observe(track, mostReplaysAhead+2, mostReplaysAhead+1)
	assert.Empty(t, r.pass(warnAfter-1))
	r.Observe(track, mostReplaysAhead+3, mostReplaysAhead+2)
	assert.Equal(t, []FindingKind{Warning}, r.pass(warnAfter-1))
}

func TestAnUntimedReplayHidesOnlyItsOwnStream(t *testing.T) {
	for stream, want := range map[uintptr][]FindingKind{7: nil, 8: {Warning}} {
		r := newRig()
		graph, track := r.recordLaunches(r.group("requests", Off), 1, false)
		graph.CapturedOn(7)
		r.Observe(track, 1, 0)
		r.submit(r.group("tp", Inherit), stream, allReduce)
		r.pass(0)
		assert.Equal(t, want, r.pass(warnAfter))
	}
}
