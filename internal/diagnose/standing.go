package diagnose

import "github.com/collwatch/collwatch/internal/snapshot"

// standing is how far one member has come with one operation.
type standing int

const (
	notIssued standing = iota
	queued             // issued, and behind other work
	launching
	running
	perhapsRunning // somewhere in a stretch of work that holds it
	finished
	untracked
)

// standingOf reads a work's state. A launch behind the rank's own running work is taken to
// be held by that work, and not by the peers of the launch.
func (s *seat) standingOf(work *snapshot.Work) standing {
	switch work.State {
	case snapshot.Started, snapshot.Reached:
		return running
	case snapshot.Replaying:
		return perhapsRunning
	case snapshot.Launching:
		if work == &s.Pending[0] && !s.node.hasStartedWork() {
			return launching
		}
	case snapshot.Queued:
	}
	return queued
}

func (n *node) hasStartedWork() bool {
	for _, s := range n.seats {
		if s.TimeoutMs != 0 && len(s.Pending) > 0 && s.Pending[0].State == snapshot.Started {
			return true
		}
	}
	return false
}

func (s *seat) collectiveStanding(seq uint64) standing {
	for i := range s.Pending {
		for _, op := range s.Pending[i].Ops {
			if op.Seq == seq && !op.Kind.IsTransfer() {
				return s.trusted(s.standingOf(&s.Pending[i]))
			}
		}
	}
	return s.trusted(s.countedStanding(seq, s.Finished, s.Issued))
}

// countedStanding places an operation that Pending does not list.
func (s *seat) countedStanding(seq, done, issued uint64) standing {
	switch {
	case seq <= done:
		return finished
	case seq > issued:
		return notIssued
	case len(s.Pending) == 0 || s.Pending[0].OpsOmitted > 0 && s.standingOf(&s.Pending[0]) != queued:
		return perhapsRunning
	}
	return queued
}

// trusted discounts what a rank says where it may have lost count.
func (s *seat) trusted(st standing) standing {
	off := s.node.process.State == snapshot.Off
	if off && st != finished || s.Unwatched != "" && st <= queued {
		return untracked
	}
	return st
}

// reached is the last collective that the member may have begun.
func (s *seat) reached() uint64 {
	last := s.Finished
	for i := range s.Pending {
		if work := &s.Pending[i]; s.standingOf(work) != queued {
			_, end := collectiveSpan(work)
			last = max(last, end)
		}
	}
	return last
}

// collectiveSpan returns zeros for work without collectives.
func collectiveSpan(work *snapshot.Work) (first, last uint64) {
	for _, op := range work.Ops {
		if !op.Kind.IsTransfer() {
			if first == 0 || op.Seq < first {
				first = op.Seq
			}
			last = max(last, op.Seq)
		}
	}
	return first, last
}

// transferKey identifies a send or receive within its seat.
type transferKey struct {
	kind snapshot.OpKind
	peer int
	seq  uint64
}

type pendingOp struct {
	op   snapshot.Op
	work *snapshot.Work
}

type transferIndex struct {
	// pending also holds, under seq 0, the first transfer of each kind and peer.
	pending map[transferKey]pendingOp
	links   map[int]snapshot.Link
}

func (s *seat) indexTransfers() *transferIndex {
	if s.transfers != nil {
		return s.transfers
	}
	index := &transferIndex{map[transferKey]pendingOp{}, make(map[int]snapshot.Link, len(s.Links))}
	for _, link := range s.Links {
		index.links[link.Peer] = link
	}
	for i := range s.Pending {
		for _, op := range s.transfersOf(&s.Pending[i]) {
			for _, key := range []transferKey{{op.Kind, op.Peer, op.Seq}, {op.Kind, op.Peer, 0}} {
				if _, known := index.pending[key]; !known {
					index.pending[key] = pendingOp{op, &s.Pending[i]}
				}
			}
		}
	}
	s.transfers = index
	return index
}

// transfersOf lists the work's sends and receives, with the peers that can be inferred: the
// other member of a pair, or every member for a batch with one transfer for each.
func (s *seat) transfersOf(work *snapshot.Work) []snapshot.Op {
	var ops []snapshot.Op
	var unaddressed []snapshot.Op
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
	if half, ok := index.pending[transferKey{kind, from.Rank, op.Seq}]; ok {
		return s.trusted(s.standingOf(half.work)), half
	}
	link := index.links[from.Rank]
	done, issued := link.SendsFinished, link.SendsIssued
	if kind == snapshot.Recv {
		done, issued = link.RecvsFinished, link.RecvsIssued
	}
	st := notIssued
	if op.Seq != 0 {
		st = s.countedStanding(op.Seq, done, issued)
	}
	if st == notIssued {
		// A transfer that has no number yet may be the one.
		for _, peer := range []int{from.Rank, snapshot.Unknown} {
			if half, ok := index.pending[transferKey{kind, peer, 0}]; ok && half.op.Seq == 0 {
				return s.trusted(s.standingOf(half.work)), pendingOp{}
			}
		}
	}
	return s.trusted(st), pendingOp{}
}

func opposite(kind snapshot.OpKind) snapshot.OpKind {
	if kind == snapshot.Send {
		return snapshot.Recv
	}
	return snapshot.Send
}
