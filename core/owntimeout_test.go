package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var fatalAfter100 = OwnTimeout{After: 100 * time.Second, Fatal: true}

func TestAStallIsDiagnosedBeforeTheProgramsTimeoutAndEndedAfterIt(t *testing.T) {
	r := newRig()
	group := r.group("fsdp", Inherit)
	r.SetOwnTimeout(group, fatalAfter100)
	r.start(r.submit(group, 1, allReduce))
	r.pass(0)

	assert.Empty(t, r.pass(49*time.Second))
	findings := r.findingsAfter(time.Second)
	require.Len(t, findings, 1)
	assert.Contains(t, findings[0].Message, "warning at half time: the program's own timeout is 1m40s")
	assert.Empty(t, r.pass(54*time.Second))
	findings = r.findingsAfter(time.Second)
	require.Len(t, findings, 1)
	assert.Equal(t, Timeout, findings[0].Kind)
	assert.Contains(t, findings[0].Message, "; the program's own timeout is 1m40s")
}

func TestAChosenWarnStaysBesideTheProgramsTimeout(t *testing.T) {
	r := newRig()
	group := r.group("fsdp", Inherit)
	r.SetOwnTimeout(group, OwnTimeout{After: 100 * time.Second, KeepsWarn: true})
	r.start(r.submit(group, 1, allReduce))
	r.pass(0)
	assert.Empty(t, r.pass(59*time.Second))
	assert.Equal(t, []FindingKind{Warning}, r.pass(time.Second))
}

func TestTheProgramsTimeoutEndsOnlyWhatTheProgramWouldEnd(t *testing.T) {
	for name, wait := range map[string]func(*rig, *Group){
		"another group's work": func(r *rig, _ *Group) { r.start(r.submit(r.group("other", Inherit), 1, allReduce)) },
		"a launch":             func(r *rig, group *Group) { r.begin(group, 1, allReduce) },
		"a host call":          func(r *rig, group *Group) { r.BeginHostCall(99, group, "ncclCommSplit") },
		"a replay": func(r *rig, group *Group) {
			_, track := r.recordLaunches(group, 1, false)
			r.Observe(track, 1, 0)
		},
		"work from before the change": func(r *rig, group *Group) {
			r.SetOwnTimeout(group, OwnTimeout{After: time.Hour, Fatal: true})
			r.start(r.submit(group, 1, allReduce))
			r.SetOwnTimeout(group, fatalAfter100)
		},
		"work of a program that lives on": func(r *rig, group *Group) {
			r.SetOwnTimeout(group, OwnTimeout{After: fatalAfter100.After})
			r.start(r.submit(group, 1, allReduce))
		},
	} {
		r := newRig()
		group := r.group("fsdp", Inherit)
		r.SetOwnTimeout(group, fatalAfter100)
		wait(r, group)
		r.pass(0)
		assert.Equal(t, []FindingKind{Warning}, r.pass(timeoutAfter-time.Second), name)
		assert.Equal(t, []FindingKind{Timeout}, r.pass(time.Second), name)
	}
}

func TestWithTheTimeoutOffTheProgramsOwnChangesNothing(t *testing.T) {
	r := newRig()
	group := r.group("fsdp", Off)
	r.SetOwnTimeout(group, fatalAfter100)
	r.start(r.submit(group, 1, allReduce))
	r.pass(0)
	assert.Empty(t, r.pass(time.Hour))
}

func TestOnlyWorkPastAFatalTimeoutHasGraceLeft(t *testing.T) {
	r := newRig()
	fatal, survived := r.group("fatal", Inherit), r.group("survived", Inherit)
	r.SetOwnTimeout(fatal, fatalAfter100)
	r.SetOwnTimeout(survived, OwnTimeout{After: fatalAfter100.After})
	r.start(r.submit(fatal, 1, allReduce))
	r.start(r.submit(survived, 2, allReduce))
	r.pass(0)

	r.pass(99 * time.Second)
	assert.Zero(t, r.GraceLeft(fatal))
	r.pass(2 * time.Second)
	assert.Equal(t, []time.Duration{4 * time.Second, 0}, []time.Duration{r.GraceLeft(fatal), r.GraceLeft(survived)})
}
