package snapshot

import "time"

// Server is the state of a process that is part of an inference engine.
type Server struct {
	// Engine is a name such as "vLLM".
	Engine string `json:"engine"`
	// ID is shared by the processes that one command to serve has started, and Replica numbers its data-parallel copies.
	ID      string `json:"id"`
	Replica int    `json:"replica,omitempty"`
	// Schedules says that the process has no GPU: it hands each step to its replica's workers, and waits for them.
	Schedules bool `json:"schedules,omitempty"`
	// TimeoutMs is the time that a step may take, or 0 while none applies.
	TimeoutMs int64 `json:"timeout_ms,omitempty"`

	// Step is nil while the process is between two, or idle. Busy is also set just after one.
	Step   *Step   `json:"step,omitempty"`
	Busy   bool    `json:"busy,omitempty"`
	Raised *Raised `json:"raised,omitempty"`
}

// Step is a call of one of the engine's functions that has not returned.
type Step struct {
	Name string `json:"name"`
	// AgeMs is the time in which nothing inside it has finished.
	AgeMs int64 `json:"age_ms"`
	// Starting says that it loads or compiles, and has no deadline.
	Starting bool `json:"starting,omitempty"`
}

// Raised is an exception that ended a step. The process lives on, so the engine has caught it.
type Raised struct {
	// Exception is its type and line. Its message may quote a request, and is left out.
	Exception string `json:"exception"`
	AgeMs     int64  `json:"age_ms"`
	// AfterMs is how long the step had stood still by then.
	AfterMs int64 `json:"after_ms,omitempty"`
}

// Step returns the one that the process is in, or nil.
func (s *Snapshot) Step() *Step {
	if s.Server == nil {
		return nil
	}
	return s.Server.Step
}

// Schedules is as in Server.
func (s *Snapshot) Schedules() bool { return s.Server != nil && s.Server.Schedules }

// WaitForWorkers is how long the process has been waiting for those that it has handed a step.
func (s *Snapshot) WaitForWorkers() (age time.Duration, waits bool) {
	if step := s.Step(); step != nil && s.Schedules() {
		return time.Duration(step.AgeMs) * time.Millisecond, true
	}
	return 0, false
}
