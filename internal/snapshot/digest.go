package snapshot

import (
	"encoding/binary"
	"iter"
)

// CheckpointsPerStride is how many of the latest multiples of each power of two are checkpoints.
const CheckpointsPerStride = 4

// Digest sums up a member's collectives, so that members can compare them. It is a sum of
// hashes, and so the same in whatever order they were counted.
type Digest struct {
	// Issued is the sum over all of Group.Issued. Only at rest are those a member's first ones.
	Issued uint32 `json:"issued"`
	// Sums holds the sum over the first n, for each n of Checkpoints(Count). It is empty if the order is not known.
	Count uint64 `json:"count,omitempty"`
	Sums  []byte `json:"sums,omitempty"`
}

// Checkpoints yields numbers up to count, the highest first, each with the log of its stride. They
// thin out with age, so that two members have some in common however far apart they are.
func Checkpoints(count uint64) iter.Seq2[uint64, int] {
	return func(yield func(uint64, int) bool) {
		highest := count
		for level := 0; count>>level > 0; level++ {
			for back := range min(CheckpointsPerStride, count>>level) {
				if n := (count>>level - back) << level; n <= highest {
					if highest = n - 1; !yield(n, level) {
						return
					}
				}
			}
		}
	}
}

// Append adds the sum at the next checkpoint.
func (d *Digest) Append(sum uint32) { d.Sums = binary.LittleEndian.AppendUint32(d.Sums, sum) }

// At returns the sum over the first n, if n is a checkpoint.
func (d *Digest) At(n uint64) (sum uint32, found bool) {
	rest := d.Sums
	for checkpoint := range Checkpoints(d.Count) {
		if checkpoint < n || len(rest) < 4 {
			break
		}
		if checkpoint == n {
			return binary.LittleEndian.Uint32(rest), true
		}
		rest = rest[4:]
	}
	return 0, false
}
