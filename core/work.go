package core

import "math"

// Launch says where a bracket's work goes.
type Launch struct {
	Device *Device
	Stream uintptr
	// Thread tells apart threads that share a stream, whose marks may arrive out of order.
	Thread uint32
}

// work is one eager bracket. It is open, then in a lane, then finished.
type work struct {
	wait
	id     WorkID
	group  *Group
	device *Device
	stream uintptr
	ops    []Op
	inline [2]Op

	// issuedAt orders a group's work across its streams and threads, and seqs are the numbers
	// of ops. Both are from when the bracket closed; an open one comes last.
	issuedAt   Ticket
	seqs       []uint64
	inlineSeqs [2]uint64
	// amongReplays says that the group had graphs then. Launching a replay cannot be seen, so
	// seqs may be too low.
	amongReplays bool
	// after counts the collectives before it in the group's sequence.
	after uint64

	// graph is set for a graph's launch, and replay is the number of that.
	graph  *Graph
	replay uint64

	begin, end Mark
	lane       *lane
	// startedAt is 0 until the begin mark is seen to have passed.
	startedAt Ticket
	// replaysAhead counts the replays that finished while it was next in its lane.
	replaysAhead uint64
}

// Begin opens a bracket. It is ignored if the group has left.
func (r *Registry) Begin(id WorkID, groupID GroupID, launch Launch, begin Mark) {
	r.begin(id, r.groups[groupID], launch, begin)
}

func (r *Registry) begin(id WorkID, group *Group, launch Launch, begin Mark) *work {
	if group == nil || launch.Device.gone {
		launch.Device.spend(&begin)
		return nil
	}
	w := r.newWork()
	w.id, w.group, w.device, w.stream, w.begin = id, group, launch.Device, launch.Stream, begin
	w.wait = r.newWait()
	w.issuedAt = math.MaxUint64
	r.open.add(w)
	group.lastCaptured = nil
	if group.Device == nil {
		group.Device = launch.Device
	}
	return w
}

// AddOp adds an operation to an open bracket.
func (r *Registry) AddOp(id WorkID, op Op) {
	if w := r.open.find(id); w != nil {
		w.ops = append(w.ops, op)
	}
}

// SetPeer gives the peer of an open bracket's index-th operation, which began with none.
func (r *Registry) SetPeer(id WorkID, index int, peer int32) {
	if w := r.open.find(id); w != nil && index < len(w.ops) {
		w.ops[index].Peer = peer
	}
}

// End closes a bracket, whose work finishes with the end mark.
func (r *Registry) End(id WorkID, launch Launch, end Mark) {
	w := r.open.find(id)
	if w == nil {
		launch.Device.spend(&end)
		return
	}
	r.closeBracket(w)
	w.end = end
	w.restart(r.now)
	r.enqueue(w, launch)
	r.keepTimeOf(w.group)
}

// closeBracket numbers the work.
func (r *Registry) closeBracket(w *work) {
	r.open.remove(w)
	w.issuedAt, w.amongReplays = r.takeTicket(), len(w.group.tracks) > 0
	if w.graph != nil {
		w.graph.launched++
		w.replay = w.graph.launched
		for _, track := range w.graph.tracks {
			track.group.sequence.add(track.ops)
		}
	} else {
		w.after = w.group.sequence.count
		w.group.sequence.add(w.ops)
	}
	for _, op := range w.ops {
		w.seqs = append(w.seqs, w.group.issued.add(op, 1))
	}
}

// seq is the number of the work's ith operation, or 0 while that is in doubt.
func (w *work) seq(i int) uint64 {
	if i >= len(w.seqs) || w.amongReplays {
		return 0
	}
	return w.seqs[i]
}

// Cancel closes a bracket in which nothing was launched.
func (r *Registry) Cancel(id WorkID) {
	if w := r.open.find(id); w != nil {
		r.open.remove(w)
		r.release(w)
		r.revision++
	}
}

func (r *Registry) finish(w *work) {
	group, place := w.group, w.after
	for i, op := range w.ops {
		group.finished.add(op, 1)
		e := entry{group: group, issuedAt: w.issuedAt, op: op, seq: w.seq(i), at: r.now}
		if !op.isTransfer() {
			place++
			e.place = place
		}
		r.history.add(e)
	}
	r.latestFinished = max(r.latestFinished, w.ticket)
	r.timeLaunch(w)
	group.progress.noteWork(w.ticket)
	w.device.progress.noteWork(w.ticket)
	if w.graph != nil {
		w.graph.finished++
	}
	r.noteProgress()
	r.release(w)
	r.revision++
}

// dropWork forgets the unfinished work that matches. It stays counted as issued.
func (r *Registry) dropWork(match func(*work) bool) {
	for w := range r.open.all {
		if match(w) {
			r.closeBracket(w)
			r.release(w)
		}
	}
	for _, l := range r.allLanes() {
		if !match(l.works()[0]) {
			continue
		}
		for _, w := range l.works() {
			r.release(w)
		}
		r.closeLane(l)
	}
	r.revision++
}

func (r *Registry) newWork() *work {
	if last := len(r.spareWorks) - 1; last >= 0 {
		w := r.spareWorks[last]
		r.spareWorks = r.spareWorks[:last]
		return w
	}
	w := &work{}
	w.ops, w.seqs = w.inline[:0], w.inlineSeqs[:0]
	return w
}

// release gives up a work and its marks.
func (r *Registry) release(w *work) {
	w.device.spend(&w.begin)
	w.device.spend(&w.end)
	if w.graph != nil && w.graph.running == w {
		w.graph.running = nil
	}
	*w = work{ops: w.ops[:0], seqs: w.seqs[:0]}
	r.spareWorks = append(r.spareWorks, w)
}
