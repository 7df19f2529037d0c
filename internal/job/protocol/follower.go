package protocol

import (
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// follower is what a session remembers of the rounds.
type follower struct {
	known Listing
	// lastRound is the highest number that it has seen, even if the store has since lost it.
	lastRound uint64

	lease      Lease
	leaseSeen  Time
	leaderLost bool

	// result has no shard. resultSeen is when it was read.
	result     Result
	resultSeen Time
	// finding is the latest result's about this process, or nil.
	finding      *Finding
	findingToken string
	role         Role

	// wanted is the first round that can show this process's news, or 0 if it has none.
	wanted uint64
}

// read takes the result before the next lease and the orders, since both refer to it.
func (s *session) read(inbox Inbox) {
	before := s.known
	s.known, s.lastRound, s.leaderLost = inbox.Listing, max(s.lastRound, inbox.Listing.Lease), inbox.LeaderLost
	if inbox.Extended != nil {
		s.extend(*inbox.Extended)
	}
	// No finding is that quick, so the list is an earlier run's.
	if inbox.Stragglers != nil && s.now > 10*time.Second {
		s.do(Reviewed{*inbox.Stragglers})
	}
	if s.known.Result != before.Result && s.known.Result >= s.wanted {
		s.wanted = 0
	}
	if inbox.Result != nil {
		s.takeResult(*inbox.Result)
	}
	if s.known.Lease != before.Lease {
		s.leaseSeen = s.now
	}
	if inbox.Lease != nil && inbox.Lease.Token != s.lease.Token {
		s.lease, s.dirty = *inbox.Lease, true
	}
	if s.round != nil && s.known.Lease != s.round.number {
		s.round = nil // another node has taken over, or the lease was lost and nobody was asked
	}
	for _, order := range inbox.Orders {
		if s.finding != nil && s.finding.Run == order.Run && s.own.Recoveries <= order.Recoveries {
			s.follow(order.Fail)
		}
	}
}

func (s *session) takeResult(result Result) {
	assigned, told := result.Roles[s.own.Snapshot.Process.ID]
	findings, answered := result.Findings, result.Token == s.lease.Token
	result.Shard = Shard{}
	s.result, s.resultSeen = result, s.now

	var role Role
	if told && assigned[0] >= 0 && assigned[0] < len(findings) && assigned[2] == s.own.Recoveries {
		s.finding, s.findingToken, role = &findings[assigned[0]], result.Token, Role(assigned[1])
	} else if !answered {
		return // its entry may not have been there
	} else {
		s.finding = nil
	}
	f := s.finding
	if s == s.active() {
		s.role = role
		s.announce(s.consult != nil || role&(Ordered|Doomed) != 0)
		s.expect(role&Expecting != 0)
	}
	if f == nil {
		return
	}
	if f.SinceProgressMs != nil {
		s.do(Progressed{millis(*f.SinceProgressMs)})
	}
	s.keepHold(f, role&Held != 0, role&Released != 0 && answered)
	switch {
	case role&Ordered != 0:
		s.follow(f.Fail)
	case role&Doomed != 0 && s.Node.state == running && !s.config.Tolerant && s.doomedBy != f.Key && !s.isExtended():
		s.doomedBy = f.Key
		s.do(f.Fail)
	case role&Spared != 0 && !s.config.Tolerant && s.sparedBy != f.Key:
		if work := s.own.Snapshot.WorkInHand(); work != "" && work != snapshot.NotLookedAt {
			s.sparedBy = f.Key
			s.note("the job is not ended before its timeout while this rank %s", work)
		}
	}
}

// announce prints each verdict once for as long as the trouble lasts, even if they take turns.
// Unless it is urgent, one that is early waits for the next round.
func (s *session) announce(urgent bool) {
	var f Finding
	if s.finding == nil {
		s.announced, s.doomedBy = nil, ""
	} else if f = *s.finding; f.Early && !urgent {
		f.Text, f.JSON = "", nil
	}
	// Once those that waited have been ended, nothing is stalled. The last verdict still says why.
	if f.Alarming || (f.Inspect || s.judged) && s.role&Ordered == 0 {
		s.do(Judged{f, s.role, s.index})
		s.judged = f.Inspect
	}
	if f.Text != "" && !slices.Contains(s.announced, f.Key) {
		s.announced = append(s.announced[max(0, len(s.announced)-8):], f.Key)
		s.do(Announce{f.Text, s.role})
	}
}

// announceEarly is for a watchdog that is about to act, and cannot wait for stacks.
func (n *Node) announceEarly() {
	if s := n.active(); s != nil && s.finding != nil && s.finding.Early {
		s.announce(true)
	}
}

// awaitsDumps reports whether the process has ended, and stays only for a verdict with every rank's kernels.
func (n *Node) awaitsDumps() bool {
	return n.state == ended && n.consult != nil && n.own.Snapshot.GPUDump != nil
}

func (n *Node) isWorried() bool {
	return n.own.Snapshot.IsTroubled() || n.hasWaited(n.pace.suspicion())
}

// isHalfIdle reports whether a process must learn soon whether its peers make progress.
func isHalfIdle(snap *snapshot.Snapshot, age time.Duration) bool {
	return snap.Idleness != nil && millis(snap.Idleness.AgeMs)+age >= millis(snap.Idleness.TimeoutMs)/2
}

// needsRound reports whether another round could tell this process anything.
func (s *session) needsRound() bool {
	rested, own := s.now-s.resultSeen, s.own.Snapshot
	switch {
	case s.consult != nil && !s.isAdvised():
		return !s.awaitsDumps() || rested >= millis(s.result.RestMs)
	case rested < millis(s.result.RestMs):
		return false
	case s.wanted != 0, s.known.Failure > s.known.Result, s.isHeld() && s.now >= s.recheck:
		return true
	case isHalfIdle(own, s.own.Age) && rested >= s.pace.longestRest():
		return true
	case !s.isHeld() && !s.isWorried():
		return false
	case s.known.Departure > s.known.Result:
		return true
	}
	request := own.AwaitedRequest()
	serving := s.expecting || request != nil && millis(request.AgeMs)+s.own.Age >= s.pace.longestRest()
	return rested >= millis(s.result.AgainMs) && (s.isHeld() || serving || own.IsTroubled() || s.result.Departed)
}

// mayClaim reports whether no other node holds a lease that is still good.
func (s *session) mayClaim() bool {
	return !s.known.InRound() || s.leaderLost || s.lease.Holder.ID == s.own.Snapshot.Process.ID ||
		s.now-s.leaseSeen >= s.pace.lease(s.own.Snapshot.JobSize())
}
