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
	// steps has, for each, the number of operations before it. Passing it proves that those have finished.
	steps  []int
	hasEnd bool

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

// Record adds a launch to the track, or more operations to its last.
func (r *Registry) Record(track *Track, id WorkID, ops ...Op) {
	if track.dropped {
		return
	}
	if n := len(track.launches); n == 0 || track.launches[n-1].id != id {
		track.launches = append(track.launches, recordedLaunch{id, len(track.ops)})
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
}

// SetPeer is the Registry's for the last launch, if that is id's.
func (t *Track) SetPeer(id WorkID, index int, peer int32) {
	if last := len(t.launches) - 1; last >= 0 && t.launches[last].id == id && t.launches[last].offset+index < len(t.ops) {
		op := &t.ops[t.launches[last].offset+index]
		t.perReplay.add(*op, -1)
		op.Peer = peer
		t.perReplay.add(*op, 1)
	}
}

// HasSteps reports whether any step was added.
func (t *Track) HasSteps() bool { return len(t.steps) > 0 }

// AddStep notes a step in front of the launch that will be recorded next.
func (t *Track) AddStep() { t.steps = append(t.steps, len(t.ops)) }

// AddEnd notes that the graph has the end kernel.
func (t *Track) AddEnd() { t.hasEnd = true }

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
func (t *Track) closed() bool { return len(t.steps) > 0 && t.hasEnd }

func (t *Track) finishedReplays() uint64 {
	if !t.closed() {
		return 0
	}
	return min(t.stepCount/uint64(len(t.steps)), t.endCount)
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
	from, to, state = t.steps[passed-1], len(t.ops), snapshot.Started
	if i := slices.IndexFunc(t.steps[passed:], func(offset int) bool { return offset > from }); i >= 0 {
		to, state = t.steps[passed+i], snapshot.Reached
	}
	if slices.ContainsFunc(t.launches, func(l recordedLaunch) bool { return from < l.offset && l.offset < to }) {
		state = snapshot.Replaying
	}
	return from, to, state
}

func (t *Track) addFinished(position *tally) {
	if replays := t.finishedReplays(); replays > 0 {
		position.addTally(&t.perReplay, int64(replays))
	}
	if passed := t.stepsPassed(); passed > 0 {
		position.addAll(t.ops[:t.steps[passed-1]], 1)
	}
}
