package protocol

import (
	"strconv"
	"time"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// roundState says what a leader is doing.
type roundState int

const (
	// waiting: for more processes to answer.
	waiting roundState = iota
	collecting
	concluding
)

// round is a leader's state.
type round struct {
	number uint64
	token  string
	state  roundState
	// due says that a tick has come since the last Collect.
	due bool
	// urgent says that something new brought it about.
	urgent bool

	// entries are by process ID, and settled has those that need not be read again.
	entries map[string]Entry
	settled map[string]bool
	// asked is when the last Collect began, and effort how long it took.
	asked  Time
	effort time.Duration
	// quiet is how long before that the last answer had come.
	quiet      time.Duration
	lastAnswer Time
}

func (s *session) claim() Claim {
	s.leases++
	own := s.own.Snapshot.Process
	return Claim{s.lastRound + 1, Lease{own, own.ID + "." + strconv.Itoa(s.leases)}}
}

func (s *session) takeClaim(claim Claim, won bool) {
	if !won {
		s.paused = true
		return
	}
	s.round = &round{
		number: claim.Round, token: claim.Lease.Token, due: true, lastAnswer: s.now,
		urgent: s.wanted != 0 || s.known.Departure > s.known.Result, entries: map[string]Entry{}, settled: map[string]bool{},
	}
	s.known.Lease, s.lastRound = claim.Round, claim.Round
	s.lease, s.leaseSeen, s.dirty, s.publishDue = claim.Lease, s.now, true, true
}

// pause keeps a leader from reading the store for more than half of its time.
func (r *round) pause(p Pace) time.Duration { return max(p.alertPoll()/2, r.effort) }

func (s *session) lead() {
	if r := s.round; r.state == waiting && r.due && s.Node.state != left {
		r.state, r.due, r.asked = collecting, false, s.now
		s.do(Call{s.index, Collect{r.token, r.settled}})
	}
}

func (s *session) receiveAsLeader(reply Reply) {
	r := s.round
	collect, isCollect := reply.Request.(Collect)
	switch {
	case reply.Err != nil:
		s.goOffline(reply.Err.Error())
	case r == nil || isCollect && collect.Token != r.token: // a round that it has given up
	case isCollect:
		s.takeEntries(r, reply.Entries)
	case r.state == concluding:
		s.round = nil
		s.tick()
	}
}

func (s *session) takeEntries(r *round, entries []Entry) {
	for _, e := range entries {
		r.entries[e.Process.ID] = e
		if answered := e.Header.Token == r.token; answered || e.HasDeparted() || e.State != snapshot.Running {
			if r.settled[e.Process.ID] = true; answered {
				r.lastAnswer = s.now
			}
		}
	}
	r.state, r.effort, r.quiet = waiting, s.now-r.asked, r.asked-r.lastAnswer
	hurried := r.awaitsAnyone(s.own.Snapshot, s.pace)
	if hurried && (s.consult == nil || s.now < s.consult.hurry) {
		return
	}
	excuse := ""
	if hurried {
		excuse = "it has not had time to answer"
	} else if s.recovered && s.now-s.since < membership.Overdue(s.own.Snapshot) {
		excuse = "the store has only just come back"
	}
	r.state = concluding
	s.do(Call{s.index, s.conclude(r, excuse)})
}

// awaitsAnyone reports whether some process may still answer, be it one that has no entry yet.
func (r *round) awaitsAnyone(own *snapshot.Snapshot, p Pace) bool {
	expected := membership.ExpectedProcesses(own)
	if stored, found := r.entries[own.Process.ID]; found {
		own = stored.Snapshot // on the store's clock
	}
	for id, e := range r.entries {
		limit := answerTime(millis(e.IntervalMs))
		if e.Presence == membership.Stopped {
			limit /= 2 // a traced process is stopped often, but answers
		}
		switch {
		case e.Header.Token == r.token || r.settled[id] && e.TakenAt >= own.Process.StartedAt:
			expected--
		case r.settled[id] || !membership.IsFresh(e.Snapshot, time.UnixMilli(own.TakenAt)):
		case r.quiet < limit:
			return true
		default:
			expected--
		}
	}
	return expected > 0 && r.quiet < answerTime(p.Heartbeat())
}
