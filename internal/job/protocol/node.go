package protocol

import (
	"fmt"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Time is how long the process has been running, less the time that it spent stopped.
type Time = time.Duration

// Config is what a node is told once.
type Config struct {
	Origin  string
	Aliases []string
	// Tolerant leaves the ranks of a job that has lost one until their timeout to recover.
	Tolerant bool
	// Inspects says that a finding that asks for it is followed by a snapshot with an inspection.
	Inspects bool
	// Stores are in order of preference.
	Stores []Store
}

// Store describes one to a node.
type Store struct {
	Name string
	// Unproven says that it may not be shared. It is given up while no other host is seen in it.
	Unproven bool
	// Quiet says that its troubles are not worth a note.
	Quiet bool
}

// nodeState is where a node is in its life.
type nodeState int

const (
	running nodeState = iota
	// ordered: it has told its watchdog to follow a peer that has ended.
	ordered
	// ended: its watchdog has acted. It still publishes, and runs again if the process recovers.
	ended
	// left: it only finishes its last writes.
	left
)

// Node is one process's part in the protocol. One goroutine at a time may use it.
type Node struct {
	config   Config
	state    nodeState
	sessions []*session

	now  Time
	own  Observed
	seen Time
	pace Pace

	holds
	// announced and doomedBy are the keys of the findings that it has printed and failed for.
	announced          []string
	doomedBy, sparedBy string
	// timedOut is that of the failure for which it has ended.
	timedOut bool
	// judged says that the watchdog has a finding that it must be told to forget.
	judged bool
	// consult is nil unless the watchdog waits for Consulted.
	consult *consultation
	// parting says that it waits for Done.
	parting, stranded bool
	leases            int

	actions []Action
}

type consultation struct{ began, hurry, limit Time }

// NewNode returns a node that has touched no store.
func NewNode(config Config) *Node {
	n := &Node{config: config}
	for i, store := range config.Stores {
		n.sessions = append(n.sessions, &session{Node: n, Store: store, index: i})
	}
	return n
}

// Step takes in one event. The actions are valid until the next.
func (n *Node) Step(now Time, event Event) []Action {
	n.now, n.actions = now, n.actions[:0]
	switch e := event.(type) {
	case Observed:
		n.observe(e)
	case Tick:
		n.tick()
	case Consult:
		n.consult = &consultation{now, now + e.Limit/2, now + e.Limit}
		n.announceEarly()
		n.tick()
	case End:
		n.end(e)
	case Leave:
		n.leave()
	case Reply:
		n.sessions[e.Store].receive(e)
	}
	n.chooseStore()
	for _, s := range n.sessions {
		s.proceed()
	}
	n.answerWatchdog()
	return n.actions
}

// TickInterval is the time until the next Tick is due.
func (n *Node) TickInterval() time.Duration {
	const consultGap, alertFor, smallJob = 5 * time.Millisecond, 5 * time.Second, 1024
	interval := n.pace.poll()
	for _, s := range n.sessions {
		switch {
		case n.awaitsDumps():
			return n.pace.alertPoll()
		case n.consult != nil:
			return consultGap
		case s.round != nil:
			interval = min(interval, s.round.pause(n.pace))
		case s.lease.Token != "" && n.now-s.leaseSeen < alertFor && n.own.Snapshot.JobSize() <= smallJob:
			interval = min(interval, n.pace.alertPoll())
		}
	}
	return interval
}

// HasStrandedPeers reports whether the process has ended its job, and some may never learn of it.
func (n *Node) HasStrandedPeers() bool { return n.stranded }

// IsHopeless reports whether the latest finding has a proof, so that the next round must learn of work in hand.
func (n *Node) IsHopeless() bool {
	s := n.active()
	return s != nil && s.finding != nil && s.finding.Proof != ""
}

// Run is the latest finding's, with the store that it came from. It is empty while there is none.
func (n *Node) Run() (name string, store int) {
	if s := n.active(); s != nil && s.finding != nil {
		return s.finding.Run, s.index
	}
	return "", 0
}

func (n *Node) do(action Action) { n.actions = append(n.actions, action) }

func (n *Node) note(format string, args ...any) { n.do(Note{fmt.Sprintf(format, args...)}) }

func (n *Node) tick() {
	n.expireHold()
	for _, s := range n.sessions {
		s.tick()
	}
}

// condition is the part of a snapshot whose changes are news to other processes.
type condition struct {
	state              snapshot.State
	stalled            bool
	faults, stragglers int
	phase              string
	budget             int64
	inspected, dumped  bool
	idle               bool
}

func conditionOf(snap *snapshot.Snapshot) condition {
	c := condition{state: snap.State, stalled: snap.Stall != nil, faults: len(snap.Faults), stragglers: len(snap.Stragglers), inspected: snap.Inspection != nil, dumped: snap.GPUDump != nil, idle: snap.WorkInHand() == ""}
	if snap.Phase != nil {
		c.phase, c.budget = snap.Phase.Name, snap.Phase.BudgetMs
	}
	return c
}

func (n *Node) observe(now Observed) {
	before := n.own
	n.own, n.seen, n.pace = now, n.now, Pace(now.Patience)
	if before.Snapshot == nil {
		return
	}
	if now.Recoveries != before.Recoveries && n.state != left {
		n.state, n.stranded = running, false
	}
	// A watchdog that spares work in hand drops the order once the program has made its groups anew.
	if n.state == ordered && now.Snapshot.HasNewGroup(before.Snapshot) {
		n.state = running
	}
	changed := conditionOf(now.Snapshot) != conditionOf(before.Snapshot) || now.Recoveries != before.Recoveries
	for _, s := range n.sessions {
		s.dirty = s.dirty || changed || now.Patience != before.Patience || len(now.Snapshot.Groups) != len(before.Snapshot.Groups)
		// Phases that come and go in a healthy job wait for the next tick, and bring about no round.
		if changed && (now.Snapshot.IsTroubled() || s.finding != nil) {
			s.wanted = s.lastRound + 1
			s.tick()
		} else if now.Patience != before.Patience || changed && before.Snapshot.IsTroubled() {
			s.tick()
		}
	}
}

// active is the first session that is or may soon be online, or nil.
func (n *Node) active() *session {
	for _, s := range n.sessions {
		if s.state != offline && s.state != isolated {
			return s
		}
	}
	return nil
}

// chooseStore opens the active session, and closes those after it.
func (n *Node) chooseStore() {
	active := n.active()
	if active == nil || n.state == left {
		return
	}
	if active.state == closed {
		active.open()
	}
	for _, s := range n.sessions[active.index+1:] {
		if s.state != closed && active.state == online && !n.parting {
			s.close()
		}
	}
}

// hasWaited reports whether some work has by now made no progress for d.
func (n *Node) hasWaited(d time.Duration) bool {
	group, age := n.own.Snapshot.LongestWait()
	return group != nil && age+n.own.Age+n.now-n.seen >= d
}

func (n *Node) answerWatchdog() {
	if c := n.consult; c != nil && (n.now >= c.limit || n.isAdvised()) {
		n.consult = nil
		n.do(Consulted{})
	}
	if n.parting && !slices.ContainsFunc(n.sessions, func(s *session) bool { return len(s.outbox) > 0 }) {
		n.parting = false
		n.do(Done{})
	}
}

// isAdvised reports whether a hurried round could add nothing to what the watchdog knows.
func (n *Node) isAdvised() bool {
	s := n.active()
	switch {
	case s != nil && n.awaitsDumps():
		return s.finding != nil && s.finding.Dumped
	case s == nil || n.state != running || n.isExtended() || n.isHeld():
		return true
	case s.wanted > s.known.Result:
		return false
	}
	return s.finding != nil && s.finding.Text != "" || s.resultSeen >= n.consult.began && s.known.Result > 0
}

// follow has the watchdog act because a peer's has.
func (n *Node) follow(failure Fail) {
	if n.state == running && n.own.Snapshot.State == snapshot.Running {
		n.state = ordered
		n.announceEarly()
		n.do(failure)
	}
}

// end publishes the evidence, and orders the run to end unless that was a peer's decision.
func (n *Node) end(e End) {
	if n.state == left {
		return
	}
	own := n.own.Snapshot
	decided := n.state == running && endsTheJob(own, n.config.Tolerant)
	if n.parting = true; e.Recoveries == n.own.Recoveries {
		n.state, n.stranded, n.timedOut = ended, decided, e.TimedOut
	}
	for _, s := range n.sessions {
		if s.state == closed {
			continue
		}
		// Processes that fail together pick the same name, so one order serves them all.
		if f := s.finding; decided && f != nil {
			name := fmt.Sprintf("%s-%s-%s-%d", OrderKind, s.findingToken, f.Run, e.Recoveries)
			s.send(PostOrder{name, Order{f.Run, Fail{describe(own.Process) + " has failed: " + e.Reason, e.TimedOut}, e.Recoveries}})
		}
		if s.send(s.publication()); decided {
			s.send(Depart{FailureKind})
		}
	}
}

// leave keeps the entry for peers that may yet wait for this process.
func (n *Node) leave() {
	n.state, n.parting = left, true
	for _, s := range n.sessions {
		if s.state == closed {
			continue
		}
		if s.send(s.publication()); n.own.Snapshot.State == snapshot.Off {
			continue
		}
		if s.send(Depart{DepartureKind}); n.own.Snapshot.ExitedCleanly() {
			s.send(Unregister{})
		}
	}
}

// endsTheJob reports whether a failed process takes its peers with it.
func endsTheJob(snap *snapshot.Snapshot, tolerant bool) bool {
	return !tolerant || snap.Stall != nil && snap.Stall.TimedOut
}

func describe(p snapshot.Process) string {
	where := fmt.Sprintf("pid %d on %s", p.PID, report.Printable(p.Host))
	if p.Rank == snapshot.Unknown {
		return where
	}
	return fmt.Sprintf("rank %d (%s)", p.Rank, where)
}
