package cluster

import (
	"context"
	"strconv"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/store"
)

// A notice never changes once posted, so one listing tells a rank whether anything is new.
// Its name is one of these kinds, a hyphen, and a number or (for an order) any text.
const (
	callNotice      = "call"
	resultNotice    = "result"
	departureNotice = "left"
	extensionNotice = "extend"
	orderNotice     = "end"
	endingNotice    = "ending"
)

func noticeName(kind string, number uint64) string {
	return kind + "-" + strconv.FormatUint(number, 10)
}

func splitNotice(name string) (kind string, number uint64) {
	kind, rest, _ := strings.Cut(name, "-")
	if number, err := strconv.ParseUint(rest, 10, 63); err == nil {
		return kind, number
	}
	return kind, 0
}

// call asks every rank for a fresh snapshot. Posting it first is the lease to diagnose.
type call struct {
	Holder snapshot.Process `json:"holder"`
}

// result answers the call with the same number.
type result struct {
	Findings []finding `json:"findings,omitempty"`
	// Departed says that a running process shares a group with one that has exited or died.
	Departed bool `json:"departed,omitempty"`
	// RestMs is the least time before the next call, and AgainMs the time if nothing changes.
	RestMs  int64 `json:"rest_ms"`
	AgainMs int64 `json:"again_ms"`
}

// finding is the diagnosis of one circle of processes.
type finding struct {
	// Key stands for the kind and the culprits, and Since is the call that first found them.
	Key   string `json:"key"`
	Since uint64 `json:"since"`
	// Text is empty when there is nothing to print.
	Text string `json:"text,omitempty"`
	// Summary is the reason that the doomed give for failing.
	Summary string `json:"summary,omitempty"`
	// Proof stands for the positions that a proven verdict rests on.
	Proof   string `json:"proof,omitempty"`
	Overrun bool   `json:"overrun,omitempty"`
	HeldMs  int64  `json:"held_ms,omitempty"`
	// Ended says which process of the circle collwatch has ended, if any.
	Ended string `json:"ended,omitempty"`

	// Told is the circle, and Bound the part of it that is joined through groups.
	Told  audience `json:"told"`
	Bound audience `json:"bound,omitzero"`
	// Doomed is set once two results in a row have the same Proof.
	Doomed audience `json:"doomed,omitzero"`
	Held   audience `json:"held,omitzero"`
	// Expecting wait for a request from a rank that is not idle.
	Expecting audience `json:"expecting,omitzero"`
}

func (f finding) id() string { return f.Key + "-" + strconv.FormatUint(f.Since, 10) }

// order tells processes to take their action now.
type order struct {
	To     audience `json:"to"`
	From   string   `json:"from"`
	Reason string   `json:"reason"`
	// Verdict and VerdictID are for a rank that gets the order before the result.
	Verdict   string `json:"verdict,omitempty"`
	VerdictID string `json:"verdict_id,omitempty"`
}

// extension puts off deadlines, in place of any extension before it.
type extension struct {
	To         audience `json:"to"`
	DurationMs int64    `json:"duration_ms"`
	// Witness is set if some ranks had not reported. They take it up while that process runs.
	Witness string `json:"witness,omitempty"`
}

// board is one listing of the notices. Numbers are the highest of their kind, or 0.
type board struct {
	names                   []string
	call, result, extension uint64
	// departure is one more than the latest call that a departing process had seen.
	departure uint64
	orders    []string
}

func (j Job) board(ctx context.Context) (board, error) {
	names, err := j.names(ctx, store.Notices)
	b := board{names: names}
	for _, name := range names {
		switch kind, number := splitNotice(name); kind {
		case callNotice:
			b.call = max(b.call, number)
		case resultNotice:
			b.call, b.result = max(b.call, number), max(b.result, number)
		case departureNotice:
			b.departure = max(b.departure, number)
		case extensionNotice:
			b.extension = max(b.extension, number)
		case orderNotice:
			b.orders = append(b.orders, name)
		}
	}
	return b, err
}

func (b board) hasOpenCall() bool { return b.call > b.result }

// hasNewDeparture reports a departure that no result can have taken into account.
func (b board) hasNewDeparture() bool { return b.departure > b.result }

// outdated lists what nobody needs once call number has its result.
func (b board) outdated(number uint64) []string {
	var names []string
	for _, name := range b.names {
		if kind, n := splitNotice(name); kind != orderNotice && kind != extensionNotice && n+1 < number {
			names = append(names, name)
		}
	}
	return names
}

// postDeparture follows the departed process's last entry, which the next call will read.
func (j Job) postDeparture(ctx context.Context) (board, error) {
	b, err := j.board(ctx)
	if err == nil && b.departure <= b.call {
		_, err = j.post(ctx, noticeName(departureNotice, b.call+1), struct{}{})
	}
	return b, err
}
