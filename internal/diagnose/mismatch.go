package diagnose

import (
	"cmp"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// lookBack is how many finished collectives before a stall are compared too.
const lookBack = 16

// vote is one member's version of an operation.
type vote struct {
	seat *seat
	op   snapshot.Op
}

type mismatch struct {
	// about says what differs, as in "count".
	about string
	seq   uint64
	// sides has the largest first.
	sides []side
	// undecided counts the members whose version is not known.
	undecided int
}

type side struct {
	operation string
	seats     []*seat
}

// oddSides are those that could not be the largest even with every undecided member.
func (m *mismatch) oddSides() []side {
	var odd []side
	for i, s := range m.sides {
		rival := m.sides[0]
		if i == 0 {
			rival = m.sides[1]
		}
		if len(s.seats)+m.undecided <= len(rival.seats) {
			odd = append(odd, s)
		}
	}
	return odd
}

func (m *mismatch) sortSides() *mismatch {
	slices.SortStableFunc(m.sides, func(a, b side) int { return cmp.Compare(len(b.seats), len(a.seats)) })
	return m
}

// findMismatch compares the meeting's collective across the group. Small collectives can
// finish although they differ, so a meeting that lacks nobody looks further back as well.
func (g *group) findMismatch(m *meeting) *mismatch {
	if g.unwatched {
		return nil
	}
	tallies := g.tally()
	seqs := []uint64{m.op.Seq}
	if !m.open() {
		for seq := range tallies {
			if seq < m.op.Seq {
				seqs = append(seqs, seq)
			}
		}
		slices.Sort(seqs)
	}
	for _, seq := range seqs {
		if found := compareVotes(tallies[seq]); found != nil {
			found.seq, found.undecided = seq, g.Size-len(tallies[seq])
			return found
		}
	}
	return nil
}

// tally gathers each collective's versions, from pending and from recent work.
func (g *group) tally() map[uint64][]vote {
	if g.collectives.tallies != nil {
		return g.collectives.tallies
	}
	tallies := map[uint64][]vote{}
	add := func(s *seat, op snapshot.Op) {
		votes := tallies[op.Seq]
		if op.Seq != 0 && !op.Kind.IsTransfer() && (len(votes) == 0 || votes[len(votes)-1].seat != s) {
			tallies[op.Seq] = append(votes, vote{s, op})
		}
	}
	for _, s := range g.seats {
		for _, work := range s.Pending {
			for _, op := range work.Ops {
				add(s, op)
			}
		}
		// Recent does not say which of a process's ranks an entry belongs to.
		if p := s.node.process; len(p.nodes) == 1 {
			for _, entry := range p.Recent {
				if entry.Group == g.ID && entry.Op.Seq <= s.Finished && entry.Op.Seq+lookBack >= g.collectives.seqs[0] {
					add(s, entry.Op)
				}
			}
		}
	}
	g.collectives.tallies = tallies
	return tallies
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
	case a.Count != b.Count && a.Count != 0 && b.Count != 0:
		return "count"
	case a.Type != b.Type && a.Type != "" && b.Type != "":
		return "type"
	case a.Peer != b.Peer && a.Peer >= 0 && b.Peer >= 0:
		return "root"
	}
	return ""
}

// maxSides bounds the work where nearly every rank has a version of its own.
const maxSides = 64

func compareVotes(votes []vote) *mismatch {
	var versions []snapshot.Op
	sideOf := make([]int, len(votes))
	for i, v := range votes {
		op := comparableForm(v.op)
		at := slices.IndexFunc(versions, func(known snapshot.Op) bool { return difference(known, op) == "" })
		switch {
		case at >= 0:
			known := &versions[at]
			known.Count, known.Type, known.Peer = max(known.Count, op.Count), max(known.Type, op.Type), max(known.Peer, op.Peer)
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
	found := &mismatch{about: difference(versions[0], versions[1])}
	for _, version := range versions {
		found.sides = append(found.sides, side{operation: describeFully(version)})
	}
	var others []*seat
	for i, at := range sideOf {
		if at == maxSides {
			others = append(others, votes[i].seat)
		} else {
			found.sides[at].seats = append(found.sides[at].seats, votes[i].seat)
		}
	}
	found.sortSides()
	if len(others) > 0 {
		found.sides = append(found.sides, side{"yet other versions", others})
	}
	return found
}

// compareHalves checks a send against its receive.
func compareHalves(a, b vote) *mismatch {
	about := difference(snapshot.Op{Count: a.op.Count, Type: a.op.Type}, snapshot.Op{Count: b.op.Count, Type: b.op.Type})
	if about == "" {
		return nil
	}
	return &mismatch{about: about, seq: a.op.Seq, sides: []side{
		{describeFully(a.op), []*seat{a.seat}},
		{describeFully(b.op), []*seat{b.seat}},
	}}
}
