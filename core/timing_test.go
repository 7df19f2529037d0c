package core

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func newTimedRig() (*rig, *Group) {
	r := newRig()
	r.KeepTime()
	return r, r.group("dp", Inherit)
}

// sampleFor lets d go by, with a look and a sample every 5 ms, and returns the last one's advice.
func (r *rig) sampleFor(d time.Duration) (next time.Duration) {
	const every = 5 * time.Millisecond
	for range d / every {
		r.pass(every)
		r.SampleHost()
		next = r.SampleLaunches(r.device, 0.5)
	}
	return next
}

// timeOne runs a launch that is queued for gap, and then lasts for length.
func (r *rig) timeOne(group *Group, op Op, gap, length time.Duration) {
	w := r.submit(group, 7, op)
	r.sampleFor(gap)
	r.start(w)
	r.sampleFor(length)
	r.complete(w)
}

func (r *rig) waited(group *Group) float64 {
	return r.timingView().Share(r.view(group).Waits.Timeline, 0, r.now-8*time.Second, r.now)
}

func TestSamplesBecomeWaitsAndAPace(t *testing.T) {
	r, group := newTimedRig()
	for range 100 {
		r.timeOne(group, allReduce, 75*time.Millisecond, 25*time.Millisecond)
	}
	assert.InDelta(t, 0.25, r.waited(group), 0.005)
	waits := r.view(group).Waits
	assert.EqualValues(t, 75_000, waits.GapUs)
	assert.InDelta(t, 10, waits.Gaps, 0.1)
	assert.Zero(t, waits.Slack)
	assert.InDelta(t, 10, r.timingView().Pace, 0.1)

	r.sampleFor(time.Minute)
	assert.Nil(t, r.view(group).Waits)
}

func TestSamplingSlowsAndStopsWhileNothingChanges(t *testing.T) {
	r, group := newTimedRig()
	assert.Zero(t, r.sampleFor(time.Second), "before any launch")
	r.start(r.submit(group, 7, allReduce))
	assert.Equal(t, 15*time.Millisecond, r.sampleFor(100*time.Millisecond))
	assert.InDelta(t, 40*time.Millisecond, r.sampleFor(1900*time.Millisecond), float64(time.Millisecond))
	assert.Zero(t, r.sampleFor(4*time.Second))
}

func TestMoreGroupsAreSampledLessOften(t *testing.T) {
	r, _ := newTimedRig()
	for i := range 32 {
		r.complete(r.submit(r.group(strconv.Itoa(i), Inherit), 7, allReduce))
	}
	assert.Equal(t, 60*time.Millisecond, r.sampleFor(20*time.Millisecond))
}

func TestNothingIsSampledUnlessTimeIsKept(t *testing.T) {
	r := newRig()
	r.start(r.submit(r.group("dp", Inherit), 7, allReduce))
	assert.Zero(t, r.sampleFor(100*time.Millisecond))
	assert.Nil(t, r.timingView())
}

func TestAWaitInFlightHoldsBackTheTimeline(t *testing.T) {
	r, group := newTimedRig()
	r.timeOne(group, allReduce, 900*time.Millisecond, 100*time.Millisecond)
	r.pass(0)
	r.start(r.submit(group, 7, allReduce))
	r.pass(20 * time.Second)
	assert.EqualValues(t, 1000, r.timingView().SettledMs)
}

func TestAServersWaitForARequestIsNotTimed(t *testing.T) {
	r, group := newTimedRig()
	r.Serve(0)
	for range 101 {
		r.timeOne(group, Op{Kind: Broadcast, Peer: 1}, 10*time.Millisecond, 80*time.Millisecond)
		r.timeOne(group, allReduce, 5*time.Millisecond, 5*time.Millisecond)
	}
	assert.InDelta(t, 0.05, r.waited(group), 0.005)
}

func TestReplaysAreTimed(t *testing.T) {
	for name, c := range map[string]struct {
		launches int
		replays  uint64
		fall     time.Duration
		blurred  bool
	}{
		"of two launches": {launches: 2, replays: 100, blurred: true},
		// A rank whose waits went unseen would be taken for the slow one.
		"after the total falls": {launches: 1, replays: 300, fall: time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			r, group := newTimedRig()
			_, track := r.recordLaunches(group, c.launches, false)
			for replays := range c.replays {
				r.Advance(r.now + 100*time.Millisecond)
				r.Observe(track, replays+1, replays+1)
				r.TimeReplays(track, time.Duration(replays+1)*40*time.Millisecond-c.fall)
			}
			assert.InDelta(t, 0.4, r.waited(group), 0.005)
			assert.Equal(t, c.blurred, r.view(group).Waits.Blurred)
		})
	}
}
