package protocol

import (
	"encoding/hex"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// A message never changes once posted, so one listing tells a node whether anything is new.
// Its name is one of these kinds, a hyphen, and a number or (for an order or a hook) any text.
const (
	LeaseKind     = "lease"
	ResultKind    = "result"
	DepartureKind = "departure"
	FailureKind   = "failure"
	ExtensionKind = "extend"
	OrderKind     = "order"
	// HookKind is claimed by the one process of a run that starts the user's command.
	HookKind = "hook"
	// WarnedKind is claimed by the one process that warns of what a review has found.
	WarnedKind = "warned"
	// SlowKind lists the stragglers, in place of any list before it.
	SlowKind = "slow"
	// DisputeKind asks some processes where they issued calls that differ.
	DisputeKind = "dispute"
)

// MessageName joins a kind and a number.
func MessageName(kind string, number uint64) string {
	return kind + "-" + strconv.FormatUint(number, 10)
}

// SplitMessageName gives 0 for a name without a number.
func SplitMessageName(name string) (kind string, number uint64) {
	kind, rest, _ := strings.Cut(name, "-")
	if number, err := strconv.ParseUint(rest, 10, 62); err == nil {
		return kind, number
	}
	return kind, 0
}

// Listing is the messages in a store: the highest number of each kind, or 0, and the orders.
// A departure or a failure has the number of the first round that can see it.
type Listing struct {
	Lease, Result, Departure, Failure, Extension, Slow, Dispute uint64
	Orders                                                      []string
}

// NewListing passes over the names that it does not know.
func NewListing(names []string) (l Listing) {
	for _, name := range names {
		switch kind, number := SplitMessageName(name); kind {
		case LeaseKind:
			l.Lease = max(l.Lease, number)
		case ResultKind:
			l.Lease, l.Result = max(l.Lease, number), max(l.Result, number)
		case FailureKind:
			l.Departure, l.Failure = max(l.Departure, number), max(l.Failure, number)
		case DepartureKind:
			l.Departure = max(l.Departure, number)
		case ExtensionKind:
			l.Extension = max(l.Extension, number)
		case SlowKind:
			l.Slow = max(l.Slow, number)
		case DisputeKind:
			l.Dispute = max(l.Dispute, number)
		case OrderKind:
			l.Orders = append(l.Orders, name)
		}
	}
	return l
}

// InRound reports whether the latest lease has no result yet.
func (l Listing) InRound() bool { return l.Lease > l.Result }

// Header is what an entry says besides its snapshot.
type Header struct {
	Origin string `json:"origin,omitempty"`
	// Aliases are the scheduler's names for the job.
	Aliases []string `json:"aliases,omitempty"`
	// Token is that of the latest lease that the process had seen before it took the snapshot.
	Token string `json:"token,omitempty"`
	// Key and Proof are those of the latest finding about it.
	Key   string `json:"key,omitempty"`
	Proof string `json:"proof,omitempty"`
	// Held says that its deadlines are put off for the phases of the processes in HeldFor.
	Held    bool     `json:"held,omitempty"`
	HeldFor []string `json:"held_for,omitempty"`
	// Extension is the latest extension that it has read, and ExtendedMs the time left of it.
	Extension  uint64 `json:"extension,omitempty"`
	ExtendedMs int64  `json:"extended_ms,omitempty"`
	// TimedOut is that of the failure for which it has ended.
	TimedOut bool `json:"timed_out,omitempty"`
	// Recoveries counts the times that it has run again after a failure.
	Recoveries int `json:"recoveries,omitempty"`
	// Inspects says that it will add an inspection to its snapshot when a finding asks for one.
	Inspects bool `json:"inspects,omitempty"`
}

// Entry is a process's entry as a reader has it, with its times on the store's clock.
type Entry struct {
	membership.Member
	Header *Header
}

// Lease makes its holder the leader of a round, and asks every process for a fresh entry.
type Lease struct {
	Holder snapshot.Process `json:"holder"`
	// Token is new with each lease. Numbers are not, since a store can lose its contents.
	Token string `json:"token"`
}

// Result ends the round of the same number.
type Result struct {
	Token string `json:"token"`
	// Departed says that a running process shares a group with one that has departed.
	Departed bool `json:"departed,omitempty"`
	// RestMs is the least time before the next round, and AgainMs the time if nothing changes.
	RestMs  int64 `json:"rest_ms"`
	AgainMs int64 `json:"again_ms"`
	// Digits is how much of a process's ID names its shard. With 0, the only one is in here.
	Digits int `json:"digits,omitempty"`
	Shard
}

// Shard is the part of a result that is about some processes.
type Shard struct {
	Findings []Finding `json:"findings,omitempty"`
	// Roles are by process ID.
	Roles map[string]Assignment `json:"roles,omitempty"`
}

// ShardName names the shard of a result that is about a process.
func (r *Result) ShardName(round uint64, process string) string {
	return MessageName(r.Token+"."+hex.EncodeToString([]byte(process[:min(r.Digits, len(process))])), round)
}

// Assignment is an index into a shard's findings, a Role, and the Header.Recoveries that it is meant for.
type Assignment [3]int

// Role is what a finding means for one process.
type Role int

// The parts of a role.
const (
	// Doomed: it is certain to wait in vain.
	Doomed Role = 1 << iota
	// Held: it waits for a phase.
	Held
	// Released: all that it was held for have been heard from.
	Released
	// Overrun: they have run past their budgets, so it gets no more time.
	Overrun
	// Expecting: it waits for a request from a rank that is not idle.
	Expecting
	// Ordered: collwatch has ended a peer.
	Ordered
	// Prints: it shows the whole verdict for its host.
	Prints
	// Named: it is a culprit or a suspect.
	Named
	// Troubled: it had a stall or a fault when it answered.
	Troubled
	// Spared: the wait is hopeless, but its work in hand keeps the run from ending early.
	Spared
)

// Level says how a run is doing.
type Level int

// The levels.
const (
	Calm Level = iota
	// Uneasy: it will soon be in trouble, so its processes inspect themselves.
	Uneasy
	Alarming
)

// Finding is the diagnosis of one run.
type Finding struct {
	// Run is the least ID of the run's processes.
	Run string `json:"run"`
	// Key stands for the kind and the culprits, and Proof for the positions that a proof rests on.
	Key   string `json:"key"`
	Proof string `json:"proof,omitempty"`
	Level Level  `json:"level,omitempty"`
	Verdict
	// Fail is for the doomed and the ordered, and Phases for the held.
	Fail
	Phases *Phases `json:"phases,omitempty"`
	// SinceProgressMs is the least of its processes', if any has a progress timeout.
	SinceProgressMs *int64 `json:"since_progress_ms,omitempty"`
	// Dumped says that no more dumps of a GPU will come.
	Dumped bool `json:"dumped,omitempty"`
	// Complete says that an order would reach every process that is left of the run.
	Complete bool `json:"complete,omitempty"`
}

// Verdict is empty when there is nothing to print.
type Verdict struct {
	Text string          `json:"text,omitempty"`
	JSON json.RawMessage `json:"json,omitempty"`
	// Early says that the next round will have stacks that this lacks.
	Early bool `json:"early,omitempty"`
	// NeedsDumps is as in diagnose.Verdict.
	NeedsDumps bool `json:"needs_dumps,omitempty"`
}

// Phases are some of the processes in one. Their budgets end between LeastMs and MostMs from now.
type Phases struct {
	Processes []string `json:"processes"`
	LeastMs   int64    `json:"least_ms"`
	MostMs    int64    `json:"most_ms"`
}

// Order tells the processes whose latest finding was about Run to take their action now.
type Order struct {
	Run string `json:"run"`
	Fail
	// Recoveries is the giver's. A process with more has got over this failure.
	Recoveries int `json:"recoveries,omitempty"`
}

// Extension is an operator's. It puts off deadlines, in place of any extension before it.
type Extension struct {
	// To lists the processes of a small job.
	To struct {
		IDs []string `json:"ids,omitempty"`
	} `json:"to"`
	DurationMs int64 `json:"duration_ms"`
	// Witness is set if some are not listed. They take it up while that process runs.
	Witness string `json:"witness,omitempty"`
}
