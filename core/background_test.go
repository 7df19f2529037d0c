package core

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestASideThreadsWaitIsNoStallWhileTheProcessWorks(t *testing.T) {
	r := newRig()
	control, data := r.group("control", Inherit), r.group("dp", Inherit)
	control.OnHost = true
	r.AwaitOnHost(1000, control, allReduce, r.IssueOnHost(control, allReduce))
	for range 10 {
		r.complete(r.submit(data, 1, allReduce))
		assert.Empty(t, r.pass(warnAfter/2))
	}
	assert.True(t, r.view(control).Pending[0].Background)
	assert.Equal(t, []FindingKind{Warning}, r.pass(warnAfter), "the main thread may have joined it")
}

func TestEarlierWorkThatFinishesDoesNotPutAWaitInTheBackground(t *testing.T) {
	r := newRig()
	control, data := r.group("control", Inherit), r.group("dp", Inherit)
	control.OnHost = true
	earlier := r.submit(data, 1, allReduce)
	r.AwaitOnHost(1000, control, allReduce, r.IssueOnHost(control, allReduce))
	r.complete(earlier)
	assert.Equal(t, []FindingKind{Warning}, r.pass(warnAfter))
	assert.False(t, r.view(control).Pending[0].Background)
}
