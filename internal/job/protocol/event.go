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
	// Reply is the outcome of a Request.
	Reply struct {
		Request Request
		// Store names the one that is now in use. If that has changed, or Err is set, the rest means nothing.
		Store string
		Err   error
		// Won is the answer to a Claim.
		Won     bool
		Inbox   Inbox
		Entries []Entry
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
	Extended *time.Duration
	// Stragglers are a new list of the first rank's, which is not for the node.
	Stragglers *[]snapshot.Straggler
	// Disputed is a new question of the first rank's to this process, and no more for the node.
	Disputed *snapshot.Disputed
}

// Action is a Request, a Directive, Consulted or Done.
type Action any

// Request is for the store: one of the types below.
type Request interface{ isRequest() }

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
	Unregister struct{}
)

func (Poll) isRequest()         {}
func (Publish) isRequest()      {}
func (ReportDeaths) isRequest() {}
func (Claim) isRequest()        {}
func (Collect) isRequest()      {}
func (Conclude) isRequest()     {}
func (PostOrder) isRequest()    {}
func (Depart) isRequest()       {}
func (Unregister) isRequest()   {}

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
	// Judged passes on each finding that is not calm, and the one after the last.
	Judged struct {
		Key   string
		Level Level
		Verdict
		Role Role
	}
	// Note prints a line that is no finding.
	Note struct{ Message string }
	// Warn prints a finding that ends nothing.
	Warn struct{ Message string }
	// Slow tells the host that a rank has begun or ceased to be a straggler. With a label, that is printed too.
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
func (Slow) isDirective()       {}
func (Fail) isDirective()       {}

// Consulted says that the watchdog has had all the directives that are to be had.
type Consulted struct{}

// Done says that the store has been told, or cannot be.
type Done struct{}
