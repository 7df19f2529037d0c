package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxOperations bounds the collectives examined in one group, each at a cost of its size.
// A rank that is further ahead waits at least for whoever the last of them waits for.
const maxOperations = 16

// wait is a rank's part in an operation.
type wait struct {
	member    *member
	work      *snapshot.Work
	operation *operation
	// settled says that it has lasted long enough to be more than a glimpse of healthy work.
	settled bool
}

// operation is a collective or a transfer that some rank has begun and not finished.
// A collective has one for all its members, which keeps the wait graph linear in the size of the job.
type operation struct {
	vertex
	// member, work and op are those of one rank in it.
	member *member
	work   *snapshot.Work
	op     snapshot.Op

	absences  []*absence
	inside    []*member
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
	// meeting says that it is a snapshot.Meeting.
	meeting bool
	// over says that it is in fact done, and its ranks are in the kernels after it.
	over bool
	// proven says that it has been found to lack a rank for good.
	proven bool

	// These are worked out on first use.
	gone      *process
	goneKnown bool
	loss      *loss
}

// absence is a member that an operation waits for.
type absence struct {
	member    *member
	progress  progress
	operation *operation
}

type collectiveIndex struct {
	// slowest is the last collective that every member may have begun.
	slowest    uint64
	seqs       []uint64
	operations map[uint64]*operation
	tallies    map[uint64][]vote
	// earliest is the first that differs of those which every member has finished or lists.
	earliest *mismatch
}

// open reports whether something other than the transport keeps the operation from finishing.
func (m *operation) open() bool { return len(m.absences) > 0 || m.unseen > 0 || m.mismatch != nil }

func (m *operation) add(s *member, st progress) {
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
		m.unseenRanks = append(m.unseenRanks, s.worker.rank)
	}
}

// noteAbsences tells each missing rank that it is waited for.
func (m *operation) noteAbsences() {
	for _, a := range m.absences {
		if n := a.member.worker; n.wanted == nil || m.moreTellingThan(n.wanted.operation) {
			n.wanted = a
		}
	}
}

// moreTellingThan prefers the operation that more ranks wait in first, for each that it lacks.
func (m *operation) moreTellingThan(other *operation) bool {
	if m.work.Request != other.work.Request {
		return other.work.Request
	}
	mine, theirs := m.firstWaits*len(other.absences), other.firstWaits*len(m.absences)
	return mine > theirs || mine == theirs && m.firstWaits > other.firstWaits
}

// isOneAgainstOne reports whether one rank has issued the operation, and the only other has not.
// The first may have made a call too many, just as the second may have made one too few.
func (m *operation) isOneAgainstOne() bool {
	return len(m.inside) == 1 && len(m.absences) == 1 && m.absences[0].progress == notIssued && m.finished == 0
}

func (j *job) findWaits() {
	for _, n := range j.workers {
		if n.process.State == snapshot.Off {
			continue
		}
		for _, s := range n.members {
			if !s.replaced() {
				j.findMeetingWaits(s)
				j.findMemberWaits(s)
			}
		}
		j.findStuckGPU(n)
	}
}

func (j *job) findMemberWaits(s *member) {
	n := s.worker
	for i := range s.Pending {
		work := &s.Pending[i]
		if s.progressOf(work) == queued {
			if i == 0 && (n.queued == nil || work.AgeMs > n.queued.Pending[0].AgeMs) {
				n.queued = s
			}
			continue
		}
		settled := j.settled(s, work)
		for _, m := range s.operationsOf(work) {
			s.addWait(work, m, settled)
		}
	}
}

func (s *member) addWait(work *snapshot.Work, m *operation, settled bool) {
	n := s.worker
	m.settled = m.settled || settled
	if len(n.waits) == 0 {
		m.firstWaits++
	}
	n.waits = append(n.waits, wait{s, work, m, settled})
}

func (w wait) isOnHost() bool { return w.work.State == snapshot.Blocked }

func (j *job) settled(s *member, work *snapshot.Work) bool {
	p := s.worker.process
	worst := p.Stall != nil && p.Stall.Group == s.ID && s.age(work) == s.Pending[0].AgeMs
	return worst || s.age(work) >= j.patienceMs
}

// age is the work's time without progress. Of works launched together, only the first says.
func (s *member) age(work *snapshot.Work) int64 {
	if work.AgeMs == 0 && work.State == snapshot.Started && len(s.Pending) > 0 {
		return s.Pending[0].AgeMs
	}
	return work.AgeMs
}

func (s *member) operationsOf(work *snapshot.Work) []*operation {
	var operations []*operation
	if _, last := collectiveSpan(work); last != 0 {
		operations = append(operations, s.collectiveOperation(work))
	}
	// Of a batch's transfers that have met their other half, one stands for all.
	var example *snapshot.Op
	ops := s.transfersOf(work)
	for i, op := range ops {
		if op.Peer == s.Rank && len(ops) > 2 && s.findTransferMismatch(s, op) == nil {
			continue
		}
		if met, done := s.isMet(op); !met {
			operations = append(operations, s.transferOperation(work, op))
		} else if example == nil || !done {
			example = &ops[i]
		}
	}
	if example != nil {
		operations = append(operations, s.transferOperation(work, *example))
	}
	if work.OpsOmitted > 0 {
		for _, op := range s.unlistedTransfers() {
			m := s.transferOperation(work, op)
			m.vague = true
			operations = append(operations, m)
		}
	}
	return operations
}

// unlistedTransfers recovers from the counts what was cut from a long batch.
func (s *member) unlistedTransfers() []snapshot.Op {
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

func (s *member) newOperation(work *snapshot.Work, op snapshot.Op) *operation {
	m := &operation{member: s, work: work, op: op}
	m.operation = m
	return m
}

func (s *member) transferOperation(work *snapshot.Work, op snapshot.Op) *operation {
	m := s.newOperation(work, op)
	m.add(s, s.progressOf(work))
	peer := s.group.byRank[op.Peer]
	if peer == nil {
		m.unseen = 1
		m.unseenRanks = []int{s.group.Members.At(op.Peer)}
		return m
	}
	st := peer.transferProgress(s, op)
	m.add(peer, st)
	if st != queued {
		m.mismatch = s.findTransferMismatch(peer, op)
	}
	return m
}

func (s *member) collectiveOperation(work *snapshot.Work) *operation {
	g := s.group
	index := g.indexCollectives()
	seq := min(index.awaited(work), index.seqs[len(index.seqs)-1])
	if m := index.operations[seq]; m != nil {
		return m
	}
	m := s.newOperation(work, snapshot.Op{Kind: snapshot.Custom, Seq: seq})
	for _, op := range work.Ops {
		if op.Seq == seq && !op.Kind.IsTransfer() {
			m.op = op
		}
	}
	m.unseen, m.unseenRanks = g.unseen, slices.Clip(g.unseenRanks)
	for _, member := range g.members {
		m.add(member, member.collectiveProgress(seq))
	}
	m.mismatch = g.findMismatch(m)
	index.operations[seq] = m
	return m
}

// awaited picks from a batch or a replay the first collective that a member has not begun.
func (index *collectiveIndex) awaited(work *snapshot.Work) uint64 {
	first, last := collectiveSpan(work)
	return min(max(index.slowest+1, first), last)
}

func (g *group) indexCollectives() *collectiveIndex {
	index := &g.collectives
	if index.operations != nil {
		return index
	}
	index.operations = map[uint64]*operation{}
	index.slowest = g.members[0].reached()
	for _, s := range g.members {
		index.slowest = min(index.slowest, s.reached())
	}
	for _, s := range g.members {
		for i := range s.Pending {
			if seq := index.awaited(&s.Pending[i]); seq != 0 && s.progressOf(&s.Pending[i]) != queued {
				index.seqs = append(index.seqs, seq)
			}
		}
	}
	slices.Sort(index.seqs)
	index.seqs = slices.Compact(index.seqs)
	index.seqs = index.seqs[:min(len(index.seqs), maxOperations)]
	return index
}

// operations yields every operation once.
func (j *job) operations(yield func(*operation) bool) {
	for _, n := range j.workers {
		for _, w := range n.waits {
			if w.operation.work == w.work && !yield(w.operation) {
				return
			}
		}
	}
}

func (n *worker) hasOpenWait() bool {
	return slices.ContainsFunc(n.waits, func(w wait) bool { return w.settled && w.operation.open() })
}
