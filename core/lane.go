package core

import (
	"cmp"
	"slices"
)

// lane is work that finishes in order: one group's, from one thread, on one stream.
// Only its head can stall, and one finished work proves all before it. It is never empty.
type lane struct {
	laneKey
	queue []*work
	head  int
	// inDevice and inGroup are its indexes in their lanes.
	inDevice, inGroup int
}

type laneKey struct {
	Launch
	group *Group
}

func (l *lane) works() []*work { return l.queue[l.head:] }

func (l *lane) holdsEagerWork(before Ticket) bool {
	head := l.works()[0]
	return head.graph == nil && head.ticket < before
}

// before counts the works submitted before ticket.
func (l *lane) before(ticket Ticket) int {
	n, _ := slices.BinarySearchFunc(l.works(), ticket, func(w *work, t Ticket) int { return cmp.Compare(w.ticket, t) })
	return n
}

func (r *Registry) enqueue(w *work, launch Launch) {
	l := r.laneOf(w.group, launch)
	if len(l.queue) == cap(l.queue) && l.head > len(l.queue)/2 {
		l.queue, l.head = slices.Delete(l.queue, 0, l.head), 0
	}
	w.lane, w.stream, w.ticket = l, launch.Stream, r.takeTicket()
	l.queue = append(l.queue, w)
}

func (r *Registry) laneOf(group *Group, launch Launch) *lane {
	key := laneKey{launch, group}
	if n := len(group.lanes); n > 0 && group.lanes[n-1].laneKey == key { // most groups have just one
		return group.lanes[n-1]
	}
	if l := r.lanes[key]; l != nil {
		return l
	}
	var l *lane
	if last := len(r.spareLanes) - 1; last >= 0 {
		l, r.spareLanes = r.spareLanes[last], r.spareLanes[:last]
	} else {
		l = &lane{}
	}
	l.laneKey, l.inDevice, l.inGroup = key, len(launch.Device.lanes), len(group.lanes)
	if r.lanes[key] = l; group != &r.replays {
		l.Device.eagerLanes++
	}
	l.group.lanes = append(l.group.lanes, l)
	l.Device.lanes = append(l.Device.lanes, l)
	return l
}

func (r *Registry) closeLane(l *lane) {
	if delete(r.lanes, l.laneKey); l.group != &r.replays {
		l.Device.eagerLanes--
	}
	takeOut(&l.group.lanes, l.inGroup).inGroup = l.inGroup
	takeOut(&l.Device.lanes, l.inDevice).inDevice = l.inDevice
	*l = lane{queue: l.queue[:0]}
	r.spareLanes = append(r.spareLanes, l)
}

// takeOut removes the ith lane by moving the last into its place, and returns that one.
func takeOut(lanes *[]*lane, i int) *lane {
	last := (*lanes)[len(*lanes)-1]
	(*lanes)[i] = last
	*lanes = (*lanes)[:len(*lanes)-1]
	return last
}

// finishFirst finishes a lane's first n works. The next one's age starts now.
func (r *Registry) finishFirst(l *lane, n int) {
	for _, w := range l.works()[:n] {
		r.finish(w)
	}
	if l.head += n; l.head == len(l.queue) {
		r.closeLane(l)
		return
	}
	l.works()[0].restart(r.now)
}

// allLanes returns a list that stays as it is when lanes close.
func (r *Registry) allLanes() (lanes []*lane) {
	for _, device := range r.devices {
		lanes = append(lanes, device.lanes...)
	}
	return lanes
}
