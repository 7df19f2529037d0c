package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAProcessIsQuietAfterWarnAndFiveTimesItsLongestPause(t *testing.T) {
	r := newRig()
	group := r.group("dp", Inherit)
	quietAfter := func(d time.Duration) bool {
		assert.Empty(t, r.pass(d))
		return r.Snapshot(time.Now()).Quiet
	}
	assert.False(t, quietAfter(warnAfter-1))
	assert.True(t, quietAfter(1))

	r.complete(r.submit(group, 1, allReduce))
	assert.False(t, quietAfter(0))
	assert.False(t, quietAfter(5*warnAfter-1))
	assert.True(t, quietAfter(1))
}

func TestAWaitThatTheProgramAllowsIsNoPause(t *testing.T) {
	for name, allow := range map[string]func(*rig){
		"a phase":                   func(r *rig) { r.BeginPhase(1, "compile", 2*aDay) },
		"a communicator's creation": func(r *rig) { r.BeginHostCall(1, nil, "init") },
		"a group with no limit":     func(r *rig) { r.start(r.submit(r.group("requests", Off), 1, allReduce)) },
	} {
		r := newRig()
		r.group("dp", Inherit)
		allow(r)
		r.pass(aDay)
		assert.False(t, r.Snapshot(time.Now()).Quiet, name)
	}
}
