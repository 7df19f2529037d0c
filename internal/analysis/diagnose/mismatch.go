package diagnose

import (
	"cmp"
	"maps"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// vote is one member's version of an operation.
type vote struct {
	Member *Member
	op     snapshot.Op
}

// Difference is a call on which members disagree.
type Difference struct {
	// About is the field that differs, as in "count". It is empty where only the digests show the difference.
	About string
	// Sides has the largest first.
	Sides []Version
	// From is set with the digests: the call lies between it and Seq.
	From uint64
	// undecided counts the members whose version is not known.
	undecided int
}

// Version is what some members have issued.
type Version struct {
	Op      snapshot.Op
	Members []*Member
	// Subgroup is what a meeting was given.
	Subgroup snapshot.Ranks
	// Batch stands for transfers with every member, and Rest for all versions past maxSides.
	Batch, Rest bool
}

// Seq is the call's number.
func (d *Difference) Seq() uint64 { return d.Sides[0].Op.Seq }

func (d *Difference) sorted() *Difference {
	slices.SortStableFunc(d.Sides, func(a, b Version) int { return cmp.Compare(len(b.Members), len(a.Members)) })
	return d
}

// isOutnumbered reports whether a side would be the smaller even with every undecided member.
func (d *Difference) isOutnumbered(v Version) bool {
	return len(v.Members)+d.undecided < len(d.Sides[0].Members)
}

// firstDifference looks at the collectives up to seq. They can finish although they
// differ, and after a call too many or too few, all that follow do.
func (g *Group) firstDifference(seq uint64) *Difference {
	if g.unwatched {
		return nil
	}
	g.tally()
	listed, bySums := g.collectives.earliest, g.collectives.bySums
	if listed == nil || listed.Seq() > seq {
		listed = g.compareVotes(g.collectives.tallies[seq])
	}
	// Replayed and older calls are not listed, so the digests may know of an earlier one.
	if bySums != nil && bySums.From <= seq && (listed == nil || listed.Seq() > bySums.Seq()) {
		return bySums
	}
	return listed
}

// tally gathers each collective's versions, from pending and from recent work.
func (g *Group) tally() {
	index := &g.collectives
	if index.tallies != nil {
		return
	}
	index.tallies, index.bySums = map[uint64][]vote{}, g.compareDigests(g.stuckAt())
	add := func(s *Member, op snapshot.Op) {
		votes := index.tallies[op.Seq]
		if op.Seq != 0 && !op.Kind.IsTransfer() && (len(votes) == 0 || votes[len(votes)-1].Member != s) {
			index.tallies[op.Seq] = append(votes, vote{s, op})
		}
	}
	for _, s := range g.Present {
		for _, work := range s.Pending {
			if work.State == snapshot.Queued && work.Graph == "" && s.Recorded > 0 && (s.Digest == nil || s.Digest.Count != s.Issued) {
				continue // its number leaves out the replays that are queued ahead of it
			}
			for _, op := range work.Ops {
				add(s, op)
			}
		}
		for op := range s.recalled {
			add(s, *op)
		}
	}
	for _, seq := range slices.Sorted(maps.Keys(index.tallies)) {
		if votes := index.tallies[seq]; len(votes) == len(g.Present) {
			if index.earliest = g.compareVotes(votes); index.earliest != nil {
				return
			}
		}
	}
}

// recalled yields the member's finished operations whose numbers are known.
func (s *Member) recalled(yield func(*snapshot.Op) bool) {
	p := s.Owner.Process
	// Recent does not say which of a process's ranks an entry belongs to.
	for i := 0; i < len(p.Recent) && len(p.Ranks) == 1; i++ {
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

func (g *Group) compareVotes(votes []vote) *Difference {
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
	found := &Difference{About: difference(versions[0], versions[1]), undecided: g.Size - len(votes)}
	for _, version := range versions {
		found.Sides = append(found.Sides, Version{Op: version})
	}
	var others []*Member
	for i, at := range sideOf {
		if at == maxSides {
			others = append(others, votes[i].Member)
		} else {
			found.Sides[at].Members = append(found.Sides[at].Members, votes[i].Member)
		}
	}
	found.sorted()
	if len(others) > 0 {
		found.Sides = append(found.Sides, Version{Op: versions[0], Members: others, Rest: true})
	}
	return found
}

// findTransferMismatch compares op with its other half, and the transfers before it with theirs:
// a send can finish although its receive expects more, and leave a later one short.
func (s *Member) findTransferMismatch(peer *Member, op snapshot.Op) *Difference {
	if s.In.unwatched {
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
			return &Difference{About: about, Sides: []Version{send.version(), recv.version()}}
		}
	}
	return nil
}

func (v vote) version() Version { return Version{Op: v.op, Members: []*Member{v.Member}} }

// transferDifference takes a count of 0 beside a type at its word: splits are often empty.
func transferDifference(send, recv snapshot.Op) string {
	if send.Type != "" && recv.Type != "" && (send.Count == 0) != (recv.Count == 0) {
		return "count"
	}
	return difference(snapshot.Op{Count: send.Count, Type: send.Type}, snapshot.Op{Count: recv.Count, Type: recv.Type})
}

// explainsAbsences reports whether the odd ranks are alone in m, after an earlier difference.
// They have then made a call too many, and wait for one that their peers will never make. Of
// a transfer, the absent end may be stuck in the earlier one.
func (d *Difference) explainsAbsences(m *Operation) bool {
	if earlier := d.Seq() != m.Op.Seq || d.From != 0; !earlier || m.Op.Kind.IsTransfer() {
		return earlier
	}
	common := map[*Member]bool{}
	for _, s := range d.Sides[0].Members {
		common[s] = len(d.Sides[0].Members) > len(d.Sides[1].Members)
	}
	return !slices.ContainsFunc(m.Inside, func(s *Member) bool { return common[s] })
}
