// Package core keeps a process's groups, their unfinished work and its deadlines.
//
// It has no cgo, goroutine, lock or clock: events and the time go in, and findings
// come out. Callers serialise all use of a Registry and of what it hands out.
package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxDeparted bounds the unregistered groups whose final counts peers can still read.
const maxDeparted = 64

type (
	// Time is how long the process has been running, less the time it spent stopped.
	Time = time.Duration
	// GroupID is a group's handle.
	GroupID uint64
	// WorkID names a bracket.
	WorkID uint64
	// Mark is a GPU event that collwatch owns.
	Mark uintptr
	// Ticket is a moment in the order of submission.
	Ticket uint64
)

// Registry is every group of the process, with its work.
type Registry struct {
	policy Policy
	// serveAbove is the timeout above which a group's waits for a request are idleness, or Off.
	serveAbove time.Duration
	now        Time

	groups   map[GroupID]*Group
	departed []*Group
	devices  []*Device

	open      openWorks
	hostCalls map[WorkID]*hostCall
	graphs    map[*Graph]struct{}
	// replaying are the graphs with a track in flight.
	replaying map[*Graph]struct{}
	lanes     map[laneKey]*lane
	phases    map[PhaseID]*phase
	holds     map[string]Time

	openCaptures int
	// latestFinished is the last to have begun of the works and host calls that are over.
	latestFinished Ticket
	// replays holds the launches of graphs.
	replays  Group
	gpuWaits [MaxGPUWaits]gpuWaitSlot

	// progressAt is when this process last finished watched work, and idle the clock on the whole job's.
	progressAt      Time
	pauses          pauses
	progressTimeout time.Duration
	idle            hostCall

	// server is nil unless the process is part of an inference engine.
	server *server

	next     Ticket
	revision uint64
	history  history
	time     processTime
	totals   totals
	// worst is the stall that the last Judge found most telling.
	worst judgedStall

	spareWorks []*work
	spareLanes []*lane
	streamHead map[streamKey]Ticket
}

// NewRegistry returns an empty registry.
func NewRegistry(policy Policy) *Registry {
	return &Registry{
		policy:     policy,
		serveAbove: Off,
		next:       1,
		groups:     map[GroupID]*Group{},
		open:       openWorks{older: map[WorkID]*work{}},
		hostCalls:  map[WorkID]*hostCall{},
		graphs:     map[*Graph]struct{}{},
		replaying:  map[*Graph]struct{}{},
		lanes:      map[laneKey]*lane{},
		phases:     map[PhaseID]*phase{},
		holds:      map[string]Time{},
		streamHead: map[streamKey]Ticket{},
	}
}

// Advance sets the time of the events that follow.
func (r *Registry) Advance(now Time) { r.now = max(r.now, now) }

// Now is the time last given to Advance.
func (r *Registry) Now() Time { return r.now }

// Ticket returns a ticket later than all work so far.
func (r *Registry) Ticket() Ticket { return r.next }

// Revision changes whenever a snapshot would differ in more than its ages.
func (r *Registry) Revision() uint64 { return r.revision }

func (r *Registry) takeTicket() Ticket {
	r.next++
	r.revision++
	return r.next - 1
}

// Register adds a group.
func (r *Registry) Register(id GroupID, spec GroupSpec) *Group {
	group := &Group{GroupSpec: spec, ID: id, joined: r.now}
	r.groups[id] = group
	r.departed = slices.DeleteFunc(r.departed, func(old *Group) bool {
		return old.Key == spec.Key && old.Rank == spec.Rank
	})
	r.revision++
	return group
}

// Group returns a registered group, or nil.
func (r *Registry) Group(id GroupID) *Group { return r.groups[id] }

// Groups returns the registered groups, oldest first.
func (r *Registry) Groups() []*Group {
	groups := make([]*Group, 0, len(r.groups))
	for _, group := range r.groups {
		groups = append(groups, group)
	}
	slices.SortFunc(groups, func(a, b *Group) int { return cmp.Compare(a.ID, b.ID) })
	return groups
}

// Unregister removes a group and forgets its unfinished work.
func (r *Registry) Unregister(group *Group) {
	for _, track := range slices.Clone(group.tracks) {
		r.dropTrack(track)
	}
	r.dropWork(func(w *work) bool { return w.group == group })
	r.stopTiming(group)
	for id, call := range r.hostCalls {
		if call.group == group {
			r.EndHostCall(id)
		}
	}
	if !group.OnHost {
		r.totals.collectives += group.finished.collectives
		r.totals.transfers += group.finished.totalTransfers()
	}

	group.left = true
	delete(r.groups, group.ID)
	if len(r.departed) == maxDeparted {
		r.departed = slices.Delete(r.departed, 0, 1)
	}
	r.departed = append(r.departed, group)
	r.revision++
}

// Fail marks a group failed for good. The first reason stays.
func (r *Registry) Fail(group *Group, reason string) {
	if group.failure == "" {
		group.failure = reason
		r.revision++
	}
}

// Failed returns group if it has failed, or with nil the oldest that has; otherwise nil.
func (r *Registry) Failed(group *Group) (failed *Group) {
	if group != nil {
		if group.failure != "" {
			return group
		}
		return nil
	}
	for _, group := range r.groups {
		if group.failure != "" && (failed == nil || group.ID < failed.ID) {
			failed = group
		}
	}
	return failed
}

// FailFromNCCL fails a group whose communicator reported an error.
func (r *Registry) FailFromNCCL(group *Group, reason string) {
	r.Fail(group, reason)
	group.fault = &snapshot.Fault{Kind: snapshot.NCCLError, Device: group.ordinal(), Group: group.Key, Message: reason}
	group.faultAt = r.now
}

// Unwatch records that some of a group's work went uncounted, and reports whether that is news.
func (r *Registry) Unwatch(group *Group, reason string) bool {
	if group.unwatched != "" {
		return false
	}
	group.unwatched = reason
	r.revision++
	return true
}

// Cede records that some of a group's work is watched in another group instead.
func (r *Registry) Cede(id GroupID) {
	if group := r.groups[id]; group != nil {
		group.ceded = true
		r.revision++
	}
}
