package infer

import "github.com/collwatch/collwatch/internal/snapshot"

// half is an unfinished send or receive.
type half struct {
	launch *launch
	op     *snapshot.Op
}

// pipe is the unfinished transfers from one member to another.
type pipe struct{ sends, recvs []half }

// matchTransfers numbers the unfinished sends and receives so that partners have equal
// numbers. PyTorch counts a group's transfers together, whoever the peer, so its numbers do
// not pair them. Transfers finish in order, though, so the unfinished ones pair off in order.
func (g *group) matchTransfers() {
	pipes := map[[2]int]*pipe{}
	for _, m := range g.members {
		for _, l := range m.unfinished {
			for i := range l.ops {
				op := &l.ops[i]
				if !op.Kind.IsTransfer() || op.Peer < 0 {
					continue
				}
				ends := [2]int{m.rank, op.Peer}
				if op.Kind == snapshot.Recv {
					ends = [2]int{op.Peer, m.rank}
				}
				if pipes[ends] == nil {
					pipes[ends] = &pipe{}
				}
				if p := pipes[ends]; op.Kind == snapshot.Send {
					p.sends = append(p.sends, half{l, op})
				} else {
					p.recvs = append(p.recvs, half{l, op})
				}
			}
		}
	}
	for ends, p := range pipes {
		p.number(g.byRank[ends[0]], g.byRank[ends[1]], ends)
	}
}

// number takes nil for an end that left no dump.
func (p *pipe) number(sender, receiver *member, ends [2]int) {
	sent, received, exact := p.finishedCounts(sender, receiver)
	assign := func(m, peer *member, halves []half, d direction, done, peerIssued uint64) {
		if m == nil {
			return
		}
		m.setLink(d, done, done+uint64(len(halves)))
		for i, h := range halves {
			h.op.Seq = done + uint64(i) + 1
			if !exact {
				h.op.Count, h.op.Type = 0, ""
				h.launch.unpaired = h.launch.unpaired || len(h.launch.ops) > 1 // one part can hold up a whole batch
			}
			if peer != nil && h.op.Seq > peerIssued {
				h.launch.lacks = append(h.launch.lacks, peer)
				h.launch.unpaired = h.launch.unpaired || !peer.dump.fromStart
			}
		}
	}
	assign(sender, receiver, p.sends, direction{snapshot.Send, ends[1]}, sent, received+uint64(len(p.recvs)))
	assign(receiver, sender, p.recvs, direction{snapshot.Recv, ends[0]}, received, sent+uint64(len(p.sends)))
	if sender != nil && len(p.sends) > 0 && received > sent {
		p.sends[0].launch.markStale() // its data has arrived
	}
	// A send can finish early, but then nothing holds up a receive that is first in line.
	if len(p.recvs) > 0 && sent > received && p.recvs[0].launch == receiver.dump.unfinished[0] && len(p.recvs[0].launch.ops) == 1 {
		p.recvs[0].launch.markStale()
	}
}

// finishedCounts says how many transfers each end has finished, from some common start.
func (p *pipe) finishedCounts(sender, receiver *member) (sent, received uint64, exact bool) {
	both := sender != nil && receiver != nil
	if both && sender.dump.fromStart && receiver.dump.fromStart {
		return sender.transfersDone[direction{snapshot.Send, receiver.rank}], receiver.transfersDone[direction{snapshot.Recv, sender.rank}], true
	}
	first := p.recvs
	if len(first) == 0 {
		first = p.sends
	}
	start := max(first[0].launch.seq, 1) - 1
	if !both || !sender.group.isPair() || first[0].launch.seq == 0 || sender.listed && receiver.listed && sender.batches != receiver.batches {
		return start, start, false
	}
	// In a pair of ranks that batch alike, a transfer has the same number on both.
	return start + finishedBy(sender, p.recvs), start + finishedBy(receiver, p.sends), false
}

// finishedBy counts the leading halves whose partner m has finished.
func finishedBy(m *member, halves []half) (count uint64) {
	issued := m.issuedTransfers
	if id, known := m.dump.localIDs()[m.name]; known && m.issued == 0 {
		issued = max(issued, uint64(max(m.dump.statuses[id].Enqueued, 0)))
	}
	for _, l := range m.unfinished {
		if l.isTransfer() {
			issued = max(l.seq, 1) - 1
			break
		}
	}
	for count < uint64(len(halves)) && halves[count].launch.seq <= issued {
		count++
	}
	return count
}

func (m *member) setLink(d direction, done, issued uint64) {
	if m.links == nil {
		m.links = map[int]snapshot.Link{}
	}
	link := m.links[d.peer]
	link.Peer = d.peer
	if d.kind == snapshot.Send {
		link.SendsFinished, link.SendsIssued = done, issued
	} else {
		link.RecvsFinished, link.RecvsIssued = done, issued
	}
	m.links[d.peer] = link
}
