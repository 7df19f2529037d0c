package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxOperations bounds the collectives examined in one group, each at a cost of its size.
// A rank that is further ahead waits at least for whoever the last of them waits for.
const maxOperations = 16

// Wait is a rank's part in an operation.
type Wait struct {
	Member    *Member
	Work      *snapshot.Work
	Operation *Operation
	// settled says that it has lasted long enough to be more than a glimpse of healthy work.
	settled bool
}

// Operation is a collective, a transfer or a meeting that some rank has begun and not finished.
// A collective has one for all its members, which keeps the wait graph linear in the size of the job.
type Operation struct {
	// Member, Work and Op are those of one rank in it.
	Member *Member
	Work   *snapshot.Work
	Op     snapshot.Op

	Absences []*Absence
	// Inside are the members that have begun it, and Launchers those of them whose hosts are still in the call.
	Inside              []*Member
	Launchers, Finished int
	// Unseen counts the members of which nothing is known.
	Unseen      int
	UnseenRanks []int
	// Meeting says that it is a snapshot.Meeting.
	Meeting bool

	// firstWaits counts the ranks that list no other wait before this one.
	firstWaits int
	// vague says that the marks do not show whether its ranks are really in it.
	vague bool
	// over says that it is in fact done, and its ranks are in the kernels after it.
	over bool
	// difference is the first in its group, and differs says that the members disagree on this very operation.
	difference *Difference
	differs    bool

	// These are worked out on first use.
	gone      *Process
	goneKnown bool
	loss      *loss

	vertex
}

// Absence is a member that an operation waits for.
type Absence struct {
	Member    *Member
	Operation *Operation
	progress  progress
}

// Issued reports whether the member has issued the operation, and only its GPU has yet to reach it.
func (a *Absence) Issued() bool { return a.progress != notIssued }

type collectiveIndex struct {
	// slowest is the last collective that every member may have begun.
	slowest    uint64
	seqs       []uint64
	operations map[uint64]*Operation
	tallies    map[uint64][]vote
	// earliest is the first that differs of those which every member has finished or lists.
	earliest *Difference
	// bySums is the first that differs by the members' digests.
	bySums *Difference
}

// open reports whether something other than the transport keeps the operation from finishing.
func (m *Operation) open() bool { return len(m.Absences) > 0 || m.Unseen > 0 || m.difference != nil }

func (m *Operation) add(s *Member, st progress) {
	switch st {
	case notIssued, queued:
		m.Absences = append(m.Absences, &Absence{s, m, st})
	case launching:
		m.Launchers++
		m.Inside = append(m.Inside, s)
	case perhapsRunning:
		m.vague = true
		m.Inside = append(m.Inside, s)
	case running:
		m.Inside = append(m.Inside, s)
	case finished:
		m.Finished++
	case untracked:
		m.Unseen++
		m.UnseenRanks = append(m.UnseenRanks, s.Owner.Number)
	}
}

// note tells the missing rank that it is waited for.
func (a *Absence) note() {
	if r := a.Member.Owner; r.Wanted == nil || a.Operation.moreTellingThan(r.Wanted.Operation) {
		r.Wanted = a
	}
}

// moreTellingThan prefers the operation that more ranks wait in first, for each that it lacks.
func (m *Operation) moreTellingThan(other *Operation) bool {
	if m.Work.Request != other.Work.Request {
		return other.Work.Request
	}
	mine, theirs := m.firstWaits*len(other.Absences), other.firstWaits*len(m.Absences)
	return mine > theirs || mine == theirs && m.firstWaits > other.firstWaits
}

func (j *job) findWaits() {
	for _, r := range j.Ranks {
		if r.Process.State == snapshot.Off {
			continue
		}
		for _, s := range r.Members {
			if !s.replaced() {
				j.findMeetingWaits(s)
				j.findMemberWaits(s)
			}
		}
	}
	for m := range j.operations {
		m.over = m.isOver()
	}
}

func (j *job) findMemberWaits(s *Member) {
	for i := range s.Pending {
		work := &s.Pending[i]
		if work.Background {
			s.Owner.Background = s
		}
		if s.progressOf(work) == queued || work.Background {
			continue
		}
		settled := j.settled(s, work)
		for _, m := range s.operationsOf(work) {
			s.addWait(work, m, settled)
		}
	}
}

func (s *Member) addWait(work *snapshot.Work, m *Operation, settled bool) {
	r := s.Owner
	if len(r.Waits) == 0 {
		m.firstWaits++
	}
	r.Waits = append(r.Waits, Wait{s, work, m, settled})
}

func (w Wait) isOnHost() bool { return w.Work.State == snapshot.Blocked }

func (j *job) settled(s *Member, work *snapshot.Work) bool {
	p := s.Owner.Process
	worst := p.Stall != nil && p.Stall.Group == s.ID && s.Age(work) == s.Pending[0].AgeMs
	return worst || s.Age(work) >= j.patienceMs
}

// Age is the work's time without progress. Of works launched together, only the first says.
func (s *Member) Age(work *snapshot.Work) int64 {
	if work.AgeMs == 0 && work.State == snapshot.Started && len(s.Pending) > 0 {
		return s.Pending[0].AgeMs
	}
	return work.AgeMs
}

func (s *Member) operationsOf(work *snapshot.Work) []*Operation {
	var operations []*Operation
	if _, last := collectiveSpan(work); last != 0 {
		operations = append(operations, s.collectiveOperation(work))
	}
	// Of a batch's transfers that have met their other half, one stands for all.
	var example *snapshot.Op
	var isDone bool
	ops := s.transfersOf(work)
	for i, op := range ops {
		if op.Peer == s.Rank && len(ops) > 2 && s.findTransferMismatch(s, op) == nil {
			continue
		}
		if met, done := s.isMet(op); !met {
			operations = append(operations, s.transferOperation(work, op))
		} else if example == nil || !done {
			example, isDone = &ops[i], done
		}
	}
	// A replay is rather in one of its other operations than in a transfer whose other half has finished.
	if example != nil && (!isDone || work.Graph == "" || len(operations) == 0) {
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
func (s *Member) unlistedTransfers() []snapshot.Op {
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

func (s *Member) newOperation(work *snapshot.Work, op snapshot.Op) *Operation {
	m := &Operation{Member: s, Work: work, Op: op}
	m.operation = m
	return m
}

func (s *Member) transferOperation(work *snapshot.Work, op snapshot.Op) *Operation {
	m := s.newOperation(work, op)
	m.add(s, s.progressOf(work))
	peer := s.In.byRank[op.Peer]
	if peer == nil {
		m.Unseen = 1
		m.UnseenRanks = []int{s.In.Members.At(op.Peer)}
		return m
	}
	st := peer.transferProgress(s, op)
	m.add(peer, st)
	if st != queued {
		m.difference = s.findTransferMismatch(peer, op)
		if m.differs = m.difference != nil; m.differs {
			peer.Owner.differsIn = m
		}
	}
	return m
}

func (s *Member) collectiveOperation(work *snapshot.Work) *Operation {
	g := s.In
	index := g.indexCollectives()
	seq := min(index.awaited(work), index.seqs[len(index.seqs)-1])
	if m := index.operations[seq]; m != nil {
		return m
	}
	m := s.newOperation(work, snapshot.Op{Kind: snapshot.Custom, Seq: seq})
	for _, op := range work.Ops {
		if op.Seq == seq && !op.Kind.IsTransfer() {
			m.Op = op
		}
	}
	m.Unseen, m.UnseenRanks = g.Unseen, slices.Clip(g.UnseenRanks)
	for _, member := range g.Present {
		m.add(member, member.collectiveProgress(seq))
	}
	m.difference = g.firstDifference(seq)
	m.differs = m.difference != nil && g.compareVotes(index.tallies[seq]) != nil
	index.operations[seq] = m
	return m
}

// awaited picks from a batch or a replay the first collective that a member has not begun.
func (index *collectiveIndex) awaited(work *snapshot.Work) uint64 {
	first, last := collectiveSpan(work)
	return min(max(index.slowest+1, first), last)
}

func (g *Group) indexCollectives() *collectiveIndex {
	index := &g.collectives
	if index.operations != nil {
		return index
	}
	index.operations = map[uint64]*Operation{}
	index.slowest = g.Present[0].reached()
	for _, s := range g.Present {
		index.slowest = min(index.slowest, s.reached())
	}
	for _, s := range g.Present {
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
func (j *job) operations(yield func(*Operation) bool) {
	for _, r := range j.Ranks {
		for _, w := range r.Waits {
			if w.Operation.Work == w.Work && !yield(w.Operation) {
				return
			}
		}
	}
}

func (r *Rank) hasOpenWait() bool {
	return slices.ContainsFunc(r.Waits, func(w Wait) bool { return w.holds() && w.Operation.open() })
}

// holds reports whether the wait is sure to be what keeps its rank.
func (w Wait) holds() bool {
	return w.settled && !w.Operation.over && !w.heldInLaunch()
}

// isOver recognises a marked collective of a replay that some member has visibly got past.
func (m *Operation) isOver() bool {
	if m.open() || m.Work.State != snapshot.Reached || m.Work.Graph == "" {
		return false
	}
	return m.Finished > 0 || slices.ContainsFunc(m.Inside, func(s *Member) bool { return s.Owner.hasOpenWait() || s.Owner.gaveUpInAKernel() })
}

// gaveUpInAKernel reports whether the rank's GPU faulted after a wait, which NCCL's kernels do not.
func (r *Rank) gaveUpInAKernel() bool {
	return r.DeviceFault() != nil && r.WaitedBeforeFaultMs() >= waitedMs
}

// heldInLaunch reports whether w's rank alone has not got the operation onto its GPU.
func (w Wait) heldInLaunch() bool {
	m := w.Operation
	return w.settled && w.Work.State == snapshot.Launching && !m.open() && m.Launchers == 1 && len(m.Inside) > 1
}
