package core

import "maps"

// tally counts operations the way that ranks match them up: collectives in one
// sequence, sends and receives in one for each directed pair.
type tally struct {
	collectives int64
	transfers   map[direction]int64
	// sum is that of the collectives' fingerprints, and unstated counts those that have none.
	sum      uint32
	unstated int64
}

// direction is a peer and a kind in one word, which maps hash much faster than a struct.
type direction int64

const kindBits = 8

func directionOf(peer int32, kind OpKind) direction {
	return direction(peer)<<kindBits | direction(kind)
}

func (d direction) peer() int32  { return int32(d >> kindBits) }
func (d direction) kind() OpKind { return OpKind(d) }

// add counts op n times, and returns the new count of its sequence.
func (t *tally) add(op Op, n int64) uint64 {
	if !op.isTransfer() {
		hash, stated := op.fingerprint()
		if t.collectives, t.sum = t.collectives+n, t.sum+hash*uint32(n); !stated {
			t.unstated += n
		}
		return uint64(t.collectives)
	}
	if t.transfers == nil {
		t.transfers = map[direction]int64{}
	}
	key := directionOf(op.Peer, op.Kind)
	count := t.transfers[key] + n
	t.transfers[key] = count
	return uint64(count)
}

func (t *tally) addAll(ops []Op, n int64) {
	for _, op := range ops {
		t.add(op, n)
	}
}

// addTally counts everything in other n times.
func (t *tally) addTally(other *tally, n int64) {
	t.collectives += other.collectives * n
	t.sum += other.sum * uint32(n)
	t.unstated += other.unstated * n
	for key, count := range other.transfers {
		t.add(Op{Kind: key.kind(), Peer: key.peer()}, count*n)
	}
}

func (t *tally) clone() tally {
	return tally{t.collectives, maps.Clone(t.transfers), t.sum, t.unstated}
}

func (t *tally) totalTransfers() (total int64) {
	for _, count := range t.transfers {
		total += count
	}
	return total
}
