package diagnose_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/snapshot"
)

var (
	left     = inGroup("a", func(g *snapshot.Group) { g.Left = true })
	shutDown = view(func(s *snapshot.Snapshot) { s.State = snapshot.Exited })
	toRoot   = running(op(snapshot.Reduce, 8, "float32", 0))
)

// Each of these can be the view of a job that goes on to finish.
func TestWhatMayClearIsNotProven(t *testing.T) {
	then := func(o snapshot.Op) fact { return pending("a", snapshot.Queued, o) }
	launch := func(o snapshot.Op) fact { return pending("a", snapshot.Launching, o) }
	linked := func(peer int) fact {
		return inGroup("a", func(g *snapshot.Group) { g.Links = []snapshot.Link{{Peer: peer, SendsFinished: 3, SendsIssued: 3}} })
	}
	for name, inputs := range map[string][]diagnose.Input{
		"a peer unregistered, with replays queued or calls to come": job(rank{inA}, rank{left}),
		"a peer shut collwatch down and goes on":                    job(rank{inA}, rank{left, shutDown}),
		"a peer exited with its last collective pending":            job(rank{inA}, rank{inA, aged(0), exited(0)}),
		"a peer that registered late counts less":                   job(rank{inA, aged(5)}, rank{exited(0)}),
		"a long kernel in a replay outlasts a peer":                 job(rank{replaying}, rank{left, exited(0)}),
		"a long kernel after an exact mark outlasts _exit":          job(rank{pending("a", snapshot.Reached, sum)}, rank{dead}),
		"a leaf did its part and left by _exit":                     job(rank{toRoot}, rank{dead}, rank{}),
		"a buffered send, in a batch with a slow peer":              job(rank{running(recv(1), recv(2))}, rank{dead}, rank{}),
		"a buffered send, and a receive behind a full queue":        job(rank{launch(recv(-1))}, rank{exited(0)}),
		"two groups on two streams, behind long kernels":            job(rank{inA, queuedB}, rank{inB, queuedA}),
		"another thread issues the other group's call":              job(rank{connecting}, rank{pending("b", snapshot.Launching, sum)}),
		"buffered sends behind full queues":                         job(rank{linked(1), launch(send(-1))}, rank{linked(0), launch(send(-1))}),
		"buffered sends, then long kernels in a replay": job(
			rank{pending("a", snapshot.Reached, send(1)), then(recv(1))}, rank{pending("a", snapshot.Reached, send(0)), then(recv(0))}),
	} {
		v := verdictOn(inputs)
		assert.False(t, v.Proven, "%s: %s", name, report.Text(v))
		assert.Empty(t, v.Doomed, name)
	}
}

func TestWhatCannotClearIsProven(t *testing.T) {
	for name, inputs := range map[string][]diagnose.Input{
		"a peer unregistered and left by _exit": job(rank{inA}, rank{left, dead}),
		"a peer shut down and is gone":          job(rank{inA}, rank{shutDown, dead}),
		"a peer crashed during a replay":        job(rank{replaying}, rank{exited(1)}),
		"a death, while another rank is late":   job(rank{inA}, rank{dead}, rank{}),
		"a root lacks only a dead rank":         job(rank{toRoot}, rank{dead}, rank{toRoot}),
	} {
		assert.Contains(t, verdictOn(inputs).Doomed, "p0", name)
	}
}

func TestAMismatchIsProvenOnceEveryMemberHasStoodStillInIt(t *testing.T) {
	long, brief := aged(diagnose.QuietLookAfter.Milliseconds()), aged(2000)
	assert.Len(t, verdictOn(job(rank{inA, long}, rank{inA, long}, rank{toRoot, long})).Doomed, 3)
	assert.Empty(t, verdictOn(job(rank{inA, long}, rank{inA, long}, rank{toRoot, brief})).Doomed)
	assert.Empty(t, verdictOn(job(rank{inA, long}, rank{}, rank{toRoot, long})).Doomed)
}

func TestOnlyTheOperationThatStandsStillProvesAMismatch(t *testing.T) {
	long, usual, odd := aged(diagnose.QuietLookAfter.Milliseconds()), finished("a", sum), op(snapshot.AllReduce, 7, "float32", -1)
	assert.False(t, verdictOn(job(rank{usual, inA, long}, rank{finished("a", odd), inA, long})).Proven)
	assert.True(t, verdictOn(job(rank{usual, inA, long}, rank{finished("a", odd), pending("a", snapshot.Launching, odd), long})).Proven)
}
