package core

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/collwatch/collwatch/internal/snapshot"
)

func newTimedRig() (*rig, *Group, map[GroupID]int) {
	r, strides := newRig(), map[GroupID]int{}
	r.KeepTime(func(id GroupID, stride int) { strides[id] = stride })
	return r, r.group("dp", Inherit), strides
}

// timeOne runs a launch of that length, which ends d from now.
func (r *rig) timeOne(group *Group, op Op, d, length time.Duration) {
	w := r.begin(group, 7, op)
	r.AddTimer(w.id, r.device, w.begin, w.end, 1)
	r.End(w.id, r.on(7), w.end, false)
	r.complete(w)
	r.pass(d)
	r.SampleHost()
	for _, timer := range r.AppendTimers(nil, r.device) {
		r.ReadTimer(timer, length, d-length)
	}
}

func (r *rig) waited(group *Group) float64 {
	return r.timingView().Share(r.view(group).Waits.Timeline, 0, r.now-8*time.Second, r.now)
}

func TestTimersBecomeWaitsAndAPace(t *testing.T) {
	r, group, strides := newTimedRig()
	for range 100 {
		r.timeOne(group, allReduce, 100*time.Millisecond, 25*time.Millisecond)
	}
	assert.InDelta(t, 0.25, r.waited(group), 0.005)
	waits := r.view(group).Waits
	assert.Equal(t, snapshot.Waits{Timeline: waits.Timeline, GapUs: 75_000, Gaps: 10}, *waits)
	assert.InDelta(t, 10, r.timingView().Pace, 0.01)
	assert.Equal(t, 0, strides[group.ID])

	for range 2000 {
		r.timeOne(group, allReduce, time.Millisecond, 0)
	}
	assert.Equal(t, 2, strides[group.ID], "a thousand launches a second are four times the budget")
	r.pass(time.Minute)
	assert.Nil(t, r.view(group).Waits)
}

func TestAWaitInFlightHoldsBackTheTimeline(t *testing.T) {
	r, group, _ := newTimedRig()
	r.timeOne(group, allReduce, time.Second, time.Millisecond)
	r.start(r.submit(group, 7, allReduce))
	r.pass(20 * time.Second)
	assert.EqualValues(t, 1000, r.timingView().SettledMs)
}

func TestAServersWaitForARequestIsNotTimed(t *testing.T) {
	r, group, _ := newTimedRig()
	r.Serve(0)
	for range 100 {
		r.timeOne(group, Op{Kind: Broadcast, Peer: 1}, 90*time.Millisecond, 80*time.Millisecond)
		r.timeOne(group, allReduce, 10*time.Millisecond, 5*time.Millisecond)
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
			r, group, _ := newTimedRig()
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

func TestEveryTimerIsGivenBackOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, group, _ := newTimedRig()
		var given []Mark
		var open []launched
		var unread []Timer
		closing := func(how func(launched)) func(*rapid.T) {
			return func(*rapid.T) {
				if len(open) > 0 {
					how(open[0])
					open = open[1:]
				}
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"begin": func(t *rapid.T) {
				w := r.begin(group, 7, allReduce)
				r.AddTimer(w.id, r.device, w.begin, w.end, rapid.IntRange(0, 1).Draw(t, "weight"))
				given, open = append(given, w.begin, w.end), append(open, w)
			},
			"end":      closing(func(w launched) { r.End(w.id, r.on(7), w.end, false) }),
			"cancel":   closing(func(w launched) { r.Cancel(w.id) }),
			"relaunch": closing(func(w launched) { r.Relaunch(group.ID, w.id, r.on(7), w.end) }),
			"list":     func(*rapid.T) { unread = r.AppendTimers(nil, r.device) },
			"read": func(*rapid.T) {
				if len(unread) > 0 {
					r.ReadTimer(unread[0], time.Millisecond, 0)
					unread = unread[1:]
				}
			},
			"replace": func(*rapid.T) { r.Unregister(group); group = r.group("dp", Inherit) },
		})
		r.Unregister(group)
		require.Equal(t, given, slices.Sorted(slices.Values(r.device.TakeSpentTimers())))
	})
}
