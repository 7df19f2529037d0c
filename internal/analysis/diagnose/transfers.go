package diagnose

import (
	"cmp"
	"math"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// half is a send or receive, and the work that holds it, which is nil once it has finished.
type half struct {
	*snapshot.Op
	work *snapshot.Work
}

// transferIndex is sorted for searching: an all_to_all can be hundreds of transfers on each
// of thousands of ranks, and maps would take several times the snapshots' memory.
type transferIndex struct {
	halves []half
	links  []snapshot.Link
}

func compareTransfers(a, b *snapshot.Op) int {
	if a.Peer != b.Peer {
		return cmp.Compare(a.Peer, b.Peer)
	}
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Seq, b.Seq))
}

func compareLinks(a, b snapshot.Link) int { return cmp.Compare(a.Peer, b.Peer) }

func (s *Member) indexTransfers() *transferIndex {
	if s.transfers != nil {
		return s.transfers
	}
	index := &transferIndex{links: s.Links}
	if !slices.IsSortedFunc(s.Links, compareLinks) {
		index.links = slices.SortedFunc(slices.Values(s.Links), compareLinks)
	}
	for i := range s.Pending {
		ops := s.transfersOf(&s.Pending[i])
		index.halves = slices.Grow(index.halves, len(ops))
		for k := range ops {
			index.halves = append(index.halves, half{&ops[k], &s.Pending[i]})
		}
	}
	for op := range s.recalled {
		if op.Kind.IsTransfer() {
			index.halves = append(index.halves, half{Op: op})
		}
	}
	slices.SortStableFunc(index.halves, func(a, b half) int { return compareTransfers(a.Op, b.Op) })
	s.transfers = index
	return index
}

// with returns the transfers of one kind with one peer, in order.
func (index *transferIndex) with(kind snapshot.OpKind, peer int) []half {
	search := func(seq uint64) int {
		at, _ := slices.BinarySearchFunc(index.halves, snapshot.Op{Kind: kind, Peer: peer, Seq: seq},
			func(h half, op snapshot.Op) int { return compareTransfers(h.Op, &op) })
		return at
	}
	return index.halves[search(0):search(math.MaxUint64)]
}

// pending returns an unfinished transfer; with seq 0, the first of its kind and peer.
func (index *transferIndex) pending(kind snapshot.OpKind, peer int, seq uint64) (half, bool) {
	for _, h := range index.with(kind, peer) {
		if h.work != nil && (seq == 0 || h.Seq == seq) {
			return h, true
		}
	}
	return half{}, false
}

func (index *transferIndex) counts(kind snapshot.OpKind, peer int) (done, issued uint64) {
	at, found := slices.BinarySearchFunc(index.links, snapshot.Link{Peer: peer}, compareLinks)
	switch {
	case !found:
		return 0, 0
	case kind == snapshot.Send:
		return index.links[at].SendsFinished, index.links[at].SendsIssued
	}
	return index.links[at].RecvsFinished, index.links[at].RecvsIssued
}

// transfersOf lists the work's sends and receives, with the peers that can be inferred: the
// other member of a pair, or every member for a batch with one transfer for each.
func (s *Member) transfersOf(work *snapshot.Work) []snapshot.Op {
	if !slices.ContainsFunc(work.Ops, func(op snapshot.Op) bool { return !op.Kind.IsTransfer() || op.Peer < 0 }) {
		return work.Ops
	}
	var ops, unaddressed []snapshot.Op
	for _, op := range work.Ops {
		switch {
		case !op.Kind.IsTransfer():
		case op.Peer >= 0:
			ops = append(ops, op)
		case s.Size == 2:
			ops = append(ops, snapshot.Op{Kind: op.Kind, Peer: 1 - s.Rank})
		default:
			unaddressed = append(unaddressed, op)
		}
	}
	if len(unaddressed) != 2*s.Size {
		return append(ops, unaddressed...)
	}
	for peer := range s.Size {
		ops = append(ops, snapshot.Op{Kind: snapshot.Send, Peer: peer}, snapshot.Op{Kind: snapshot.Recv, Peer: peer})
	}
	return ops
}

// transferProgress says how far s has come with its half of from's transfer.
func (s *Member) transferProgress(from *Member, op snapshot.Op) progress {
	index, kind := s.indexTransfers(), op.Kind.Opposite()
	if h, ok := index.pending(kind, from.Rank, op.Seq); ok {
		return s.trusted(s.progressOf(h.work))
	}
	st := notIssued
	if op.Seq != 0 {
		done, issued := index.counts(kind, from.Rank)
		st = s.countedProgress(op.Seq, done, issued)
	}
	if st == notIssued {
		// A transfer that has no number yet may be the one.
		for _, peer := range []int{from.Rank, snapshot.Unknown} {
			if h, ok := index.pending(kind, peer, 0); ok && h.Seq == 0 {
				return s.trusted(s.progressOf(h.work))
			}
		}
	}
	return s.trusted(st)
}

// isMet reports whether the peer is running, or has finished, a half that matches op.
func (s *Member) isMet(op snapshot.Op) (met, done bool) {
	peer := s.In.byRank[op.Peer]
	if peer == nil || peer.Owner.Process.Fate() != "" || len(peer.Owner.Process.Faults) > 0 {
		return false, false
	}
	st := peer.transferProgress(s, op)
	return (st == finished || st == running && op.Seq != 0) && s.findTransferMismatch(peer, op) == nil, st == finished
}
