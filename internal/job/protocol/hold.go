package protocol

import (
	"math"
	"slices"
	"time"
)

// The sources of holds.
const (
	PhaseHold    = "phase"
	OperatorHold = "operator"
)

// maxHeldFor bounds the processes in a phase that a finding and an entry list.
const maxHeldFor = 8

// holds is what a node has told its watchdog about its deadlines.
type holds struct {
	// heldFor are the processes whose phases it waits for, until heldUntil at most.
	heldFor   []string
	heldUntil Time
	// recheck is when the first of their budgets ends.
	recheck Time

	extendedUntil Time
	// expecting says that its wait for a request has been found to be no idleness.
	expecting bool
}

func (n *Node) isHeld() bool     { return len(n.heldFor) > 0 }
func (n *Node) isExtended() bool { return n.now < n.extendedUntil }

// hold waits along with peers' phases. With afresh, those that it was held for are over.
func (n *Node) hold(phases *Phases, afresh bool) {
	if afresh {
		n.dropHold()
	}
	// Should no more be heard, the phase may have ended just in time.
	n.heldUntil = max(n.heldUntil, n.now+millis(phases.MostMs)+n.timeout())
	n.recheck = n.now + millis(phases.LeastMs)
	for _, id := range phases.Processes {
		if len(n.heldFor) < 2*maxHeldFor && !slices.Contains(n.heldFor, id) {
			n.heldFor = append(n.heldFor, id)
		}
	}
	n.do(Hold{PhaseHold, n.heldUntil - n.now})
}

// release ends a hold on news of the phases, and starts the clocks afresh if they ended in time.
func (n *Node) release(role Role, answered bool) {
	if n.recheck = math.MaxInt64; role&Released == 0 || !answered || !n.isHeld() {
		return
	}
	if n.dropHold(); role&Overrun == 0 {
		n.do(Restart{})
	}
	n.do(Hold{PhaseHold, 0})
}

func (n *Node) dropHold() { n.heldFor, n.heldUntil = nil, 0 }

// timeout is that of the stalled work.
func (n *Node) timeout() time.Duration {
	if group, _ := n.own.Snapshot.LongestWait(); group != nil {
		return millis(group.TimeoutMs)
	}
	return max(n.own.Timeout, 0)
}

func (n *Node) expireHold() {
	if n.now >= n.heldUntil {
		n.dropHold()
	}
}

func (n *Node) extend(d time.Duration) {
	n.extendedUntil, n.dirty = n.now+d, true
	n.do(Hold{OperatorHold, d})
	if d > 0 {
		n.note("an operator has put off every deadline for %s", d)
	} else {
		n.note("an operator has ended the extension of the deadlines")
	}
}

// expect spares a wait for a request that began after the round did.
func (n *Node) expect(expecting bool) {
	if expecting {
		n.do(Expect{n.pace.longestRest()})
	} else if n.expecting {
		n.do(Expect{-1})
	}
	n.expecting = expecting
}
