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
	// due: a tick has come since it last collected.
	due
	collecting
	concluding
)

// round is a leader's state.
type round struct {
	number uint64
	token  string
	state  roundState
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

func (n *Node) claim() Claim {
	n.leases++
	own := n.own.Snapshot.Process
	return Claim{n.lastRound + 1, Lease{own, own.ID + "." + strconv.Itoa(n.leases)}}
}

func (n *Node) takeClaim(claim Claim, won bool) {
	if !won || n.reach != online || n.stage == left {
		n.allowed = nothing
		return
	}
	n.round = &round{
		number: claim.Round, token: claim.Lease.Token, state: due, lastAnswer: n.now,
		urgent: n.wanted != 0 || n.known.Departure > n.known.Result, entries: map[string]Entry{}, settled: map[string]bool{},
	}
	n.known.Lease, n.lastRound = claim.Round, claim.Round
	n.lease, n.leaseSeen, n.dirty, n.allowed = claim.Lease, n.now, true, n.allowed|aPublication
}

// pause keeps a leader from reading the store for more than half of its time.
func (r *round) pause(p Pace) time.Duration { return max(p.alertPoll()/2, r.effort) }

func (n *Node) lead() {
	if r := n.round; r.state == due {
		r.state, r.asked = collecting, n.now
		n.do(Collect{r.token, r.settled})
	}
}

func (n *Node) concluded(c Conclude) {
	if n.round != nil && n.round.token == c.Result.Token {
		n.round = nil
		n.tick()
	}
}

func (n *Node) takeEntries(collect Collect, entries []Entry) {
	r := n.round
	if r == nil || collect.Token != r.token {
		return // a round that it has given up
	}
	for _, e := range entries {
		r.entries[e.Process.ID] = e
		if answered := e.Header.Token == r.token; answered || e.HasDeparted() || e.State != snapshot.Running {
			if r.settled[e.Process.ID] = true; answered {
				r.lastAnswer = n.now
			}
		}
	}
	r.state, r.effort, r.quiet = waiting, n.now-r.asked, r.asked-r.lastAnswer
	hurried := r.awaitsAnyone(n.own.Snapshot, n.pace)
	if hurried && (n.consult == nil || n.now < n.consult.hurry) {
		return
	}
	excuse := ""
	if hurried {
		excuse = "it has not had time to answer"
	} else if n.backAt != 0 && n.now-n.backAt < membership.Overdue(n.own.Snapshot) {
		excuse = "the store has only just come back"
	}
	r.state = concluding
	n.do(n.conclude(r, excuse))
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
	return expected > 0 && r.quiet < p.Grace()
}
