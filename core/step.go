package core

import (
	"math"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// An inference engine works in steps. One that does not return is a stall, and between two the engine is idle.

const (
	// stepWork is the step's place among the host calls. No bracket has that number.
	stepWork WorkID = math.MaxUint64
	// stepBits is the part of a StepWord that holds the function.
	stepBits = 8
	// busyFor covers the moments between the steps of an engine that has requests.
	busyFor = 300 * time.Millisecond
	// echoesFor is how long further exceptions are taken to follow from the first.
	echoesFor = 10 * time.Second
)

// StepWord is all that the engine's hooks write: the number of steps begun, and below that
// the place from 1 in ServerSpec.Functions of the one that the process is in, or 0.
type StepWord uint64

func (w StepWord) function() int { return int(w % (1 << stepBits)) }
func (w StepWord) begun() uint64 { return uint64(w >> stepBits) }

// StepFunction is one of an engine's.
type StepFunction struct {
	Name string `json:"name"`
	// Loads says that it loads or compiles. Its calls are not counted as steps.
	Loads bool `json:"loads"`
}

// ServerSpec is a process's part in an engine.
type ServerSpec struct {
	snapshot.Server
	Functions []StepFunction `json:"functions"`
	// OwnTimeoutMs is the time after which the engine gives a step up, or 0 if it never does.
	OwnTimeoutMs int64 `json:"own_timeout_ms"`
	// KeepsWarn and KeepsTimeout say that the user has chosen those.
	KeepsWarn, KeepsTimeout bool `json:"-"`
}

type server struct {
	ServerSpec
	word      StepWord
	changedAt Time
	// warnIsOwn says that the process's warn threshold comes from the engine's timeout.
	warnIsOwn bool
	raisedAt  Time
}

func (s *server) timeout() time.Duration { return time.Duration(s.OwnTimeoutMs) * time.Millisecond }

// JoinServer makes the process part of an engine.
func (r *Registry) JoinServer(spec ServerSpec) {
	s := &server{ServerSpec: spec}
	if l := r.limitsOf(nil).before(OwnTimeout{After: s.timeout(), KeepsWarn: spec.KeepsWarn}); l.warnIsOwn {
		r.policy.Warn, s.warnIsOwn = l.warn, true
	}
	r.server = s
	r.revision++
}

// ObserveStep takes the present word. Most steps come and go between two looks.
func (r *Registry) ObserveStep(word StepWord) {
	s := r.server
	if word == s.word {
		if s.Busy && r.step() == nil && r.now-s.changedAt >= busyFor {
			s.Busy = false
			r.revision++
		}
		return
	}
	s.word, s.changedAt, s.Busy = word, r.now, true
	r.noteProgress()
	r.revision++
	delete(r.hostCalls, stepWork)
	if at := word.function(); at > 0 && at <= len(s.Functions) {
		r.hostCalls[stepWork] = &hostCall{wait: r.newWait(), kind: step, name: s.Functions[at-1].Name}
	}
}

// StepRaised notes the exception with which the present step ends.
func (r *Registry) StepRaised(exception string) {
	s := r.server
	if s.Raised != nil && r.now-s.raisedAt < echoesFor {
		return
	}
	s.Raised, s.raisedAt = &snapshot.Raised{Exception: exception}, r.now
	if call := r.step(); call != nil {
		s.Raised.AfterMs = (r.now - call.since).Milliseconds()
	}
	r.revision++
}

// UntilStepTimeout is the time that the present step has left, if it has a deadline.
func (r *Registry) UntilStepTimeout() (left time.Duration, limited bool) {
	call := r.step()
	if call == nil || r.isStarting() {
		return 0, false
	}
	timeout := r.stepTimeout()
	return call.since + timeout - r.now, timeout != Off
}

func (r *Registry) stepTimeout() time.Duration {
	return r.limitsOfStall((&hostCall{kind: step}).stall()).timeout
}

// DescribeStepTimeout is empty unless the process is part of an engine, and its steps have one.
func (r *Registry) DescribeStepTimeout() string {
	if r.server == nil || r.stepTimeout() == Off {
		return ""
	}
	return r.stepTimeout().String() + " in one step of " + r.server.Engine + "'s, once it has started"
}

func (r *Registry) step() *hostCall {
	if r.server == nil {
		return nil
	}
	return r.hostCalls[stepWork]
}

// isStarting is true while an engine may be loading or compiling, for which it allows any time. One
// with no timeout of its own may also compile in its first step.
func (r *Registry) isStarting() bool {
	s := r.server
	if s == nil {
		return false
	}
	inStep := r.step() != nil
	return s.word.begun() == 0 || inStep && s.Functions[s.word.function()-1].Loads ||
		inStep && s.word.begun() == 1 && s.timeout() == 0 && !s.KeepsTimeout
}

// inServer has a wait's limits follow the engine's timeout: upwards for all, and downwards for a step, which it would end anyway.
func (r *Registry) inServer(s stall, l limits) limits {
	if r.server == nil || r.server.timeout() == 0 || l.timeout == Off || s.is(idleness) {
		return l
	}
	own := r.server.timeout()
	isDefault := !r.server.KeepsTimeout && !l.ofGroup && !l.timeoutIsOwn
	if isDefault && own > l.timeout || s.is(step) && (isDefault || own < l.timeout) {
		l.timeout, l.own, l.timeoutIsOwn = own, own, true
		if l.warn >= own {
			l.warn, l.warnIsOwn = own/2, true
		}
	}
	if r.server.warnIsOwn && l.warn == r.policy.Warn {
		l.own, l.warnIsOwn = own, true
	}
	return l
}

// serverOnlyWarns is onlyWarns for a process of an engine.
func (r *Registry) serverOnlyWarns(s stall) (onlyWarns, decided bool) {
	if r.isStarting() && !s.is(idleness) {
		return true, true
	}
	// A request that will never come is the end of a server, although gloo would go on waiting.
	return false, r.server != nil && s.expected
}

func (r *Registry) describeStep(call *hostCall) (what, how string) {
	if how = "a step that has not returned"; r.isStarting() {
		how = "loading or compiling"
	}
	return r.server.Engine + "'s " + call.name, how
}

// ServerView is nil for a process that is no part of an engine.
func (r *Registry) ServerView() *snapshot.Server {
	if r.server == nil {
		return nil
	}
	view := r.server.Server
	if !r.isStarting() {
		view.TimeoutMs = max(r.stepTimeout(), 0).Milliseconds()
	}
	if call := r.step(); call != nil {
		view.Step = &snapshot.Step{Name: call.name, AgeMs: (r.now - call.since).Milliseconds(), Starting: r.isStarting()}
	}
	if view.Raised != nil {
		view.Raised = new(*view.Raised)
		view.Raised.AgeMs = (r.now - r.server.raisedAt).Milliseconds()
	}
	return &view
}
