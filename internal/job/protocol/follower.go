package protocol

import (
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// follower is what a node remembers of the rounds.
type follower struct {
	known Listing
	// knownIn has that of each store that it has turned from, so that no message is taken twice.
	knownIn map[string]Listing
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

	// told is the level of the last finding that the watchdog has had.
	told Level
	// announced, doomedBy and sparedBy are the keys of the findings that it has printed, failed for and been spared by.
	announced          []string
	doomedBy, sparedBy string
}

// read takes the result before the next lease and the orders, since both refer to it.
func (n *Node) read(inbox Inbox) {
	before := n.known
	n.known, n.lastRound, n.leaderLost = inbox.Listing, max(n.lastRound, inbox.Listing.Lease), inbox.LeaderLost
	if inbox.Extended != nil {
		n.extend(*inbox.Extended)
	}
	if n.known.Result != before.Result && n.known.Result >= n.wanted {
		n.wanted = 0
	}
	if inbox.Result != nil {
		n.takeResult(*inbox.Result)
	}
	if n.known.Lease != before.Lease {
		n.leaseSeen = n.now
	}
	if inbox.Lease != nil && inbox.Lease.Token != n.lease.Token {
		n.lease, n.dirty = *inbox.Lease, true
	}
	if n.round != nil && n.known.Lease != n.round.number {
		n.round = nil // another node has taken over, or the lease was lost and nobody was asked
	}
	for _, order := range inbox.Orders {
		if n.finding != nil && n.finding.Run == order.Run && n.own.Recoveries <= order.Recoveries {
			n.follow(order.Fail)
		}
	}
}

func (n *Node) takeResult(result Result) {
	assigned, told := result.Roles[n.own.Snapshot.Process.ID]
	findings, answered := result.Findings, result.Token == n.lease.Token
	result.Shard = Shard{}
	n.result, n.resultSeen = result, n.now

	if told && assigned[0] >= 0 && assigned[0] < len(findings) && assigned[2] == n.own.Recoveries {
		n.finding, n.findingToken, n.role = &findings[assigned[0]], result.Token, Role(assigned[1])
	} else if !answered {
		return // its entry may not have been there
	} else {
		n.finding, n.role = nil, 0
	}
	f, role := n.finding, n.role
	n.announce(n.consult != nil || role&(Ordered|Doomed) != 0)
	n.expect(role&Expecting != 0)
	if f == nil {
		return
	}
	if f.SinceProgressMs != nil {
		n.do(Progressed{millis(*f.SinceProgressMs)})
	}
	if role&Held != 0 && f.Phases != nil {
		n.hold(f.Phases, role&Released != 0 && answered)
	} else {
		n.release(role, answered)
	}
	switch {
	case role&Ordered != 0:
		n.follow(f.Fail)
	case role&Doomed != 0 && n.stage == running && !n.config.Tolerant && n.doomedBy != f.Key && !n.isExtended():
		n.doomedBy = f.Key
		n.do(f.Fail)
	case role&Spared != 0 && !n.config.Tolerant && n.sparedBy != f.Key:
		if work := n.own.Snapshot.WorkInHand(); work != "" && work != snapshot.NotLookedAt {
			n.sparedBy = f.Key
			n.note("the job is not ended before its timeout while this rank %s", work)
		}
	}
}

// announce prints each verdict once for as long as the trouble lasts, even if they take turns.
// Unless it is urgent, one that is early waits for the next round.
func (n *Node) announce(urgent bool) {
	var f Finding
	if n.finding == nil {
		n.announced, n.doomedBy = nil, ""
	} else if f = *n.finding; f.Early && !urgent {
		f.Verdict = Verdict{}
	}
	// Once those that waited have been ended, nothing is stalled. The last verdict still says why.
	if f.Level == Alarming || max(f.Level, n.told) > Calm && n.role&Ordered == 0 {
		n.do(Judged{f.Key, f.Level, f.Verdict, n.role})
		n.told = f.Level
	}
	if f.Text != "" && !slices.Contains(n.announced, f.Key) {
		n.announced = append(n.announced[max(0, len(n.announced)-8):], f.Key)
		n.do(Announce{f.Text, n.role})
	}
}

// announceEarly is for a watchdog that is about to act, and cannot wait for stacks.
func (n *Node) announceEarly() {
	if n.finding != nil && n.finding.Early {
		n.announce(true)
	}
}

func (n *Node) isWorried() bool {
	return n.own.Snapshot.IsTroubled() || n.hasWaited(n.pace.suspicion())
}

// isHalfIdle reports whether a process must learn soon whether its peers make progress.
func isHalfIdle(snap *snapshot.Snapshot, age time.Duration) bool {
	return snap.Idleness != nil && millis(snap.Idleness.AgeMs)+age >= millis(snap.Idleness.TimeoutMs)/2
}

// needsRound reports whether another round could tell this process anything.
func (n *Node) needsRound() bool {
	rested, own := n.now-n.resultSeen, n.own.Snapshot
	switch {
	case n.consult != nil && !n.isAdvised():
		return !n.awaitsDumps() || rested >= millis(n.result.RestMs)
	case rested < millis(n.result.RestMs):
		return false
	case n.wanted != 0, n.known.Failure > n.known.Result, n.isHeld() && n.now >= n.recheck:
		return true
	case isHalfIdle(own, n.own.Age) && rested >= n.pace.longestRest():
		return true
	case !n.isHeld() && !n.isWorried():
		return false
	case n.known.Departure > n.known.Result, n.isQuietLookDue(rested):
		return true
	}
	request := own.AwaitedRequest()
	serving := n.expecting || request != nil && millis(request.AgeMs)+n.own.Age >= n.pace.longestRest()
	return rested >= millis(n.result.AgainMs) && (n.isHeld() || serving || own.IsTroubled() || n.result.Departed)
}

// isQuietLookDue follows up a proof for as long as it stands. Short of one the wait may be healthy, and gets a look or two.
func (n *Node) isQuietLookDue(rested time.Duration) bool {
	const after = diagnose.QuietLookAfter
	if n.finding != nil && n.finding.Proof != "" {
		return rested >= millis(n.result.AgainMs)
	}
	group, waited := n.own.Snapshot.LongestNCCLWait()
	waited += n.own.Age + n.now - n.seen
	return group != nil && waited >= after && waited < 2*after && rested >= after/2
}

// mayClaim reports whether no other node holds a lease that is still good.
func (n *Node) mayClaim() bool {
	return !n.known.InRound() || n.leaderLost || n.lease.Holder.ID == n.own.Snapshot.Process.ID ||
		n.now-n.leaseSeen >= n.pace.lease(n.own.Snapshot.JobSize())
}
