// Package jobgen makes up parallel training jobs, plants faults in them, and runs them until
// nothing moves. It knows how collectives block, and nothing of how stalls are diagnosed. Each
// rank is watched by a real core.Registry.
package jobgen

import (
	"fmt"
	"math/rand/v2"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Layout is a job's shape. Rank numbers run through Tensor, then Data, then Pipeline.
type Layout struct {
	Tensor, Data, Pipeline int
	// Expert is the size of the expert groups within a stage; 1 for none.
	Expert                           int
	Iterations, Microbatches, Layers int

	// AsyncSends and AsyncGradients do not hold up the work that follows them.
	AsyncSends, AsyncGradients bool
	// EarlyRecvs posts each receive one microbatch ahead.
	EarlyRecvs bool
	// BufferedSends finish without their receive.
	BufferedSends bool
	// Lenient lets an operation on which its members disagree finish on some of them.
	Lenient bool
	// Buckets is how many gradient all-reduces a second thread issues in each iteration, as in DDP.
	Buckets int
	// Streams is how many streams a group's work is spread over.
	Streams int
	// SyncEvery is how many operations the host issues before it waits for the GPU; with 0
	// it waits only at the end of an iteration.
	SyncEvery int
	// Plugin shows the job as NCCL's profiler does: no members, and all_to_all as transfers.
	Plugin bool

	// Preload shows a host's waits for the GPU. The next three need it.
	Preload bool
	// Graphs runs each layer as a replay, and Exact marks every collective in it.
	Graphs, Exact bool
	// OwnKernels names the group whose work in a layer is done by kernels of the program's own, which nothing sees.
	OwnKernels string
	// Traps has such a kernel fault once it has waited long, and any kernel fault whose peer is killed.
	Traps bool
	// Captures has every rank record a graph before each iteration, and not run it.
	Captures bool
	// Background has side threads wait on the host all along: listeners for rank 0, or a save for the last rank.
	Background snapshot.OpKind
}

// Size is the number of ranks.
func (l Layout) Size() int { return l.Tensor * l.Data * l.Pipeline }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// RandomLayout is that of Random(seed).
func RandomLayout(seed uint64) Layout { return randomLayout(rand.New(rand.NewPCG(seed, 0))) }

func randomLayout(random *rand.Rand) Layout {
	l := Layout{
		Tensor: pick(random, 1, 2, 4), Data: pick(random, 1, 2, 3, 4), Pipeline: pick(random, 1, 2, 4), Expert: 1,
		Iterations: 2, Microbatches: pick(random, 1, 2, 3), Layers: pick(random, 1, 2),
		AsyncSends: pick(random, false, true), AsyncGradients: pick(random, false, true),
		BufferedSends: pick(random, false, false, true), SyncEvery: pick(random, 0, 0, 1, 3, 7),
		Plugin: pick(random, false, true), Lenient: pick(random, false, true), Buckets: pick(random, 0, 1, 3), Streams: pick(random, 1, 2, 3),
	}
	if l.Size() == 1 {
		l.Data = 2
	}
	if pick(random, false, true) {
		l.Expert = pick(random, l.Tensor*l.Data, l.Tensor, l.Data)
	}
	// A stuck host with an early receive and no tensor peer looks exactly like two ranks that
	// both receive first, so no diagnosis could be right about both.
	l.EarlyRecvs = l.Tensor > 1 && pick(random, false, false, true)
	return l
}

// varied adds what only collwatch's own snapshots show, and iterations enough for a pattern.
func (l Layout) varied(random *rand.Rand) Layout {
	l.Iterations, l.Captures = 4, pick(random, false, true)
	l.Background = pick(random, "", "", snapshot.Recv, snapshot.Gather)
	if l.Preload = pick(random, false, true); l.Preload {
		l.Plugin, l.Graphs, l.Exact = false, pick(random, false, true), pick(random, false, true)
		l.OwnKernels, l.Traps = pick(random, "", "tensor", "expert"), pick(random, false, true)
	}
	return l
}

// Group is a communicator.
type Group struct {
	ID, Name string
	Members  []int
}

// membership is a rank's place in a group.
type membership struct {
	group *Group
	rank  int
}

type memberships struct {
	world, tensor, data, pipeline, expert membership
	// own has the ranks that share kernels of the program's own. It is no communicator.
	own membership
}

func (s memberships) all() []membership {
	var all []membership
	for _, one := range []membership{s.world, s.tensor, s.data, s.pipeline, s.expert} {
		if one.group != nil {
			all = append(all, one)
		}
	}
	return all
}

// placeRanks builds the groups. Those of one member are left out.
func (l Layout) placeRanks() []memberships {
	groups := map[string]*Group{}
	join := func(name string, rank, stride, size int) membership {
		if size == 1 {
			return membership{}
		}
		index := rank / stride % size
		first := rank - index*stride
		id := fmt.Sprintf("%s-%d", name, first)
		if groups[id] == nil {
			members := make([]int, size)
			for i := range members {
				members[i] = first + i*stride
			}
			groups[id] = &Group{ID: id, Name: name, Members: members}
		}
		return membership{groups[id], index}
	}
	all := make([]memberships, l.Size())
	for rank := range all {
		all[rank] = memberships{
			world:    join("world", rank, 1, l.Size()),
			tensor:   join("tensor", rank, 1, l.Tensor),
			data:     join("data", rank, l.Tensor, l.Data),
			pipeline: join("pipeline", rank, l.Tensor*l.Data, l.Pipeline),
			expert:   join("expert", rank, 1, l.Expert),
			own:      join("own", rank, 1, map[string]int{"": 1, "tensor": l.Tensor, "expert": l.Expert}[l.OwnKernels]),
		}
	}
	return all
}
