package protocol

import (
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// sessionState says how a node stands with one store.
type sessionState int

const (
	// closed: the store is not needed.
	closed sessionState = iota
	// connecting: no entry has been written yet.
	connecting
	online
	// isolated: the store works, but shows no other host.
	isolated
	// offline: the last request failed, or has not come back. Only a write brings it online.
	offline
)

// session is a node's use of one store. It has one small request in flight at a time, so its
// writes keep their order; a leader's large ones go beside that.
type session struct {
	*Node
	Store
	index int
	state sessionState
	// since is when it last came online, and recovered says that it was offline before.
	since     Time
	recovered bool

	// inFlight is nil while it is idle. After an error it is paused until the next tick.
	inFlight Request
	sent     Time
	paused   bool
	// outbox holds the last writes, which go before all else.
	outbox     []Request
	fromOutbox bool

	// A tick allows one of each of these requests, however often the process changes.
	pollDue, publishDue, countDue bool
	// dirty says that the entry is out of date in a way that matters to peers.
	dirty                   bool
	published, deathsSought Time
	publications            int
	// reviewed is when the last review ended.
	reviewed  Time
	reviewing bool
	// metEveryone is when the job's ranks were first known to be up, or 0.
	metEveryone Time
	// shared says that another host has been seen in the store, and counted that the roll has been called.
	shared, counted, swept bool
	// outageNoted is when the last outage was spoken of, and outageOpen that its end has not been.
	outageNoted Time
	outageOpen  bool

	follower
	// round is nil unless the node leads one.
	round *round
}

func (s *session) open() {
	s.state, s.dirty, s.publications = connecting, true, 0
	s.tick()
}

func (s *session) close() {
	s.state, s.round, s.finding = closed, nil, nil
	s.send(Unregister{Withdraw: true})
}

func (s *session) send(request Request) { s.outbox = append(s.outbox, request) }

func (s *session) tick() {
	s.pollDue, s.publishDue, s.countDue, s.paused = true, true, true, false
	if limit := s.pace.callLimit(); s.inFlight != nil && s.now-s.sent > limit {
		s.goOffline("it has not answered for " + limit.String())
	}
	if s.round != nil {
		s.round.due = true
	}
}

// proceed makes the next requests, if any are due.
func (s *session) proceed() {
	if s.inFlight == nil {
		if s.inFlight, s.sent, s.fromOutbox = s.nextRequest(), s.now, len(s.outbox) > 0; s.inFlight != nil {
			s.do(Call{s.index, s.inFlight})
		}
	}
	if s.round != nil && !s.dirty {
		s.lead()
	}
	if s.isReviewDue() {
		s.reviewing = true
		s.do(Call{s.index, Review{}})
	}
}

func (s *session) isReviewDue() bool {
	// Reading a larger job takes more memory than a healthy host should have to spare.
	const mostReviewed = 8192
	if s.reviewing || s.state != online || s.Node.state != running || s.now-s.reviewed < s.pace.Heartbeat() {
		return false
	}
	own := s.own.Snapshot
	size := own.JobSize()
	return size <= mostReviewed && s.now-s.reviewed >= s.pace.review(size) && s == s.active() && isFirstRank(own) && !own.IsTroubled() &&
		slices.ContainsFunc(own.Groups, func(g snapshot.Group) bool { return g.Digest != nil || own.Timing != nil && g.Size > 1 })
}

func (s *session) nextRequest() Request {
	switch {
	case len(s.outbox) > 0:
		return s.outbox[0]
	case s.state == closed || s.Node.state == left || s.paused:
		return nil
	case s.pollDue: // before any write, so that a full store still delivers orders
		s.pollDue = false
		return Poll{s.known, s.lease.Holder}
	case s.publishDue && (s.dirty || s.now-s.published >= s.pace.Heartbeat()-s.pace.poll()):
		s.publishDue = false
		return s.publication()
	case s.state == offline || s.state == connecting || s.Node.state != running && !s.awaitsDumps():
		return nil
	case s.now-s.deathsSought >= s.pace.suspicion()/2 && (s.isWorried() || s.known.InRound()):
		s.deathsSought = s.now
		return ReportDeaths{s.config.Origin}
	case s == s.active() && s.round == nil && s.needsRound() && s.mayClaim():
		return s.claim()
	}
	return s.nextCount()
}

func (s *session) publication() Publish {
	// The mark of presence is renewed now and then, in case the store has lost it.
	const registerEvery = 32
	own := s.own.Snapshot
	p := Publish{
		Header: Header{
			Origin: s.config.Origin, Aliases: s.config.Aliases, Token: s.lease.Token, Held: s.isHeld(), HeldFor: s.heldFor,
			Extension: s.known.Extension, ExtendedMs: max(0, s.extendedUntil-s.now).Milliseconds(), Recoveries: s.own.Recoveries,
			Inspects: s.config.Inspects, TimedOut: s.timedOut,
		},
		Register: s.publications%registerEvery == 0 && own.State != snapshot.Exited,
		Brief:    s.lease.Token == "" || s.now-s.leaseSeen > s.pace.longestRest()+s.pace.lease(own.JobSize()),
	}
	if s.finding != nil {
		p.Key, p.Proof = s.finding.Key, s.finding.Proof
	}
	s.dirty, s.published = false, s.now
	s.publications++
	return p
}

// nextCount finds out whether the other processes are in the store, once they have had time to come.
func (s *session) nextCount() Request {
	own := s.own.Snapshot
	if !s.countDue || s.now-s.since < answerTime(s.pace.Heartbeat()) {
		return nil
	}
	s.countDue = false
	switch {
	case s.Unproven && !s.shared:
		return Count{Hosts: true, N: 1}
	case s.counted || s.Quiet || !isFirstRank(own):
		return nil
	case s.metEveryone == 0 && hasMetEveryone(own):
		s.metEveryone = s.now
	case s.metEveryone != 0 && s.now-s.metEveryone >= 2*time.Second && s == s.active():
		return Count{N: membership.ExpectedProcesses(own) - 1}
	}
	return nil
}

// isFirstRank picks the few processes that do a job's chores.
func isFirstRank(snap *snapshot.Snapshot) bool {
	if snap.Process.Rank != snapshot.Unknown {
		return snap.Process.Rank == 0
	}
	size := snap.JobSize()
	return slices.ContainsFunc(snap.Groups, func(g snapshot.Group) bool { return g.Size == size && g.Rank == 0 })
}

// hasMetEveryone reports whether a finished collective shows that all of the job's ranks are up.
func hasMetEveryone(snap *snapshot.Snapshot) bool {
	size := snap.JobSize()
	return size > 1 && slices.ContainsFunc(snap.Groups, func(g snapshot.Group) bool { return g.Size == size && g.Finished > 0 })
}

func (s *session) receive(reply Reply) {
	if reply.Warning != "" {
		s.do(Warn{reply.Warning})
	}
	switch reply.Request.(type) {
	case Review: // other requests find out about an outage
		s.reviewing, s.reviewed = false, s.now
		return
	case Sweep: // leftovers that cannot be removed are no outage
		return
	case Collect, Conclude:
		s.receiveAsLeader(reply)
		return
	}
	if s.inFlight = nil; s.fromOutbox {
		s.outbox = s.outbox[1:]
	}
	if s.paused = reply.Err != nil; s.paused {
		s.goOffline(reply.Err.Error())
		return
	}
	if s.state == closed {
		return
	}
	switch request := reply.Request.(type) {
	case Poll:
		s.read(reply.Inbox)
	case Publish:
		s.goOnline()
	case Count:
		s.takeCount(request, reply.OK)
	case Claim:
		s.takeClaim(request, reply.OK)
	case PostOrder:
		if s.finding != nil && s.finding.Complete && s.now-s.resultSeen < 4*s.pace.longestRest() {
			s.stranded = false
		}
	}
}

func (s *session) takeCount(count Count, exceeded bool) {
	switch {
	case count.Hosts && exceeded:
		s.shared, s.state = true, online
	case count.Hosts:
		s.state = isolated
	case !exceeded:
		s.note("not all of the job's %d processes are in the store at %s, so a hang in the others cannot be named; "+
			"give every host the same COLLWATCH_STORE: a shared directory or a redis:// URL", count.N+1, s.Name)
		fallthrough
	default:
		s.counted = true
	}
}

func (s *session) goOnline() {
	if s.state != offline && s.state != connecting {
		return
	}
	if s.outageOpen {
		s.note("the store at %s works again", s.Name)
	}
	s.state, s.since, s.recovered, s.outageOpen = online, s.now, s.state == offline, false
	if s.own.Snapshot.IsTroubled() {
		s.wanted = s.lastRound + 1
	}
	if !s.swept && isFirstRank(s.own.Snapshot) {
		s.swept = true
		s.do(Call{s.index, Sweep{}})
	}
}

func (s *session) goOffline(why string) {
	// A store that comes and goes does not fill the log.
	const noteEvery = 10 * time.Minute
	if s.state == closed {
		return
	}
	s.state, s.round, s.dirty, s.publications = offline, nil, true, 0
	expected := s.Quiet || s.Unproven && !s.shared || s.Node.state == left
	if !expected && !s.outageOpen && (s.outageNoted == 0 || s.now-s.outageNoted > noteEvery) {
		s.outageOpen, s.outageNoted = true, max(s.now, 1)
		s.note("cannot use the store at %s: %s; this rank's deadlines still hold, but no verdict reaches past this host until it is back", s.Name, why)
	}
}
