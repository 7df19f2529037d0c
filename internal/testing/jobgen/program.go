package jobgen

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// step is one launch in a rank's program.
type step struct {
	membership membership
	ops        []snapshot.Op
	// async work runs beside what follows it.
	async bool
	// joins is an async step that must finish first, or nil.
	joins *step
	// syncs makes the host wait for the GPU after issuing it; drains, for async work too.
	syncs, drains bool
	stream        uintptr
	thread        uint32
	// own says that it is a kernel of the program's own.
	own bool
	// replay is the launch of a graph that holds it, or nil.
	replay    *replay
	iteration int
	backward  bool

	// reached says that its stream has come to it, and started that its communicator has too.
	reached, started, finished bool
}

// replay is one launch of a graph.
type replay struct {
	graph string
	steps []*step
}

type writer struct {
	Layout
	memberships memberships
	steps       []*step
	join        *step
	iteration   int
	backward    bool
}

func (w *writer) add(s membership, async bool, ops ...snapshot.Op) *step {
	if s.group == nil {
		return nil
	}
	next := &step{membership: s, ops: ops, async: async, joins: w.join, own: s == w.memberships.own, iteration: w.iteration, backward: w.backward}
	next.stream = uintptr(1 + len(w.steps)%max(w.Streams, 1))
	if async {
		next.stream += uintptr(10 * (1 + slices.Index(w.memberships.all(), s)))
	} else {
		w.join = nil
	}
	w.steps = append(w.steps, next)
	return next
}

func collective(kind snapshot.OpKind, count uint64) snapshot.Op {
	op := snapshot.Op{Kind: kind, Count: count, Type: "bfloat16", Peer: snapshot.Unknown}
	if kind.HasRoot() {
		op.Peer = 0
	}
	return op
}

func transfer(kind snapshot.OpKind, peer int) snapshot.Op {
	return snapshot.Op{Kind: kind, Count: 4096, Type: "bfloat16", Peer: peer}
}

// program writes a rank's steps: all microbatches forward, all backward, then the gradients.
func (l Layout) program(s memberships) []*step {
	w := &writer{Layout: l, memberships: s}
	for w.iteration = range l.Iterations {
		w.pass(+1)
		w.backward = true
		w.pass(-1)
		for bucket := range uint64(l.Buckets) {
			if added := w.add(s.data, true, collective(snapshot.AllReduce, 1000+bucket)); added != nil {
				added.thread = 1
			}
		}
		w.add(s.data, l.AsyncGradients, collective(snapshot.ReduceScatter, 1<<20))
		w.backward = false
		w.add(s.tensor, false, collective(snapshot.AllReduce, 64))
		w.add(s.data, false, collective(snapshot.AllGather, 1<<20))
		w.add(s.world, false, collective(snapshot.AllReduce, 1)).drains = true
	}
	return w.steps
}

func (w *writer) pass(direction int) {
	stage := w.memberships.pipeline.rank
	link := func(kind snapshot.OpKind, peer int, async bool) *step {
		if peer < 0 || peer >= w.Pipeline {
			return nil
		}
		return w.add(w.memberships.pipeline, async, transfer(kind, peer))
	}
	var early *step
	for microbatch := range w.Microbatches {
		if w.join = early; early == nil {
			link(snapshot.Recv, stage-direction, false)
		}
		w.add(w.memberships.tensor, false, collective(snapshot.Broadcast, 512))
		if w.EarlyRecvs && microbatch+1 < w.Microbatches {
			early = link(snapshot.Recv, stage-direction, true)
		}
		for range w.Layers {
			w.layer()
		}
		link(snapshot.Send, stage+direction, w.AsyncSends)
	}
}

func (w *writer) layer() {
	first, tensor, expert := len(w.steps), w.memberships.tensor, w.memberships.expert
	switch w.OwnKernels {
	case "tensor":
		tensor = w.memberships.own
	case "expert":
		expert = w.memberships.own
	}
	w.add(tensor, false, collective(snapshot.AllGather, 8192))
	if w.Plugin && expert.group != nil {
		var ops []snapshot.Op
		for peer := range expert.group.Members {
			ops = append(ops, transfer(snapshot.Send, peer), transfer(snapshot.Recv, peer))
		}
		w.add(expert, false, ops...)
	} else {
		// Each rank routes a different number of tokens.
		w.add(expert, false, collective(snapshot.AllToAll, uint64(2000+expert.rank)))
	}
	w.add(tensor, false, collective(snapshot.ReduceScatter, 8192))
	launch := &replay{"layer", slices.Clone(w.steps[first:])}
	for i, s := range launch.steps {
		if s.syncs = w.SyncEvery > 0 && (first+i)%w.SyncEvery == 0; w.Graphs {
			s.replay, s.syncs = launch, s.syncs && i == len(launch.steps)-1
		}
	}
}

// number gives the operations their sequence numbers, once the program's order is final.
func number(steps []*step) {
	counts := map[channel]uint64{}
	for _, s := range steps {
		for i := range s.ops {
			c := s.channel(s.ops[i])
			counts[c]++
			s.ops[i].Seq = counts[c]
		}
	}
}

// channel is a group's collectives, or its transfers from one member to another.
type channel struct {
	group    *Group
	from, to int
	// receiving tells the two ends of a transfer to oneself apart.
	receiving bool
}

func (s *step) channel(op snapshot.Op) channel {
	switch op.Kind {
	case snapshot.Send:
		return channel{s.membership.group, s.membership.rank, op.Peer, false}
	case snapshot.Recv:
		return channel{s.membership.group, op.Peer, s.membership.rank, true}
	default:
		return channel{s.membership.group, -1, -1, false}
	}
}
