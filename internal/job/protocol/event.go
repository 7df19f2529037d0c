package protocol

import (
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Event is one of the types below.
type Event interface{ isEvent() }

type (
	// Tick comes every Node.TickInterval, after an Observed.
	Tick struct{}
	// Observed is the watchdog's present state. A node needs one before any other event.
	Observed struct {
		Snapshot *snapshot.Snapshot
		// Age is that of the snapshot, which differs from a fresh one only in its ages.
		Age time.Duration
		// Patience is the shortest warn threshold in force, and Timeout the process's own.
		Patience, Timeout time.Duration
		// Recoveries counts the times that the process has run again after a failure.
		Recoveries int
	}
	// Consult asks for a current verdict before the watchdog acts. Consulted answers it.
	Consult struct{ Limit time.Duration }
	// End says that the watchdog has taken its action. Done answers it.
	End struct {
		Fail
		// Recoveries is from when it acted. The process may have run again since.
		Recoveries int
	}
	// Leave says that the process exits, or is no longer watched. Done answers it.
	Leave struct{}
	// Reply is the outcome of a Call. With Err set, the rest is empty.
	Reply struct {
		Call
		Err error
		// OK is the answer to a Claim or a Count.
		OK      bool
		Inbox   Inbox
		Entries []Entry
		// Warning is what a Review or an Unregister has found.
		Warning string
	}
)

func (Tick) isEvent()     {}
func (Observed) isEvent() {}
func (Consult) isEvent()  {}
func (End) isEvent()      {}
func (Leave) isEvent()    {}
func (Reply) isEvent()    {}

// Inbox answers a Poll. It has the messages that were not known, as far as they can be read.
type Inbox struct {
	Listing
	Lease *Lease
	// LeaderLost says that the holder of the lease is on this host, and dead or stopped.
	LeaderLost bool
	// Result has the shard about this process.
	Result *Result
	Orders []Order
	// Extended is what is left of a new extension that is about this process.
	Extended   *time.Duration
	Stragglers *[]snapshot.Straggler
}

// Action is a Call, a Directive, Consulted or Done.
type Action any

// Call is a request to one of the node's stores.
type Call struct {
	Store   int
	Request Request
}

// Request is one of the types below.
type Request any

type (
	// Poll lists the messages, and reads those that are not in Known. Leader is the known lease's holder.
	Poll struct {
		Known  Listing
		Leader snapshot.Process
	}
	// Publish writes the process's entry, with a fresh snapshot.
	Publish struct {
		Header
		// Register also marks the process and its host as present.
		Register bool
		// Brief leaves out the history that only a round needs.
		Brief bool
	}
	// Count asks whether the store knows of more than N hosts, or else processes.
	Count struct {
		Hosts bool
		N     int
	}
	// ReportDeaths publishes the last records of processes that have died on this host.
	ReportDeaths struct{ Origin string }
	// Claim tries to create a lease.
	Claim struct {
		Round uint64
		Lease Lease
	}
	// Collect reads the entries of all processes but those in Settled.
	Collect struct {
		Token   string
		Settled map[string]bool
	}
	// Conclude posts a result after its shards, which are by name, and removes older rounds.
	Conclude struct {
		Round  uint64
		Result Result
		Shards map[string]*Shard
	}
	// PostOrder posts an order, unless there is one of that name.
	PostOrder struct {
		Name  string
		Order Order
	}
	// Depart posts a departure or a failure for the next round.
	Depart struct{ Kind string }
	// Unregister ends a clean exit. The last process out removes the job.
	// With Withdraw, the process lives on, and takes its entry out of a store that it no longer needs.
	Unregister struct{ Withdraw bool }
	// Review compares the entries of a run that is not in trouble. It may take long, and nothing waits for it.
	Review struct{}
	// Sweep removes what other jobs have abandoned. It may take long, and nothing waits for it.
	Sweep struct{}
)

// Directive is for the watchdog: one of the types below.
type Directive interface{ isDirective() }

type (
	// Hold puts off every deadline until For from now, in place of Source's last hold.
	Hold struct {
		Source string
		For    time.Duration
	}
	// Restart gives all unfinished work a fresh age, once what it waited for is over.
	Restart struct{}
	// Expect starts the clock on the idle waits for a request that have lasted for Age.
	// A negative Age stops it again.
	Expect struct{ Age time.Duration }
	// Progressed says that some rank of the job finished watched work this long Ago.
	Progressed struct{ Ago time.Duration }
	// Announce prints a new verdict, and passes it to the host. It is stale if the process has
	// got going since it answered, which the role helps to tell.
	Announce struct {
		Verdict string
		Role    Role
	}
	// Judged passes on each finding that asks for an inspection, and the one after the last. Store says where it came from.
	Judged struct {
		Finding
		Role  Role
		Store int
	}
	// Note prints a line that is no finding.
	Note struct{ Message string }
	// Warn prints a finding that ends nothing.
	Warn struct{ Message string }
	// Reviewed passes on the job's stragglers.
	Reviewed struct{ Stragglers []snapshot.Straggler }
	// Slow tells the host that one has begun or ceased to be. With a label, that is printed too.
	Slow struct{ Label, Message string }
	// Fail takes the process's action, whether or not its own work is overdue.
	Fail struct {
		Reason string `json:"reason"`
		// TimedOut says that some rank has had its whole timeout. Without it the end is early, and spares work in hand.
		TimedOut bool `json:"timed_out,omitempty"`
	}
)

func (Hold) isDirective()       {}
func (Restart) isDirective()    {}
func (Expect) isDirective()     {}
func (Progressed) isDirective() {}
func (Announce) isDirective()   {}
func (Judged) isDirective()     {}
func (Note) isDirective()       {}
func (Warn) isDirective()       {}
func (Reviewed) isDirective()   {}
func (Slow) isDirective()       {}
func (Fail) isDirective()       {}

// Consulted says that the watchdog has had all the directives that are to be had.
type Consulted struct{}

// Done says that the stores have been told, or cannot be.
type Done struct{}
