package diagnose

import (
	"cmp"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// pendingOp is a send or receive, and the work that holds it.
type pendingOp struct {
	*snapshot.Op
	work *snapshot.Work
}

// transferIndex is sorted for searching: an all_to_all can be hundreds of transfers on each
// of thousands of ranks, and maps would take several times the snapshots' memory.
type transferIndex struct {
	pending []pendingOp
	links   []snapshot.Link
}

func compareTransfers(a, b *snapshot.Op) int {
	if a.Peer != b.Peer {
		return cmp.Compare(a.Peer, b.Peer)
	}
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Seq, b.Seq))
}

func compareLinks(a, b snapshot.Link) int { return cmp.Compare(a.Peer, b.Peer) }

func (s *seat) indexTransfers() *transferIndex {
	if s.transfers != nil {
		return s.transfers
	}
	index := &transferIndex{links: s.Links}
	if !slices.IsSortedFunc(s.Links, compareLinks) {
		index.links = slices.SortedFunc(slices.Values(s.Links), compareLinks)
	}
	for i := range s.Pending {
		ops := s.transfersOf(&s.Pending[i])
		index.pending = slices.Grow(index.pending, len(ops))
		for k := range ops {
			index.pending = append(index.pending, pendingOp{&ops[k], &s.Pending[i]})
		}
	}
	slices.SortStableFunc(index.pending, func(a, b pendingOp) int { return compareTransfers(a.Op, b.Op) })
	s.transfers = index
	return index
}

// find returns a pending transfer; with seq 0, the first of its kind and peer.
func (index *transferIndex) find(kind snapshot.OpKind, peer int, seq uint64) (pendingOp, bool) {
	target := snapshot.Op{Kind: kind, Peer: peer, Seq: seq}
	at, found := slices.BinarySearchFunc(index.pending, target, func(p pendingOp, op snapshot.Op) int { return compareTransfers(p.Op, &op) })
	if found || seq == 0 && at < len(index.pending) && index.pending[at].Kind == kind && index.pending[at].Peer == peer {
		return index.pending[at], true
	}
	return pendingOp{}, false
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
func (s *seat) transfersOf(work *snapshot.Work) []snapshot.Op {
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

// transferStanding says how far s has come with its half of from's transfer.
func (s *seat) transferStanding(from *seat, op snapshot.Op) (standing, pendingOp) {
	index, kind := s.indexTransfers(), opposite(op.Kind)
	if half, ok := index.find(kind, from.Rank, op.Seq); ok {
		return s.trusted(s.standingOf(half.work)), half
	}
	st := notIssued
	if op.Seq != 0 {
		done, issued := index.counts(kind, from.Rank)
		st = s.countedStanding(op.Seq, done, issued)
	}
	if st == notIssued {
		// A transfer that has no number yet may be the one.
		for _, peer := range []int{from.Rank, snapshot.Unknown} {
			if half, ok := index.find(kind, peer, 0); ok && half.Seq == 0 {
				return s.trusted(s.standingOf(half.work)), pendingOp{}
			}
		}
	}
	return s.trusted(st), pendingOp{}
}

// isMet reports whether the peer is running, or has finished, a half that matches op.
func (s *seat) isMet(op snapshot.Op) (met, done bool) {
	peer := s.group.byRank[op.Peer]
	if peer == nil || peer.node.process.fate() != "" || len(peer.node.process.Faults) > 0 {
		return false, false
	}
	st, half := peer.transferStanding(s, op)
	matches := half.Op != nil && compareHalves(vote{s, op}, vote{peer, *half.Op}) == nil
	return st == finished || st == running && matches, st == finished
}

func opposite(kind snapshot.OpKind) snapshot.OpKind {
	if kind == snapshot.Send {
		return snapshot.Recv
	}
	return snapshot.Send
}
