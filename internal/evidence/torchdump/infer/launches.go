package infer

import (
	"slices"

	"github.com/collwatch/collwatch/internal/evidence/torchdump"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// gather turns entries into launches. The entries of a batch share their numbers, and only the
// closing one has events, so the others say "scheduled" for ever.
func (d *Digest) gather(entries []torchdump.Entry) []*launch {
	launches := make([]*launch, 0, len(entries))
	var l *launch
	for i := range entries {
		e := &entries[i]
		call := e.Call()
		m := d.memberOf(e, call.Backend)
		if l != nil && l.member == m && sameNumbers(&entries[i-1], e) && l.takes(call) {
			l.add(call)
		} else {
			l = &launch{member: m, ops: []snapshot.Op{call.Op}, seq: uint64(max(e.TransferSeq, 0)), firstRecord: int64(e.RecordID)}
			if !l.isTransfer() {
				l.seq = uint64(max(e.CollectiveSeq, e.OldSeq, 0))
				l.ops[0].Seq = l.seq
			}
			launches = append(launches, l)
		}
		l.takeState(e)
	}
	d.settleFromLaterWork(launches)
	return launches
}

func (d *Digest) memberOf(e *torchdump.Entry, backend string) *member {
	name := groupName{string(e.Group[0]), backend}
	m := d.members[name]
	if m == nil {
		m = &member{groupName: name, dump: d, desc: string(e.Group[1]), localID: int64(e.LocalID), listed: true, transfersDone: map[direction]uint64{}}
		d.members[name] = m
	}
	m.issued = max(m.issued, uint64(max(e.CollectiveSeq, e.OldSeq, 0)))
	m.issuedTransfers = max(m.issuedTransfers, uint64(max(e.TransferSeq, 0)))
	return m
}

func sameNumbers(previous, e *torchdump.Entry) bool {
	return e.RecordID == previous.RecordID+1 &&
		e.CollectiveSeq == previous.CollectiveSeq && e.TransferSeq == previous.TransferSeq && e.OldSeq == previous.OldSeq
}

// takes reports whether a call with the launch's numbers belongs to its batch.
func (l *launch) takes(call torchdump.Call) bool {
	alike := call.Op.Kind.IsTransfer() == l.isTransfer() && (!l.isTransfer() || l.seq > 0)
	return (!l.batch || l.open) && (call.ClosesBatch || alike)
}

func (l *launch) add(call torchdump.Call) {
	l.batch, l.open, l.member.batches = true, !call.ClosesBatch, true
	if !l.isTransfer() {
		l.ops[0] = snapshot.Op{Kind: snapshot.Custom, Seq: l.seq, Peer: snapshot.Unknown}
	} else if call.Op.Kind.IsTransfer() {
		l.ops = append(l.ops, call.Op)
	}
}

func (l *launch) takeState(e *torchdump.Entry) {
	d, completed := l.member.dump, e.State == torchdump.Completed
	l.lastRecord, l.createdNs, l.started = int64(e.RecordID), int64(e.CreatedNs), e.State == torchdump.Started
	// The backend of PyTorch 2.15 and later closes no batch, and retires its transfers as it issues them.
	l.unfollowed = l.isTransfer() && !completed && (e.Retired || l.open && d.listsFinished)
	l.finished = completed || e.Retired && !l.unfollowed && (d.retiresBlindly || l.member.backend == "gloo")
	l.presumed = l.finished && (!completed || !e.Retired)
}

func (d *Digest) settleFromLaterWork(launches []*launch) {
	laterFinished, passed := false, map[*member]bool{}
	for i, l := range slices.Backward(launches) {
		isLast := i+1 == len(launches)
		gap := !isLast && launches[i+1].firstRecord > l.lastRecord+1
		switch {
		case isLast && l.neverEnqueued():
			l.finished, l.launching = false, true
		case l.isTransfer() && l.member.backend == "nccl2" && passed[l.member]: // a group has one stream there
			l.finished = true
		case !d.listsFinished && (gap || isLast) && l.lostItsClosingEntry():
			l.finished, l.member.batches = true, true
		}
		l.overtaken = laterFinished || gap
		laterFinished = l.overtaken || l.finished
		passed[l.member] = passed[l.member] || l.finished && !l.isTransfer()
	}
}

// neverEnqueued recognises a call that blocks on the host. Its end event has not been recorded,
// and CUDA calls such an event complete.
func (l *launch) neverEnqueued() bool {
	m := l.member
	status, known := m.dump.statuses[m.localID]
	return l.presumed && !l.isTransfer() && !m.dump.retiresBlindly && m.backend == "nccl" && known && status.Enqueued < torchdump.Number(l.seq)
}

// lostItsClosingEntry recognises a finished batch in a dump of active work only.
func (l *launch) lostItsClosingEntry() bool {
	if l.batch && !l.open {
		return false
	}
	status, known := l.member.dump.statuses[l.member.localID]
	if !known {
		return l.open
	}
	passed := status.Completed >= torchdump.Number(l.seq)
	if l.open {
		return passed || status.Completed == status.Enqueued
	}
	return l.isTransfer() && passed && (l.member.batches || status.Completed == status.Enqueued)
}
