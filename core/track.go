package core

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Track is what one group recorded in one graph, and how far the replays have come.
//
// Two counters on the GPU tell that. Steps are kernels in line with the launches, and all
// add to the first. The end is one kernel that follows the last launch, and adds to the second.
type Track struct {
	wait
	graph *Graph
	group *Group

	ops       []Op
	perReplay tally
	launches  []recordedLaunch
	steps     []step
	hasEnd    bool

	stepCount, endCount uint64
	dropped             bool
	// spent is the time that timedReplays have taken.
	spent        Time
	timedReplays uint64
}

type recordedLaunch struct {
	id     WorkID
	offset int
}

// step says what passing it proves: that the operations before offset have finished, and
// if entering, that the GPU has reached the next.
type step struct {
	offset   int
	entering bool
}

// Record adds a launch to the track, or more operations to its last.
func (r *Registry) Record(track *Track, id WorkID, ops ...Op) {
	if track.dropped {
		return
	}
	if n := len(track.launches); n == 0 || track.launches[n-1].id != id {
		track.launches = append(track.launches, recordedLaunch{id, len(track.ops)})
	}
	if slices.ContainsFunc(ops, Op.awaitsPeer) {
		r.awaitingPeer[id] = peerTarget{track: track, offset: track.launches[len(track.launches)-1].offset}
	}
	track.ops = append(track.ops, ops...)
	track.perReplay.addAll(ops, 1)
	track.group.lastCaptured = track
	track.group.recorded += uint64(len(ops))
	r.revision++
}

// Unrecord takes back the last launch, if it is id's.
func (r *Registry) Unrecord(track *Track, id WorkID) {
	last := len(track.launches) - 1
	if last < 0 || track.launches[last].id != id {
		return
	}
	offset := track.launches[last].offset
	track.perReplay.addAll(track.ops[offset:], -1)
	track.ops, track.launches = track.ops[:offset], track.launches[:last]
	delete(r.awaitingPeer, id)
}

// HasSteps reports whether any step was added.
func (t *Track) HasSteps() bool { return len(t.steps) > 0 }

// AddStepBefore notes a step in front of the launch that will be recorded next.
func (t *Track) AddStepBefore() { t.steps = append(t.steps, step{len(t.ops), true}) }

// AddStepAfter notes a step behind the last launch.
func (t *Track) AddStepAfter() { t.steps = append(t.steps, step{len(t.ops), false}) }

// AddEnd notes that the graph has the end kernel.
func (t *Track) AddEnd() { t.hasEnd = true }

// Relaunched says that the launches from since on were made only now, so the steps behind
// them prove nothing.
func (t *Track) Relaunched(since WorkID) {
	first := len(t.launches)
	for first > 0 && t.launches[first-1].id >= since {
		first--
	}
	if first == len(t.launches) {
		return
	}
	offset := t.launches[first].offset
	for i := len(t.steps) - 1; i >= 0 && t.steps[i].offset > offset; i-- {
		t.steps[i] = step{offset, true}
	}
}

// Abandon stops watching a track whose marks are incomplete.
func (r *Registry) Abandon(track *Track) {
	if !track.dropped {
		r.dropTrack(track)
	}
}

// Observe takes a track's counters. Read the end first, so that it is never ahead.
func (r *Registry) Observe(track *Track, steps, ends uint64) {
	if track.dropped || (steps == track.stepCount && ends == track.endCount) {
		return
	}
	before := track.finishedReplays()
	track.stepCount, track.endCount = steps, ends
	replays := track.finishedReplays() - min(before, track.finishedReplays())
	if r.time.finished += int64(replays) * int64(len(track.ops)); track == track.graph.counter() {
		track.graph.device.progress.replays += replays
	}
	track.wait = r.newWait()
	r.noteReplaying(track.graph)
	r.noteProgress()
	track.graph.device.progress.replayed = true
	if whole := track.graph.whole; whole != nil {
		whole.restart(r.now)
	}
	if group := track.group; group != nil {
		group.progress.replayed = true
		group.lastCaptured = nil
	}
}

// closed reports whether some mark shows the end of a replay.
func (t *Track) closed() bool {
	return len(t.steps) > 0 && (t.hasEnd || !t.steps[len(t.steps)-1].entering)
}

func (t *Track) finishedReplays() uint64 {
	if !t.closed() {
		return 0
	}
	finished := t.stepCount / uint64(len(t.steps))
	if t.hasEnd {
		return min(finished, t.endCount)
	}
	return finished
}

// stepsPassed counts those of the replay in flight.
func (t *Track) stepsPassed() int {
	if !t.closed() {
		return 0
	}
	perReplay := uint64(len(t.steps))
	return int(min(t.stepCount-t.finishedReplays()*perReplay, perReplay))
}

func (t *Track) inFlight() bool { return t.stepsPassed() > 0 }

// awaited reports whether the graph is replaying and has yet to reach this track.
func (t *Track) awaited() bool {
	number, _ := t.graph.replayInFlight()
	return t.closed() && !t.inFlight() && t.finishedReplays()+1 == number
}

// window returns the operations that the replay in flight may be at, and their state.
func (t *Track) window() (from, to int, state snapshot.WorkState) {
	passed := t.stepsPassed()
	if passed == 0 {
		return 0, len(t.ops), snapshot.Queued
	}
	last := t.steps[passed-1]
	if !last.entering {
		return last.offset, len(t.ops), snapshot.Queued
	}
	next := step{offset: len(t.ops)}
	if i := slices.IndexFunc(t.steps[passed:], func(s step) bool { return s.offset > last.offset }); i >= 0 {
		next = t.steps[passed+i]
	}
	within := func(l recordedLaunch) bool { return last.offset < l.offset && l.offset < next.offset }
	switch {
	case slices.ContainsFunc(t.launches, within):
		state = snapshot.Replaying
	case next.entering:
		state = snapshot.Reached
	default:
		state = snapshot.Started
	}
	return last.offset, next.offset, state
}

func (t *Track) addFinished(position *tally) {
	if replays := t.finishedReplays(); replays > 0 {
		position.addTally(&t.perReplay, int64(replays))
	}
	if passed := t.stepsPassed(); passed > 0 {
		position.addAll(t.ops[:t.steps[passed-1].offset], 1)
	}
}
