package core

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestALongLookAtFinishedWorkIsNoStall(t *testing.T) {
	r := newRig()
	group := r.group("dp", time.Second)
	for stream := range uintptr(100) {
		r.submit(group, stream, allReduce)
	}
	r.StartLook(&r.look, r.device, nil, r.Ticket())
	for _, more := r.Next(&r.look); more; _, more = r.Next(&r.look) {
		r.Advance(r.now + SilentDriverGrace/2)
		assert.Empty(t, r.Judge())
		r.Answer(&r.look, true)
	}
	assert.EqualValues(t, 100, r.Stats(nil).Collectives)
}

func TestAHangIsFoundAmongManyStreamsThatFinish(t *testing.T) {
	const streams, stuck = 1000, 337
	r := newRig()
	group := r.group("dp", Inherit)
	for round := range 2 {
		for stream := range uintptr(streams) {
			if w := r.submit(group, stream, allReduce); stream != stuck {
				r.complete(w)
			} else if round == 0 {
				r.start(w)
			}
		}
	}
	assert.Len(t, r.lanes, streams)
	r.pass(0)
	assert.Len(t, r.lanes, 1)
	assert.Equal(t, []FindingKind{Timeout}, r.pass(timeoutAfter))
	assert.Contains(t, r.Overdue(group), "all_reduce #"+strconv.Itoa(stuck+1))
}

func TestOnlyGraphsInFlightAreJudged(t *testing.T) {
	r := newRig()
	group := r.group("tp", Inherit)
	var graph *Graph
	var track *Track
	for range 100 {
		graph, track = r.recordLaunches(group, 1, false)
		r.Observe(track, 1, 0)
		r.Observe(track, 1, 1)
	}
	assert.Empty(t, r.replaying)
	r.Observe(track, 2, 1)
	assert.Len(t, r.replaying, 1)
	r.DropGraph(graph)
	assert.Empty(t, r.replaying)
}

// The time for each stream should not grow with their number.
func BenchmarkAStreamForEachLaunch(b *testing.B) {
	for _, streams := range []int{1000, 100_000} {
		b.Run(strconv.Itoa(streams), func(b *testing.B) {
			r := newRig()
			group := r.group("dp", Inherit)
			for n := 1; b.Loop(); n++ {
				if r.submit(group, uintptr(n), allReduce); n%streams == 0 {
					r.finishAll()
				}
			}
		})
	}
}
