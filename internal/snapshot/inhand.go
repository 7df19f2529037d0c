package snapshot

import (
	"fmt"
	"slices"
)

// Doing is what a process was seen at over a moment. An Activity leaves Idle out.
type Doing string

// What a process can be doing.
const (
	Idle      Doing = "idle"
	Computing Doing = "computing"
	Reading   Doing = "reading"
	Writing   Doing = "writing"
)

// Activity is a look at a process and its children from outside.
type Activity struct {
	// Own counts the CPU of the main thread alone, since NCCL's threads spin while they wait.
	Own Doing `json:"own,omitempty"`
	// ThreadWorks says that another of its Python threads uses the CPU.
	ThreadWorks bool `json:"thread_works,omitempty"`
	// Joins says that the main thread only waits for another, as in a backward pass.
	Joins bool `json:"joins,omitempty"`
	// Child is the pid of one of its Children that is ChildDoes.
	Children  int   `json:"children,omitempty"`
	Child     int   `json:"child,omitempty"`
	ChildDoes Doing `json:"child_does,omitempty"`
	// File is one that the process or a child has open, and has lately written to.
	File string `json:"file,omitempty"`
}

// IsBlocked reports whether the process stands behind watched work or has lost its GPU, as far as it can tell by itself.
func (s *Snapshot) IsBlocked() bool {
	return s.standsBehindWork() || slices.ContainsFunc(s.Faults, func(f Fault) bool { return f.Kind == DeviceFault })
}

func (s *Snapshot) standsBehindWork() bool {
	has := func(states ...WorkState) bool {
		return slices.ContainsFunc(s.Groups, func(g Group) bool {
			return !g.Left && slices.ContainsFunc(g.Pending, func(w Work) bool { return !w.Background && slices.Contains(states, w.State) })
		})
	}
	onHost := len(s.HostCalls) > 0 || has(Launching, Blocked)
	onGPU := (len(s.Replays) > 0 || has(Queued, Started, Reached, Replaying)) && (s.GPUWait != nil || !s.SeesGPUWaits)
	// Between its steps, an engine's worker only waits for the next.
	serves := s.Server != nil && (s.Server.Step != nil || s.JobSize() > 1)
	return (onHost || onGPU || serves) && s.SinceProgressMs >= s.IntervalMs/10
}

// OnlyReceives reports whether the process has work in flight, and all of it is receives that are on the GPU.
func (s *Snapshot) OnlyReceives() (some bool) {
	for _, group := range s.Groups {
		for _, work := range group.Pending {
			if work.State != Queued && work.State != Started || slices.ContainsFunc(work.Ops, func(op Op) bool { return op.Kind != Recv }) {
				return false
			}
			some = true
		}
	}
	return some
}

// IsInPhase reports whether the process is in a phase, and within its budget.
func (s *Snapshot) IsInPhase() bool { return s.Phase != nil && s.Phase.ElapsedMs < s.Phase.BudgetMs }

// NotLookedAt is the work in hand of a blocked process until it has an Activity.
const NotLookedAt = "has yet to be looked at"

// WorkInHand says what would be lost if the process were ended now, as a phrase that follows its
// name. It is empty only for a process that is blocked, and has been seen to do nothing else.
func (s *Snapshot) WorkInHand() string {
	switch a := s.Activity; {
	case s.IsInPhase():
		return fmt.Sprintf("is in the phase %q", s.Phase.Name)
	case !s.IsBlocked():
		return "is not seen to wait"
	case a == nil:
		return NotLookedAt
	case a.File != "":
		return fmt.Sprintf("is writing %q", a.File)
	case a.Own == Writing:
		return "is writing"
	case a.Own != "" && !s.standsBehindWork():
		return "is " + string(a.Own)
	case a.ThreadWorks:
		return "has a thread at work"
	case a.ChildDoes != "":
		return fmt.Sprintf("has a child, pid %d, that is %s", a.Child, a.ChildDoes)
	case s.GPUWait != nil && s.GPUWait.Background && !a.Joins && s.Server == nil:
		return "waits only in the background"
	}
	return ""
}
