package protocol

import (
	"fmt"
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// stage is where a node is in its life.
type stage int

const (
	running stage = iota
	// ordered: it has told its watchdog to follow a peer that has ended.
	ordered
	// ended: its watchdog has acted, and no peer need learn of it. It still publishes, and runs again if the process recovers.
	ended
	// stranded: as ended, but it has ended its job, and some peers may never learn of it.
	stranded
	// left: it only finishes its last words.
	left
)

type life struct {
	stage stage
	// failure is what it last ended for.
	failure Fail
	// parting says that the watchdog waits for Done.
	parting bool
}

// HasStrandedPeers reports whether the process has ended its job, and some may never learn of it.
func (n *Node) HasStrandedPeers() bool { return n.stage == stranded }

// awaitsDumps reports whether the process has ended, and stays only for a verdict with every rank's kernels.
func (n *Node) awaitsDumps() bool {
	return (n.stage == ended || n.stage == stranded) && n.consult != nil && n.own.Snapshot.GPUDump != nil
}

func (n *Node) runAgain() { n.stage, n.failure = running, Fail{} }

// follow has the watchdog act because a peer's has.
func (n *Node) follow(failure Fail) {
	// A timeout outranks an early order, for which the watchdog may still be waiting.
	if n.own.Snapshot.State == snapshot.Running && (n.stage == running || n.stage == ordered && failure.TimedOut && !n.failure.TimedOut) {
		n.stage, n.failure = ordered, failure
		n.announceEarly()
		n.do(failure)
	}
}

// end publishes the evidence, and orders the run to end unless that was a peer's decision.
func (n *Node) end(e End) {
	if n.stage == left {
		return
	}
	own := n.own.Snapshot
	decided := n.stage == running && endsTheJob(own, n.config.Tolerant)
	if n.parting = true; e.Recoveries == n.own.Recoveries {
		if n.stage, n.failure = ended, e.Fail; decided {
			n.stage = stranded
		}
	}
	// Processes that fail together pick the same name, so one order serves them all.
	if f := n.finding; decided && f != nil {
		name := fmt.Sprintf("%s-%s-%s-%d", OrderKind, n.findingToken, f.Run, e.Recoveries)
		n.say(PostOrder{name, Order{f.Run, Fail{whoFailed(own) + ": " + e.Reason, e.TimedOut}, e.Recoveries}})
	}
	if n.say(n.publication()); decided {
		n.say(Depart{FailureKind})
	}
}

// orderPosted follows its own order, which reaches all of a run that has lately been seen whole.
func (n *Node) orderPosted() {
	if n.stage == stranded && n.finding != nil && n.finding.Complete && n.now-n.resultSeen < 4*n.pace.longestRest() {
		n.stage = ended
	}
}

// leave keeps the entry for peers that may yet wait for this process.
func (n *Node) leave() {
	n.stage, n.parting, n.round = left, true, nil
	if n.say(n.publication()); n.own.Snapshot.State == snapshot.Off {
		return
	}
	if n.say(Depart{DepartureKind}); n.own.Snapshot.ExitedCleanly() {
		n.say(Unregister{})
	}
}

// endsTheJob reports whether a failed process takes its peers with it.
func endsTheJob(snap *snapshot.Snapshot, tolerant bool) bool {
	return !tolerant || snap.Stall != nil && snap.Stall.TimedOut
}

// whoFailed names a process only for a fault of its own. Any other was merely the first to give up.
func whoFailed(snap *snapshot.Snapshot) string {
	if slices.ContainsFunc(snap.Faults, func(f snapshot.Fault) bool { return f.Kind == snapshot.DeviceFault }) {
		return describe(snap.Process) + " has failed"
	}
	return "the job has failed"
}

func describe(p snapshot.Process) string {
	where := fmt.Sprintf("pid %d on %s", p.PID, report.Printable(p.Host))
	if p.Rank == snapshot.Unknown {
		return where
	}
	return fmt.Sprintf("rank %d (%s)", p.Rank, where)
}
