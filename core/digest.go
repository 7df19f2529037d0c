package core

import (
	"math/bits"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// typeSizes is indexed as typeNames is.
var typeSizes = [len(typeNames)]uint64{0, 1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1}

// fingerprint hashes what members must agree on. It is stored, so it never changes. stated is
// false if some of that is not known.
func (op Op) fingerprint() (hash uint32, stated bool) {
	kind, amount, detail := opKinds[op.Kind], op.Count, uint64(op.Kind)
	switch {
	case kind == snapshot.AllToAll || kind == snapshot.Barrier || kind == snapshot.Custom:
		amount = 0
	case op.Count == 0 || op.Type == 0 || int(op.Type) >= len(typeSizes) || kind.HasRoot() && op.Peer < 0:
		return 0, false
	case kind.Reduces():
		detail |= uint64(op.Type) << 8
	default:
		amount *= typeSizes[op.Type] // NCCL only moves the bytes
	}
	if kind.HasRoot() {
		detail |= uint64(op.Peer) << 16
	}
	return uint32(scramble(scramble(detail+1) + amount)), true
}

func scramble(x uint64) uint64 {
	for range 2 {
		high, low := bits.Mul64(x, 0x9e3779b97f4a7c15)
		x = high ^ low
	}
	return x
}

// sequence is a group's collectives in the order of issue, with those of the replays whose launch was seen.
type sequence struct {
	count uint64
	sum   uint32
	// sums holds the checkpoints, by the log of their stride.
	sums [][snapshot.CheckpointsPerStride]uint32
	// broken says that a graph which is gone ran otherwise than it was seen to be launched.
	broken bool
}

func (s *sequence) add(ops []Op) {
	for _, op := range ops {
		if op.isTransfer() {
			continue
		}
		hash, _ := op.fingerprint()
		s.count, s.sum = s.count+1, s.sum+hash
		if bits.Len64(s.count) > len(s.sums) {
			s.sums = append(s.sums, [snapshot.CheckpointsPerStride]uint32{})
		}
		for level := range bits.TrailingZeros64(s.count) + 1 {
			s.sums[level][s.count>>level%snapshot.CheckpointsPerStride] = s.sum
		}
	}
}

// strays reports whether the track has run more or less often than its graph was seen to be
// launched, as one inside another graph is not.
func (t *Track) strays() bool {
	begun := t.finishedReplays()
	if t.inFlight() {
		begun++
	}
	return begun > t.graph.launched || t.finishedReplays() < t.graph.finished
}

// knowsItsOrder reports whether the sequence has every replay that has run.
func (g *Group) knowsItsOrder() bool {
	return !g.sequence.broken && !slices.ContainsFunc(g.tracks, (*Track).strays)
}

func (g *Group) digest(issued *tally) *snapshot.Digest {
	if g.Size < 2 || g.OnHost || issued.collectives == 0 || issued.unstated > 0 {
		return nil
	}
	digest := &snapshot.Digest{Issued: issued.sum}
	if s := &g.sequence; g.knowsItsOrder() {
		digest.Count = s.count
		for n, level := range snapshot.Checkpoints(s.count) {
			digest.Append(s.sums[level][n>>level%snapshot.CheckpointsPerStride])
		}
	}
	return digest
}
