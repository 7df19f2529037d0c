package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxMeetings bounds the collectives examined in one group, each at a cost of its size.
// A rank that is further ahead waits at least for whoever the last of them waits for.
const maxMeetings = 16

// wait is a rank's part in a meeting.
type wait struct {
	seat    *seat
	work    *snapshot.Work
	meeting *meeting
	// settled says that it has lasted long enough to be more than a glimpse of healthy work.
	settled bool
}

// meeting is an operation that some rank has begun and not finished. A collective has one
// for all its members, which keeps the wait graph linear in the size of the job.
type meeting struct {
	vertex
	// seat, work and op are those of one rank in it.
	seat *seat
	work *snapshot.Work
	op   snapshot.Op

	absences  []*absence
	inside    []*seat
	launchers int
	finished  int
	// firstWaits counts the ranks that list no other wait before this one.
	firstWaits int
	// unseen counts the members of which nothing is known.
	unseen      int
	unseenRanks []int
	// vague says that the marks do not show whether its ranks are really in it.
	vague bool
	// settled says that some rank's wait in it is.
	settled  bool
	mismatch *mismatch
	// over says that it is in fact done, and its ranks are in the kernels after it.
	over bool
	// proven says that it has been found to lack a rank for good.
	proven bool

	// These are worked out on first use.
	gone      *process
	goneKnown bool
	loss      *loss
}

// absence is a member that a meeting waits for.
type absence struct {
	seat     *seat
	standing standing
	meeting  *meeting
}

type collectiveIndex struct {
	// slowest is the last collective that every member may have begun.
	slowest  uint64
	seqs     []uint64
	meetings map[uint64]*meeting
	tallies  map[uint64][]vote
	// earliest is the first that differs of those which every member has finished or lists.
	earliest *mismatch
}

// open reports whether something other than the transport keeps the meeting from finishing.
func (m *meeting) open() bool { return len(m.absences) > 0 || m.unseen > 0 || m.mismatch != nil }

func (m *meeting) add(s *seat, st standing) {
	switch st {
	case notIssued, queued:
		m.absences = append(m.absences, &absence{s, st, m})
	case launching:
		m.launchers++
		m.inside = append(m.inside, s)
	case perhapsRunning:
		m.vague = true
		m.inside = append(m.inside, s)
	case running:
		m.inside = append(m.inside, s)
	case finished:
		m.finished++
	case untracked:
		m.unseen++
		m.unseenRanks = append(m.unseenRanks, s.node.rank)
	}
}

// noteAbsences tells each missing rank that it is waited for.
func (m *meeting) noteAbsences() {
	for _, a := range m.absences {
		if n := a.seat.node; n.wanted == nil || m.moreTellingThan(n.wanted.meeting) {
			n.wanted = a
		}
	}
}

// moreTellingThan prefers the meeting that more ranks wait in first, for each that it lacks.
func (m *meeting) moreTellingThan(other *meeting) bool {
	if m.work.Request != other.work.Request {
		return other.work.Request
	}
	mine, theirs := m.firstWaits*len(other.absences), other.firstWaits*len(m.absences)
	return mine > theirs || mine == theirs && m.firstWaits > other.firstWaits
}

// isOneAgainstOne reports whether one rank has issued the operation, and the only other has not.
// The first may have made a call too many, just as the second may have made one too few.
func (m *meeting) isOneAgainstOne() bool {
	return len(m.inside) == 1 && len(m.absences) == 1 && m.absences[0].standing == notIssued && m.finished == 0
}

func (j *job) findWaits() {
	for _, n := range j.nodes {
		if n.process.State == snapshot.Off {
			continue
		}
		for _, s := range n.seats {
			if !s.replaced() {
				j.findSeatWaits(s)
			}
		}
	}
}

func (j *job) findSeatWaits(s *seat) {
	n := s.node
	for i := range s.Pending {
		work := &s.Pending[i]
		if s.standingOf(work) == queued {
			if i == 0 && (n.queued == nil || work.AgeMs > n.queued.Pending[0].AgeMs) {
				n.queued = s
			}
			continue
		}
		settled := j.settled(s, work)
		for _, m := range s.meetingsOf(work) {
			m.settled = m.settled || settled
			if len(n.waits) == 0 {
				m.firstWaits++
			}
			n.waits = append(n.waits, wait{s, work, m, settled})
		}
	}
}

func (j *job) settled(s *seat, work *snapshot.Work) bool {
	p := s.node.process
	worst := p.Stall != nil && p.Stall.Group == s.ID && s.age(work) == s.Pending[0].AgeMs
	return worst || s.age(work) >= j.patienceMs
}

// age is the work's time without progress. Of works launched together, only the first says.
func (s *seat) age(work *snapshot.Work) int64 {
	if work.AgeMs == 0 && work.State == snapshot.Started && len(s.Pending) > 0 {
		return s.Pending[0].AgeMs
	}
	return work.AgeMs
}

func (s *seat) meetingsOf(work *snapshot.Work) []*meeting {
	var meetings []*meeting
	if _, last := collectiveSpan(work); last != 0 {
		meetings = append(meetings, s.collectiveMeeting(work))
	}
	// Of a batch's transfers that have met their other half, one stands for all.
	var example *snapshot.Op
	ops := s.transfersOf(work)
	for i, op := range ops {
		if op.Peer == s.Rank && len(ops) > 2 && s.findTransferMismatch(s, op) == nil {
			continue
		}
		if met, done := s.isMet(op); !met {
			meetings = append(meetings, s.transferMeeting(work, op))
		} else if example == nil || !done {
			example = &ops[i]
		}
	}
	if example != nil {
		meetings = append(meetings, s.transferMeeting(work, *example))
	}
	if work.OpsOmitted > 0 {
		for _, op := range s.unlistedTransfers() {
			m := s.transferMeeting(work, op)
			m.vague = true
			meetings = append(meetings, m)
		}
	}
	return meetings
}

// unlistedTransfers recovers from the counts what was cut from a long batch.
func (s *seat) unlistedTransfers() []snapshot.Op {
	var ops []snapshot.Op
	add := func(kind snapshot.OpKind, peer int, done, issued uint64) {
		if _, listed := s.indexTransfers().pending(kind, peer, 0); done < issued && !listed {
			ops = append(ops, snapshot.Op{Kind: kind, Peer: peer, Seq: done + 1})
		}
	}
	for _, link := range s.Links {
		add(snapshot.Send, link.Peer, link.SendsFinished, link.SendsIssued)
		add(snapshot.Recv, link.Peer, link.RecvsFinished, link.RecvsIssued)
	}
	return ops
}

func (s *seat) newMeeting(work *snapshot.Work, op snapshot.Op) *meeting {
	m := &meeting{seat: s, work: work, op: op}
	m.meeting = m
	return m
}

func (s *seat) transferMeeting(work *snapshot.Work, op snapshot.Op) *meeting {
	m := s.newMeeting(work, op)
	m.add(s, s.standingOf(work))
	peer := s.group.byRank[op.Peer]
	if peer == nil {
		m.unseen = 1
		m.unseenRanks = []int{s.group.Members.At(op.Peer)}
		return m
	}
	st := peer.transferStanding(s, op)
	m.add(peer, st)
	if st != queued {
		m.mismatch = s.findTransferMismatch(peer, op)
	}
	return m
}

func (s *seat) collectiveMeeting(work *snapshot.Work) *meeting {
	g := s.group
	index := g.indexCollectives()
	seq := min(index.awaited(work), index.seqs[len(index.seqs)-1])
	if m := index.meetings[seq]; m != nil {
		return m
	}
	m := s.newMeeting(work, snapshot.Op{Kind: snapshot.Custom, Seq: seq})
	for _, op := range work.Ops {
		if op.Seq == seq && !op.Kind.IsTransfer() {
			m.op = op
		}
	}
	m.unseen, m.unseenRanks = g.unseen, slices.Clip(g.unseenRanks)
	for _, member := range g.seats {
		m.add(member, member.collectiveStanding(seq))
	}
	m.mismatch = g.findMismatch(m)
	index.meetings[seq] = m
	return m
}

// awaited picks from a batch or a replay the first collective that a member has not begun.
func (index *collectiveIndex) awaited(work *snapshot.Work) uint64 {
	first, last := collectiveSpan(work)
	return min(max(index.slowest+1, first), last)
}

func (g *group) indexCollectives() *collectiveIndex {
	index := &g.collectives
	if index.meetings != nil {
		return index
	}
	index.meetings = map[uint64]*meeting{}
	index.slowest = g.seats[0].reached()
	for _, s := range g.seats {
		index.slowest = min(index.slowest, s.reached())
	}
	for _, s := range g.seats {
		for i := range s.Pending {
			if seq := index.awaited(&s.Pending[i]); seq != 0 && s.standingOf(&s.Pending[i]) != queued {
				index.seqs = append(index.seqs, seq)
			}
		}
	}
	slices.Sort(index.seqs)
	index.seqs = slices.Compact(index.seqs)
	index.seqs = index.seqs[:min(len(index.seqs), maxMeetings)]
	return index
}

// meetings yields every meeting once.
func (j *job) meetings(yield func(*meeting) bool) {
	for _, n := range j.nodes {
		for _, w := range n.waits {
			if w.meeting.work == w.work && !yield(w.meeting) {
				return
			}
		}
	}
}

func (n *node) hasOpenWait() bool {
	return slices.ContainsFunc(n.waits, func(w wait) bool { return w.settled && w.meeting.open() })
}
