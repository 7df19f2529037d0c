package protocol

import "github.com/collwatch/collwatch/internal/snapshot"

// reach says how a node stands with its store.
type reach int

const (
	storeless reach = iota
	// connecting: it has written no entry yet to a store that is new to it.
	connecting
	online
	// offline: the last request failed. Only a write brings it online.
	offline
)

// allowance is what a node may still ask for before the next tick, however often the process changes.
type allowance uint8

const (
	aPoll allowance = 1 << iota
	aPublication
	aRound

	nothing    allowance = 0
	everything           = aPoll | aPublication | aRound
)

// link is a node's use of its store. It has one small request in flight at a time, so its
// writes keep their order; a leader's large ones go beside that.
type link struct {
	store string
	reach reach
	// backAt is when it last came online after it had been elsewhere or offline, or 0.
	backAt Time

	allowed  allowance
	inFlight Request
	// lastWords go before all else.
	lastWords []Request

	// dirty says that the entry is out of date in a way that matters to peers.
	dirty                   bool
	published, deathsSought Time
	// publications counts those since it connected or went offline.
	publications int
}

// connect turns to a store. What it knew of the last one's rounds means nothing there.
func (n *Node) connect(store string) {
	n.knownIn[n.store] = n.known
	n.known, n.finding, n.role = n.knownIn[store], nil, 0
	n.lease, n.lastRound, n.wanted, n.leaderLost = Lease{}, n.known.Lease, 0, false
	n.disconnect()
	n.store, n.reach, n.allowed = store, connecting, everything
}

func (n *Node) disconnect() {
	n.reach, n.round, n.dirty, n.publications, n.allowed = offline, nil, true, 0, nothing
}

func (n *Node) goOnline() {
	if n.reach == online {
		return
	}
	if n.reach == offline || n.store != n.config.Store || n.backAt != 0 {
		n.backAt = max(n.now, 1)
	}
	if n.reach = online; n.own.Snapshot.IsTroubled() {
		n.wanted = n.lastRound + 1
	}
}

func (n *Node) say(request Request) {
	if n.reach != storeless {
		n.lastWords = append(n.lastWords, request)
	}
}

// proceed makes the next requests, if any are due.
func (n *Node) proceed() {
	if n.inFlight == nil {
		if n.inFlight = n.nextRequest(); n.inFlight != nil {
			n.do(n.inFlight)
		}
	}
	if n.round != nil && !n.dirty {
		n.lead()
	}
}

func (n *Node) nextRequest() (request Request) {
	switch {
	case len(n.lastWords) > 0:
		request, n.lastWords = n.lastWords[0], n.lastWords[1:]
	case n.reach == storeless || n.stage == left:
	case n.allowed&aPoll != 0: // before any write, so that a full store still delivers orders
		n.allowed &^= aPoll
		return Poll{n.known, n.lease.Holder}
	case n.allowed&aPublication != 0 && (n.dirty || n.now-n.published >= n.pace.Heartbeat()-n.pace.Poll()):
		n.allowed &^= aPublication
		return n.publication()
	case n.allowed&aRound == 0 || n.reach != online || n.stage != running && !n.awaitsDumps():
	case n.now-n.deathsSought >= n.pace.suspicion()/2 && (n.isWorried() || n.known.InRound()):
		n.deathsSought = n.now
		return ReportDeaths{n.config.Origin}
	case n.round == nil && n.needsRound() && n.mayClaim():
		return n.claim()
	}
	return request
}

func (n *Node) publication() Publish {
	// The mark of presence is renewed now and then, in case the store has lost it.
	const registerEvery = 32
	own := n.own.Snapshot
	p := Publish{
		Header: Header{
			Origin: n.config.Origin, Aliases: n.config.Aliases, Token: n.lease.Token, Held: n.isHeld(), HeldFor: n.heldFor,
			Extension: n.known.Extension, ExtendedMs: max(0, n.extendedUntil-n.now).Milliseconds(), Recoveries: n.own.Recoveries,
			Inspects: n.config.Inspects, TimedOut: n.failure.TimedOut,
		},
		Register: n.publications%registerEvery == 0 && own.State != snapshot.Exited,
		Brief:    n.lease.Token == "" || n.now-n.leaseSeen > n.pace.longestRest()+n.pace.lease(own.JobSize()),
	}
	if n.finding != nil {
		p.Key, p.Proof = n.finding.Key, n.finding.Proof
	}
	n.dirty, n.published = false, n.now
	n.publications++
	return p
}

func (n *Node) receive(reply Reply) {
	if !isLeaders(reply.Request) {
		n.inFlight = nil
	}
	if reply.Store != n.store {
		n.connect(reply.Store)
		return
	}
	if reply.Err != nil {
		n.disconnect()
		return
	}
	switch request := reply.Request.(type) {
	case Poll:
		n.read(reply.Inbox)
	case Publish:
		n.goOnline()
	case Claim:
		n.takeClaim(request, reply.Won)
	case PostOrder:
		n.orderPosted()
	case Collect:
		n.takeEntries(request, reply.Entries)
	case Conclude:
		n.concluded(request)
	}
}

func isLeaders(request Request) bool {
	switch request.(type) {
	case Collect, Conclude:
		return true
	}
	return false
}
