package protocol

import (
	"fmt"
	"time"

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
	// Store is the name of the one that it starts with, or empty if it has none.
	Store string
}

// Node is one process's part in the protocol. One goroutine at a time may use it.
type Node struct {
	config Config
	now    Time
	// own is the watchdog's state, as of seen.
	own  Observed
	seen Time
	pace Pace

	life
	link
	follower
	holds
	// round is nil unless it leads one, and leases counts those that it has tried for.
	round  *round
	leases int
	// consult is nil unless the watchdog waits for Consulted.
	consult *consultation

	actions []Action
}

type consultation struct{ began, hurry, limit Time }

// NewNode returns a node that has not touched its store.
func NewNode(config Config) *Node {
	n := &Node{config: config, follower: follower{knownIn: map[string]Listing{}}}
	if config.Store != "" {
		n.connect(config.Store)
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
		n.receive(e)
	}
	n.answerWatchdog()
	n.proceed()
	return n.actions
}

// TickInterval is the time until the next Tick is due.
func (n *Node) TickInterval() time.Duration {
	const consultGap, alertFor, smallJob = 5 * time.Millisecond, 5 * time.Second, 1024
	switch {
	case n.awaitsDumps():
		return n.pace.alertPoll()
	case n.consult != nil:
		return consultGap
	case n.round != nil:
		return min(n.pace.Poll(), n.round.pause(n.pace))
	case n.lease.Token != "" && n.now-n.leaseSeen < alertFor && n.own.Snapshot.JobSize() <= smallJob:
		return n.pace.alertPoll()
	}
	return n.pace.Poll()
}

// Finding is the latest about this process, or nil. Nobody may change it.
func (n *Node) Finding() *Finding { return n.finding }

func (n *Node) do(action Action) { n.actions = append(n.actions, action) }

func (n *Node) note(format string, args ...any) { n.do(Note{fmt.Sprintf(format, args...)}) }

func (n *Node) tick() {
	n.expireHold()
	n.allowed = everything
	if n.round != nil && n.round.state == waiting {
		n.round.state = due
	}
}

// condition is the part of a snapshot whose changes are news to other processes.
type condition struct {
	state                            snapshot.State
	faults, stragglers               int
	phase                            string
	budget                           int64
	stalled, inspected, dumped, idle bool
	disputed                         *snapshot.Disputed
}

func conditionOf(snap *snapshot.Snapshot) condition {
	c := condition{
		state: snap.State, faults: len(snap.Faults), stragglers: len(snap.Stragglers), disputed: snap.Disputed,
		stalled: snap.Stall != nil, inspected: snap.Inspection != nil, dumped: snap.GPUDump != nil, idle: snap.WorkInHand() == "",
	}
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
	recovered := now.Recoveries != before.Recoveries
	// A watchdog that spares work in hand drops an order once the program has made its groups anew.
	if recovered && n.stage != left || n.stage == ordered && now.Snapshot.HasNewGroup(before.Snapshot) {
		n.runAgain()
	}
	changed := recovered || conditionOf(now.Snapshot) != conditionOf(before.Snapshot)
	n.dirty = n.dirty || changed || now.Patience != before.Patience || len(now.Snapshot.Groups) != len(before.Snapshot.Groups)
	// Phases that come and go in a healthy job wait for the next tick, and bring about no round.
	if changed && (now.Snapshot.IsTroubled() || n.finding != nil) {
		n.wanted = n.lastRound + 1
		n.tick()
	} else if now.Patience != before.Patience || changed && before.Snapshot.IsTroubled() {
		n.tick()
	}
}

// hasWaited reports whether some work has by now made no progress for d.
func (n *Node) hasWaited(d time.Duration) bool {
	group, age := n.own.Snapshot.LongestWait()
	forWorkers, schedules := n.own.Snapshot.WaitForWorkers()
	return (group != nil || schedules) && max(age, forWorkers)+n.own.Age+n.now-n.seen >= d
}

func (n *Node) answerWatchdog() {
	if c := n.consult; c != nil && (n.now >= c.limit || n.isAdvised()) {
		n.consult = nil
		n.do(Consulted{})
	}
	if n.parting && len(n.lastWords) == 0 && n.inFlight == nil {
		n.parting = false
		n.do(Done{})
	}
}

// isAdvised reports whether a hurried round could add nothing to what the watchdog knows.
func (n *Node) isAdvised() bool {
	switch {
	case n.reach == storeless || n.reach == offline:
		return true
	case n.awaitsDumps():
		return n.finding != nil && n.finding.Dumped
	case n.stage != running || n.isExtended() || n.isHeld():
		return true
	case n.wanted > n.known.Result:
		return false
	}
	return n.finding != nil && n.finding.Text != "" || n.resultSeen >= n.consult.began && n.known.Result > 0
}
