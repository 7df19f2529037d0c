package diagnose

import (
	"cmp"
	"maps"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// vote is one member's version of an operation.
type vote struct {
	member *member
	op     snapshot.Op
}

type mismatch struct {
	// about says what differs, as in "count".
	about string
	// sides has the largest first.
	sides []side
	// undecided counts the members whose version is not known.
	undecided int
}

type side struct {
	op          snapshot.Op
	description string
	members     []*member
}

func (m *mismatch) seq() uint64 { return m.sides[0].op.Seq }

// oddSides are those that could not be the largest even with every undecided member.
func (m *mismatch) oddSides() []side {
	var odd []side
	for i, s := range m.sides {
		rival := m.sides[0]
		if i == 0 {
			rival = m.sides[1]
		}
		if len(s.members)+m.undecided <= len(rival.members) {
			odd = append(odd, s)
		}
	}
	return odd
}

func (m *mismatch) sortSides() *mismatch {
	slices.SortStableFunc(m.sides, func(a, b side) int { return cmp.Compare(len(b.members), len(a.members)) })
	return m
}

// findMismatch returns the first collective that differs, up to the operation's. Collectives can
// finish although they differ, and after a call too many or too few, all that follow do.
func (g *group) findMismatch(m *operation) *mismatch {
	if g.unwatched {
		return nil
	}
	g.tally()
	if first := g.collectives.earliest; first != nil && first.seq() <= m.op.Seq {
		return first
	}
	return g.compareVotes(g.collectives.tallies[m.op.Seq])
}

// tally gathers each collective's versions, from pending and from recent work.
func (g *group) tally() {
	index := &g.collectives
	if index.tallies != nil {
		return
	}
	index.tallies = map[uint64][]vote{}
	add := func(s *member, op snapshot.Op) {
		votes := index.tallies[op.Seq]
		if op.Seq != 0 && !op.Kind.IsTransfer() && (len(votes) == 0 || votes[len(votes)-1].member != s) {
			index.tallies[op.Seq] = append(votes, vote{s, op})
		}
	}
	for _, s := range g.members {
		for _, work := range s.Pending {
			for _, op := range work.Ops {
				add(s, op)
			}
		}
		for op := range s.recalled {
			add(s, *op)
		}
	}
	for _, seq := range slices.Sorted(maps.Keys(index.tallies)) {
		if votes := index.tallies[seq]; len(votes) == len(g.members) {
			if index.earliest = g.compareVotes(votes); index.earliest != nil {
				return
			}
		}
	}
}

// recalled yields the member's finished operations whose numbers are known.
func (s *member) recalled(yield func(*snapshot.Op) bool) {
	p := s.worker.process
	// Recent does not say which of a process's ranks an entry belongs to.
	for i := 0; i < len(p.Recent) && len(p.workers) == 1; i++ {
		if entry := &p.Recent[i]; entry.Group == s.ID && entry.Op.Seq != 0 && !yield(&entry.Op) {
			return
		}
	}
}

// comparableForm blanks the fields in which members may rightly differ.
func comparableForm(op snapshot.Op) snapshot.Op {
	switch op.Kind {
	case snapshot.AllToAll:
		op.Count = 0
	case snapshot.Custom, snapshot.Barrier:
		op.Count, op.Type = 0, ""
	default:
	}
	if !op.Kind.HasRoot() {
		op.Peer = snapshot.Unknown
	}
	return op
}

// difference names the first field that both state, and state differently.
func difference(a, b snapshot.Op) string {
	switch {
	case a.Kind != b.Kind:
		return "operation"
	case a.Peer != b.Peer && a.Peer >= 0 && b.Peer >= 0:
		return "root"
	case !a.Kind.Reduces() && a.Bytes() != 0 && a.Bytes() == b.Bytes():
		return "" // NCCL only moves the bytes
	case a.Count != b.Count && a.Count != 0 && b.Count != 0:
		return "count"
	case a.Type != b.Type && a.Type != "" && b.Type != "":
		return "type"
	}
	return ""
}

// maxSides bounds the work where nearly every rank has a version of its own.
const maxSides = 64

func (g *group) compareVotes(votes []vote) *mismatch {
	var versions []snapshot.Op
	sideOf := make([]int, len(votes))
	for i, v := range votes {
		op := comparableForm(v.op)
		at := slices.IndexFunc(versions, func(known snapshot.Op) bool { return difference(known, op) == "" })
		switch {
		case at >= 0:
			known := &versions[at]
			known.Count, known.Type, known.Peer = cmp.Or(known.Count, op.Count), cmp.Or(known.Type, op.Type), max(known.Peer, op.Peer)
		case len(versions) < maxSides:
			at, versions = len(versions), append(versions, op)
		default:
			at = maxSides
		}
		sideOf[i] = at
	}
	if len(versions) < 2 {
		return nil
	}
	found := &mismatch{about: difference(versions[0], versions[1]), undecided: g.Size - len(votes)}
	for _, version := range versions {
		found.sides = append(found.sides, side{op: version, description: describeFully(version)})
	}
	var others []*member
	for i, at := range sideOf {
		if at == maxSides {
			others = append(others, votes[i].member)
		} else {
			found.sides[at].members = append(found.sides[at].members, votes[i].member)
		}
	}
	found.sortSides()
	if len(others) > 0 {
		found.sides = append(found.sides, side{versions[0], "yet other versions", others})
	}
	return found
}

// findTransferMismatch compares op with its other half, and the transfers before it with theirs:
// a send can finish although its receive expects more, and leave a later one short.
func (s *member) findTransferMismatch(peer *member, op snapshot.Op) *mismatch {
	if s.group.unwatched {
		return nil
	}
	theirs := peer.indexTransfers().with(op.Kind.Opposite(), s.Rank)
	for _, mine := range s.indexTransfers().with(op.Kind, peer.Rank) {
		at, paired := slices.BinarySearchFunc(theirs, mine.Seq, func(h half, seq uint64) int { return cmp.Compare(h.Seq, seq) })
		if !paired || mine.Seq == 0 || mine.Seq > op.Seq {
			continue
		}
		send, recv := vote{s, *mine.Op}, vote{peer, *theirs[at].Op}
		if op.Kind == snapshot.Recv {
			send, recv = recv, send
		}
		if about := transferDifference(send.op, recv.op); about != "" {
			return &mismatch{about: about, sides: []side{send.side(), recv.side()}}
		}
	}
	return nil
}

func (v vote) side() side { return side{v.op, describeFully(v.op), []*member{v.member}} }

// transferDifference takes a count of 0 beside a type at its word: splits are often empty.
func transferDifference(send, recv snapshot.Op) string {
	if send.Type != "" && recv.Type != "" && (send.Count == 0) != (recv.Count == 0) {
		return "count"
	}
	return difference(snapshot.Op{Count: send.Count, Type: send.Type}, snapshot.Op{Count: recv.Count, Type: recv.Type})
}

// explainsAbsences reports whether the odd ranks are alone in m, after an earlier difference.
// They have then made a call too many, and wait for one that their peers will never make.
func (found *mismatch) explainsAbsences(m *operation) bool {
	if found.seq() == m.op.Seq || m.op.Kind.IsTransfer() {
		return false
	}
	common := map[*member]bool{}
	for _, s := range found.sides[0].members {
		common[s] = len(found.sides[0].members) > len(found.sides[1].members)
	}
	return !slices.ContainsFunc(m.inside, func(s *member) bool { return common[s] })
}
