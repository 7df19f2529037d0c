package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAWaitForDataIsIdleness(t *testing.T) {
	for name, c := range map[string]struct {
		op   Op
		idle bool
	}{
		"a receive":             {Op{Kind: Recv, Peer: 1}, true},
		"another's broadcast":   {Op{Kind: Broadcast, Peer: 1}, true},
		"its own broadcast":     {Op{Kind: Broadcast, Peer: 0}, false},
		"a send":                {Op{Kind: Send, Peer: 1}, false},
		"a sum that needs them": {allReduce, false},
	} {
		r := newRig()
		r.Serve(time.Nanosecond)
		group := r.group("tp", Inherit)
		r.start(r.submit(group, 1, c.op))
		r.submit(group, 1, allReduce)
		r.pass(0)
		assert.Equal(t, c.idle, len(r.pass(24*time.Hour)) == 0, name)
	}
}

func TestAnExpectedRequestGetsAWholeTimeout(t *testing.T) {
	r := newRig()
	r.Serve(time.Nanosecond)
	r.start(r.submit(r.group("tp", Inherit), 1, Op{Kind: Recv, Peer: 1}))
	r.pass(0)
	assert.Empty(t, r.pass(time.Hour))
	r.ExpectRequests(time.Minute)
	assert.Equal(t, []FindingKind{Warning}, r.pass(timeoutAfter-1))
	assert.Equal(t, []FindingKind{Timeout}, r.pass(1))
}

func TestAShortTimeoutIsNoServers(t *testing.T) {
	r := newRig()
	r.Serve(24 * time.Hour)
	r.start(r.submit(r.group("requests", 48*time.Hour), 1, Op{Kind: Recv, Peer: 1}))
	r.pass(0)
	assert.Empty(t, r.pass(time.Hour))
	r.start(r.submit(r.group("pipeline", Inherit), 2, Op{Kind: Recv, Peer: 1}))
	r.pass(0)
	assert.Equal(t, []FindingKind{Warning}, r.pass(warnAfter))
}
