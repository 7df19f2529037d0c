package core

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	seeds   = 300
	streams = 3
)

// job drives a rig at random, and keeps its own account of what is true.
type job struct {
	*rig
	random   *rand.Rand
	groups   []*Group
	queues   [streams][]truth
	finished map[*Group]map[Op]uint64
	// marks are those handed to the registry and not yet given back.
	marks map[Mark]bool
}

type truth struct {
	launched
	group *Group
	ops   []Op
}

func forEachSeed(t *testing.T, run func(*testing.T, *job)) {
	for seed := range uint64(seeds) {
		j := &job{rig: newRig(), random: rand.New(rand.NewPCG(seed, 0)), finished: map[*Group]map[Op]uint64{}, marks: map[Mark]bool{}}
		for i := range 3 {
			j.groups = append(j.groups, j.group(fmt.Sprint(i), Inherit))
			j.finished[j.groups[i]] = map[Op]uint64{}
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) { run(t, j) })
	}
}

// submitOne launches or cancels, and names some peers only once the bracket is open.
func (j *job) submitOne() {
	stream := j.random.IntN(streams)
	w := truth{group: j.groups[j.random.IntN(len(j.groups))]}
	var told []Op
	for range 1 + j.random.IntN(3) {
		op := []Op{allReduce, {Kind: Send, Peer: 1}, {Kind: Recv, Peer: 0}}[j.random.IntN(3)]
		w.ops = append(w.ops, op)
		if op.isTransfer() && j.random.IntN(2) == 0 {
			op.Peer = snapshot.Unknown
		}
		told = append(told, op)
	}
	w.launched = j.begin(w.group, uintptr(stream), told...)
	j.marks[w.begin] = true
	if j.random.IntN(6) == 0 {
		j.Cancel(w.id)
		return
	}
	for i, op := range w.ops {
		j.SetPeer(w.id, i, op.Peer)
	}
	j.End(w.id, j.on(uintptr(stream)), w.end)
	j.marks[w.end] = true
	j.queues[stream] = append(j.queues[stream], w)
}

// run finishes up to n works at the head of a stream, and starts the next.
func (j *job) run(stream, n int) {
	queue := j.queues[stream]
	n = min(n, len(queue))
	for _, w := range queue[:n] {
		j.complete(w.launched)
		for _, op := range w.ops {
			j.finished[w.group][op]++
		}
	}
	if j.queues[stream] = queue[n:]; n < len(queue) {
		j.start(queue[n].launched)
	}
}

func (j *job) takeMarksBack(t *testing.T) {
	for _, mark := range j.device.TakeSpentMarks() {
		require.True(t, j.marks[mark], "mark %d came back twice", mark)
		delete(j.marks, mark)
	}
}

func TestCountsMatchTheGPUAndEveryMarkComesBackOnce(t *testing.T) {
	forEachSeed(t, func(t *testing.T, j *job) {
		for range 40 {
			for range j.random.IntN(6) {
				j.submitOne()
			}
			j.run(j.random.IntN(streams), j.random.IntN(8))
			j.poll()
			j.takeMarksBack(t)
			for _, group := range j.groups {
				view, want := j.view(group), j.finished[group]
				var sent, received uint64
				for _, link := range view.Links {
					sent, received = sent+link.SendsFinished, received+link.RecvsFinished
				}
				require.Equal(t, []uint64{want[allReduce], want[Op{Kind: Send, Peer: 1}], want[Op{Kind: Recv}]},
					[]uint64{view.Finished, sent, received})
			}
			require.Equal(t, len(slices.Concat(j.queues[:]...)), j.Stats(nil).PendingWork)
		}
		for _, group := range j.groups {
			j.Unregister(group)
		}
		j.takeMarksBack(t)
		assert.Empty(t, slices.Collect(maps.Keys(j.marks)))
		assert.Empty(t, j.lanes)
	})
}

func TestStreamsThatKeepMovingNeverStall(t *testing.T) {
	forEachSeed(t, func(t *testing.T, j *job) {
		for range 100 {
			j.submitOne()
		}
		for j.HasWork() {
			for stream := range streams {
				j.run(stream, 1)
			}
			require.Empty(t, j.pass(warnAfter-time.Second))
		}
	})
}

func TestAStuckStreamTimesOutHoweverBusyTheOthersAre(t *testing.T) {
	forEachSeed(t, func(t *testing.T, j *job) {
		for len(j.queues[0]) == 0 {
			j.submitOne()
		}
		var kinds []FindingKind
		for range 11 {
			j.run(0, 0)
			j.run(1, 100)
			j.run(2, 100)
			kinds = append(kinds, j.pass(time.Minute)...)
			j.submitOne()
		}
		assert.Contains(t, kinds, Timeout)
		assert.Contains(t, j.Overdue(j.queues[0][0].group), "started, waiting for peers")
	})
}

func TestOverlappingLooksNeverFinishUnfinishedWork(t *testing.T) {
	forEachSeed(t, func(t *testing.T, j *job) {
		var looks [3]struct {
			Look
			mark   Mark
			active bool
		}
		for range 400 {
			look := &looks[j.random.IntN(len(looks))]
			switch j.random.IntN(4) {
			case 0:
				j.submitOne()
			case 1:
				j.run(j.random.IntN(streams), 1)
			default:
				j.takeMarksBack(t)
				if look.active {
					// A mark that has come back may have been recorded again, and have passed.
					j.Answer(&look.Look, j.passed[look.mark] || !j.marks[look.mark])
				} else {
					j.StartLook(&look.Look, j.device, nil, j.Ticket())
				}
				look.mark, look.active = j.Next(&look.Look)
			}
			require.GreaterOrEqual(t, j.Stats(nil).PendingWork, len(slices.Concat(j.queues[:]...)))
		}
	})
}

func TestALongQueueCostsFewQuestions(t *testing.T) {
	r := newRig()
	group := r.group("tp", Inherit)
	for i := range 100_000 {
		if w := r.submit(group, 1, allReduce); i < 31_337 {
			r.complete(w)
		}
	}
	r.poll()
	assert.EqualValues(t, 31_337, r.view(group).Finished)
	assert.LessOrEqual(t, r.queries, 20)
}

func TestSteadyWorkAllocatesNothing(t *testing.T) {
	r := newRig()
	group := r.group("tp", Inherit)
	assert.Zero(t, testing.AllocsPerRun(20, func() {
		for range 1000 {
			r.submit(group, 1, allReduce)
		}
		r.finishAll()
		r.Judge()
	}))
}
