package torchlog

import (
	"maps"
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// This file works out what each member of a group waits in.

// mostAhead is how many collectives a rank may finish without a peer, as a broadcast's root does. NCCL buffers that many.
const mostAhead = 8

// part is a position, as a snapshot has it.
type part struct {
	snapshot.Group
	// hidden says that it waits in work that cannot be placed, and unsure that it may.
	hidden, unsure bool
}

// awaited is the unfinished work that the position's own lines name, or zero. The kind may be unnamed.
func (p *position) awaited() snapshot.Op {
	var seq uint64
	switch r, s := p.reported, p.status; {
	case p.timeout != nil:
		return p.timeout.op()
	case r != nil && !r.finished && r.operation != "":
		return (&timeout{operation: r.operation, seq: r.seq}).op()
	case r != nil && !r.finished:
		seq = r.seq
	case s != nil && s.failed != 0:
		seq = s.failed
	case s != nil && s.enqueued > s.completed:
		seq = s.completed + 1
	default:
		return snapshot.Op{}
	}
	return snapshot.Op{Kind: unnamed, Seq: seq, Peer: snapshot.Unknown}
}

// isTold is false for a member with no line about the group.
func (p *position) isTold() bool { return p.timeout != nil || p.status != nil || p.reported != nil }

func (p *position) waits() bool { return p.awaited().Kind != "" || p.inFold }

func (r *rank) waits() bool { return r.alarmed || slices.ContainsFunc(r.positions, (*position).waits) }

func (g *group) isStalled() bool { return slices.ContainsFunc(inOrder(g.members), (*position).waits) }

// collectives are those that a group's members wait in.
type collectives struct {
	// bySeq has nil for one on which members differ.
	bySeq map[uint64]*snapshot.Op
	first uint64
	// transfers says that some member waits in those, which have numbers of their own, and share the counters.
	transfers bool
	// split, unless 0, is the number up to which members are behind others that cannot have got so far with them.
	split uint64
}

func (g *group) collectives() *collectives {
	c := &collectives{bySeq: map[uint64]*snapshot.Op{}}
	vague, waiters := map[uint64]bool{}, 0
	for _, p := range inOrder(g.members) {
		switch op := p.awaited(); {
		case op.Kind == "":
		case op.Kind.IsTransfer():
			c.transfers = true
		case op.Kind == snapshot.Custom || op.Kind == unnamed:
			vague[op.Seq], waiters = true, waiters+1
			c.transfers = c.transfers || op.Kind == snapshot.Custom
		default:
			c.add(op)
		}
		if p.timeout != nil && (p.timeout.seq == 0 || p.repeated) {
			g.doubt = "the log does not say which of its timeouts belong together"
		}
	}
	// Batches and bare counters are taken for a collective only where all have one number, as transfers seldom do.
	if len(c.bySeq) == 0 && len(vague) == 1 && (waiters > 1 || !c.transfers) {
		for seq := range vague {
			c.add(snapshot.Op{Kind: unnamed, Seq: seq, Peer: snapshot.Unknown})
		}
	}
	if g.doubt == "" && !c.transfers {
		c.findSplit(g)
	}
	return c
}

func (c *collectives) add(op snapshot.Op) {
	switch known, seen := c.bySeq[op.Seq]; {
	case !seen:
		c.bySeq[op.Seq] = &op
	case known == nil:
	case known.Kind != op.Kind || known.Count != op.Count && known.Count != 0 && op.Count != 0:
		c.bySeq[op.Seq] = nil
	default:
		known.Count = max(known.Count, op.Count)
	}
	if c.first == 0 || op.Seq < c.first {
		c.first = op.Seq
	}
}

// findSplit finds members that have finished collectives which others never began. Then their calls were paired wrongly.
func (c *collectives) findSplit(g *group) {
	seqs := slices.Sorted(maps.Keys(c.bySeq))
	for i := 1; i < len(seqs) && c.split == 0; i++ {
		behind, gap := seqs[i-1], seqs[i]-seqs[i-1]
		mayHaveLetThemBy := func(p *position) bool {
			op := p.awaited()
			return op.Seq == behind && (!diagnose.NeedsEveryone(op.Kind) || p.status == nil || p.status.enqueued+1 >= seqs[i])
		}
		if gap > mostAhead || gap > 1 && !slices.ContainsFunc(inOrder(g.members), mayHaveLetThemBy) {
			c.split = behind
		}
	}
}

func (g *group) part(p *position, c *collectives) (m part) {
	if s := p.status; s != nil {
		m.Finished, m.Issued = min(s.completed, s.enqueued), s.enqueued
	} else if p.reported != nil {
		m.Finished, m.Issued = p.reported.seq, p.reported.seq
	}
	op := p.awaited()
	if p.inFold {
		op = snapshot.Op{Kind: unnamed, Seq: c.first}
	}
	agreed, isKnown := c.bySeq[op.Seq]
	isVague := op.Kind == unnamed || op.Kind == snapshot.Custom
	switch {
	case op.Kind == "":
		g.placeIdle(p, c, &m)
	case c.split != 0:
		c.placeBySide(op, &m)
	case op.Kind.IsTransfer() || !isKnown || op.Kind == snapshot.Custom && (agreed == nil || agreed.Kind != unnamed):
		m.Finished, m.Issued, m.hidden = 0, 0, true
		if !c.transfers && op.Seq > c.first {
			m.Finished, m.Issued = op.Seq-1, op.Seq
		}
	case isVague && agreed == nil:
		m.Finished, m.Issued, m.unsure = op.Seq-1, max(m.Issued, op.Seq), true
	default:
		if isVague {
			op = *agreed
		}
		m.Finished, m.Issued = op.Seq-1, max(m.Issued, op.Seq)
		m.Pending = []snapshot.Work{{State: snapshot.Started, Ops: []snapshot.Op{op}}}
		// A desync report sees the GPU, and the watchdog only the queue.
		if r := p.reported; r != nil && r.finished && r.seq+1 == op.Seq && p.timeout != nil {
			m.Pending[0].State = snapshot.Queued
		}
		if m.Unwatched = g.doubt; c.transfers {
			m.Unwatched = "the log's numbers cannot be compared, as when transfers share the counters"
		}
	}
	return m
}

// placeIdle is for a member with no unfinished work in the group, as far as the log says.
func (g *group) placeIdle(p *position, c *collectives, m *part) {
	told := p.isTold()
	// The counter may be that of its transfers, if it does not fit its peers'.
	m.unsure = c.first != 0 && (!told || p.guessed || g.doubt != "" || c.transfers || m.Issued+1 < c.first)
	if c.split != 0 || c.first != 0 && c.bySeq[c.first] == nil && !told {
		m.Finished, m.Issued = max(c.first, c.split)-1, max(c.first, c.split)
	}
}

// placeBySide puts all in the last collective that they share, with a digest for each side.
func (c *collectives) placeBySide(op snapshot.Op, m *part) {
	m.Finished, m.Issued = c.split-1, c.split
	m.Pending = []snapshot.Work{{State: snapshot.Started, Ops: []snapshot.Op{{Kind: unnamed, Seq: c.split, Peer: snapshot.Unknown}}}}
	m.Digest = &snapshot.Digest{Count: c.split}
	if op.Seq > c.split {
		m.Digest.Issued = 1
	}
}
