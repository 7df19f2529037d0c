package watchdog

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"slices"
	"sync"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Namer gives groups the keys by which their members find each other in the store. Members
// make their groups in the same order, so a repeat is told apart by counting.
type Namer struct {
	mu   sync.Mutex
	seen map[uint64]int
}

// Named describes a group of the API. members may be nil.
func (n *Namer) Named(name string, rank, size int, members []int32) (core.GroupSpec, error) {
	if size < 1 {
		return core.GroupSpec{}, core.Errorf(core.InvalidArgument, "nRanks is %d; a group has at least one rank", size)
	}
	if rank < 0 || rank >= size {
		return core.GroupSpec{}, core.Errorf(core.InvalidArgument, "rank is %d, but the group's ranks are 0 to %d", rank, size-1)
	}
	ranks := make([]int, len(members))
	for i, member := range members {
		ranks[i] = int(member)
	}
	spec := core.GroupSpec{Name: name, Rank: rank, Size: size, Members: snapshot.PackRanks(ranks)}
	slices.Sort(ranks)
	for i, member := range ranks {
		if member < 0 || (i > 0 && member == ranks[i-1]) {
			return spec, core.Errorf(core.InvalidArgument, "globalRanks holds %d, which is negative or is there twice", member)
		}
	}
	spec.Key = n.numbered(fmt.Sprintf("%s/%08x", name, uint32(hashOf(size, spec.Members))), rank)
	return spec, nil
}

// Hashed describes a communicator that is known only from NCCL's own calls.
func (n *Namer) Hashed(hash uint64, name string, rank, size int) core.GroupSpec {
	return core.GroupSpec{
		Key: n.numbered(fmt.Sprintf("nccl-%016x", hash), rank), Rank: rank, Size: size,
		Name: cmp.Or(name, fmt.Sprintf("nccl-%08x", hash>>32)),
	}
}

func (n *Namer) numbered(key string, rank int) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.seen == nil {
		n.seen = map[uint64]int{}
	}
	id := hashOf(key, rank)
	n.seen[id]++
	return snapshot.GroupID(key, n.seen[id])
}

func hashOf(parts ...any) uint64 {
	hash := fnv.New64a()
	_, _ = fmt.Fprintln(hash, parts...)
	return hash.Sum64()
}
