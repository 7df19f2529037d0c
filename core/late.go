package core

import "slices"

// This file takes what NCCL's plugin interface tells only after a bracket has closed.

// maxProvisional bounds a group's provisional work where no launch ever follows.
const maxProvisional = 256

// peerTarget is where a bracket's operations are: in a work, or in a track from offset on.
type peerTarget struct {
	work   *work
	track  *Track
	offset int
}

func (t peerTarget) ops() []Op {
	switch {
	case t.work != nil:
		return t.work.ops
	case t.track != nil:
		return t.track.ops[t.offset:]
	}
	return nil
}

// SetPeer gives the peer of a bracket's index-th operation. Repeats are ignored.
func (r *Registry) SetPeer(id WorkID, index int, peer int32) {
	target := peerTarget{work: r.open.find(id)}
	if target.work == nil {
		target = r.awaitingPeer[id]
	}
	ops := target.ops()
	if index >= len(ops) || !ops[index].awaitsPeer() {
		return
	}
	switch w, op := target.work, ops[index]; {
	case w == nil:
		target.track.perReplay.movePeer(op, peer)
	case w.finished:
		w.group.finished.movePeer(op, peer)
		fallthrough
	case len(w.seqs) > 0:
		w.seqs[index] = w.group.issued.movePeer(op, peer)
	}
	ops[index].Peer = peer
	r.revision++
}

// Doubt says that an open bracket's call has ended with no launch. NCCL may still be connecting,
// or the call may have failed, so the bracket warns and never times out.
func (r *Registry) Doubt(id WorkID) {
	if w := r.open.find(id); w != nil {
		w.unproven = true
	}
}

// Relaunch says that a group's work from since on was launched only now, and finishes with
// end. That happens on a non-blocking communicator, and after nested group calls.
func (r *Registry) Relaunch(groupID GroupID, since WorkID, launch Launch, end Mark) {
	group := r.groups[groupID]
	if group == nil || launch.Device.gone {
		launch.Device.spend(&end)
		return
	}
	for w := range r.open.all {
		if w.group == group && w.id >= since {
			r.closeBracket(w)
			r.keepProvisional(w)
		}
	}
	older := 0
	for older < len(group.provisional) && group.provisional[older].id < since {
		older++
	}
	r.forgetProvisional(group, older)
	if len(group.provisional) == 0 {
		launch.Device.spend(&end)
	}
	for i, w := range group.provisional {
		r.reopen(w)
		w.end, w.sharedEnd = end, i < len(group.provisional)-1
		r.enqueue(w, launch)
	}
}

func (r *Registry) reopen(w *work) {
	if w.lane != nil {
		r.dequeue(w)
	}
	w.spendEnd()
	if w.finished {
		w.group.finished.addAll(w.ops, -1)
		r.history.retract(w)
		w.finished, w.startedAt = false, r.takeTicket()
	}
	w.restart(r.now)
}

func (r *Registry) keepProvisional(w *work) {
	if len(w.group.provisional) == maxProvisional {
		r.forgetProvisional(w.group, 1)
	}
	w.provisional = true
	w.group.provisional = append(w.group.provisional, w)
}

// forgetProvisional settles a group's n oldest provisional works.
func (r *Registry) forgetProvisional(group *Group, n int) {
	for _, w := range group.provisional[:n] {
		if w.provisional = false; w.finished {
			r.release(w)
		}
	}
	group.provisional = slices.Delete(group.provisional, 0, n)
}
