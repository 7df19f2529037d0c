package core

import (
	"time"

	"github.com/collwatch/collwatch/internal/process/timing"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// GroupSpec is what a group's owner says about it.
type GroupSpec struct {
	// Key is the same on every member, and differs between the job's groups.
	Key        string
	Name       string
	Rank, Size int
	// Members is empty when the global ranks are not known.
	Members snapshot.Ranks
	// Timeout is Inherit, Off or a duration.
	Timeout time.Duration
	// Device is nil until the group is seen to use one.
	Device *Device
	// OnHost says that its operations run on the host, as gloo's do.
	OnHost bool
}

// Group is one member's state in a process group.
type Group struct {
	GroupSpec
	ID     GroupID
	joined Time
	// own holds for the work after ownSince.
	own      OwnTimeout
	ownSince Ticket

	// issued and finished count closed eager brackets, and the replays of dead graphs.
	issued, finished tally
	sequence         sequence
	// time is nil until the group is timed.
	time   *timing.Group
	lanes  []*lane
	tracks []*Track
	// lastCaptured holds the group's latest call, unless that was eager.
	lastCaptured *Track
	// recorded counts the operations that have gone into graphs.
	recorded     uint64
	progress     progress
	meetings     []*meeting
	meetingCount uint64

	failure   string
	fault     *snapshot.Fault
	faultAt   Time
	unwatched string
	ceded     bool
	left      bool
}

// Failure says why the group has failed, or is empty.
func (g *Group) Failure() string { return g.failure }

// Unregistered reports whether the group has left the registry.
func (g *Group) Unregistered() bool { return g.left }

// HasEagerWork reports whether launched eager work is not yet known to have finished.
func (g *Group) HasEagerWork() bool { return len(g.lanes) > 0 }

// Busy reports whether the group has anything on the GPU.
func (g *Group) Busy() bool {
	for _, track := range g.tracks {
		if track.inFlight() {
			return true
		}
	}
	return g.HasEagerWork()
}

// GlobalRank is the member's rank in the job, if its owner gave one.
func (g *Group) GlobalRank() int { return g.Members.At(g.Rank) }

func (g *Group) whyUnwatched() string {
	if g.unwatched == "" && g.Device != nil {
		return g.Device.unwatched
	}
	return g.unwatched
}

func (g *Group) ordinal() int {
	if g.Device == nil {
		return snapshot.Unknown
	}
	return g.Device.Ordinal
}

// position counts what has finished, eager and replayed.
func (g *Group) position() tally {
	position := g.finished.clone()
	for _, track := range g.tracks {
		track.addFinished(&position)
	}
	return position
}
