package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Condition is one word for how a process is doing. The values are part of the commands' output.
type Condition string

// The conditions.
const (
	Idle      Condition = "idle"
	Working   Condition = "working"
	InPhase   Condition = "phase"
	Held      Condition = "held" // stalled, with its deadlines put off
	Stalled   Condition = "stalled"
	Failed    Condition = "failed"
	Stopped   Condition = "stopped"
	Silent    Condition = "silent"
	Dead      Condition = "dead"
	Exited    Condition = "exited"
	Unwatched Condition = "unwatched"
)

// Conditions lists them all.
var Conditions = []Condition{Idle, Working, InPhase, Held, Stalled, Failed, Stopped, Silent, Dead, Exited, Unwatched}

// ProcessStatus is one process as an operator sees it.
type ProcessStatus struct {
	ID string `json:"id"`
	// Rank is null when it is not known.
	Rank      *int      `json:"rank"`
	Host      string    `json:"host"`
	PID       int       `json:"pid"`
	Condition Condition `json:"state"`
	Detail    string    `json:"detail,omitempty"`
	// Collectives and Transfers are those finished, in all of its groups.
	Collectives uint64 `json:"collectives"`
	Transfers   uint64 `json:"transfers"`
	// StalledMs is the age of its stall, and HeardMs that of all these facts.
	StalledMs  int64 `json:"stalled_ms"`
	HeardMs    int64 `json:"heard_ms"`
	ExtendedMs int64 `json:"extended_ms"`
	// SinceProgressMs is the time since it last finished watched work.
	SinceProgressMs int64 `json:"since_progress_ms"`
	// Pace is the collectives and transfers that its GPUs have lately finished in a second.
	Pace float64 `json:"pace"`
	// Engine is set for a process of an inference engine.
	Engine *EnginePart `json:"engine,omitempty"`

	// HoldsUp says that it is stopped, and that a server or a peer has stalled for it.
	HoldsUp bool `json:"-"`
}

// EnginePart is a process's part in an inference engine.
type EnginePart struct {
	Name    string `json:"name"`
	Replica int    `json:"replica"`
	// Core says that it has no rank, and hands the workers their steps.
	Core bool `json:"core"`
}

func processStatus(e *membership.Member, header *protocol.Header, now time.Time) ProcessStatus {
	heard := max(0, now.UnixMilli()-e.TakenAt)
	p := ProcessStatus{
		ID: e.Process.ID, Host: e.Process.Host, PID: e.Process.PID,
		HeardMs: heard, ExtendedMs: max(0, header.ExtendedMs-heard), SinceProgressMs: e.SinceProgressMs,
	}
	p.Condition, p.Detail = condition(e)
	if p.Condition == Stalled && (header.Held || p.ExtendedMs > 0) {
		p.Condition = Held
	}
	if e.Server != nil {
		p.Engine = &EnginePart{e.Server.Engine, e.Server.Replica, e.Server.Schedules}
	}
	if e.Timing != nil {
		p.Pace = e.Timing.Pace
	}
	if e.Stall != nil {
		p.StalledMs = e.Stall.AgeMs
	}
	rank := e.Process.Rank
	for i := range e.Groups {
		group := &e.Groups[i]
		if rank == snapshot.Unknown {
			rank = group.GlobalRank
		}
		p.Collectives += group.Finished
		p.Transfers += group.FinishedTransfers()
	}
	if rank != snapshot.Unknown {
		p.Rank = &rank
	}
	return p
}

func condition(m *membership.Member) (Condition, string) {
	snap, liveness, trouble := m.Snapshot, m.Liveness(), ""
	if len(snap.Faults) > 0 {
		trouble = snap.Faults[0].Message
	} else if snap.Stall != nil {
		trouble = snap.Stall.Message
	}
	switch {
	case snap.State == snapshot.Off:
		return Unwatched, "watching is off: " + snap.OffReason
	case snap.State == snapshot.Exited && snap.ExitCode != nil:
		return Exited, fmt.Sprintf("exit code %d", *snap.ExitCode)
	case snap.State == snapshot.Exited:
		return Exited, ""
	case snap.State == snapshot.Ended || len(snap.Faults) > 0:
		return Failed, trouble
	case liveness == diagnose.Dead:
		return Dead, ""
	case liveness == diagnose.Stopped:
		return Stopped, "by a signal or a debugger"
	case liveness == diagnose.Silent:
		return Silent, cmp.Or(m.Excuse, "it no longer reports")
	case snap.Stall != nil:
		return Stalled, trouble
	case snap.Phase != nil && snap.Phase.BudgetMs >= snapshot.NoLimitMs:
		return InPhase, fmt.Sprintf("%q, for %s", snap.Phase.Name, millis(snap.Phase.ElapsedMs).Round(time.Second))
	case snap.Phase != nil:
		return InPhase, fmt.Sprintf("%q, %s of %s", snap.Phase.Name, millis(snap.Phase.ElapsedMs).Round(time.Second), millis(snap.Phase.BudgetMs))
	case snap.Step() != nil:
		return Working, "in " + snap.Step().Name
	case snap.Server != nil && snap.Server.Busy:
		return Working, ""
	case snap.AwaitedRequest() != nil:
		return Idle, "waiting for a request"
	case snap.GPUWait != nil, len(snap.HostCalls)+len(snap.Replays) > 0, slices.ContainsFunc(snap.Groups, func(g snapshot.Group) bool { return len(g.Pending) > 0 }):
		return Working, ""
	}
	return Idle, ""
}
