package core

import "time"

// Values of a group's timeout that are no duration.
const (
	Inherit time.Duration = 0
	Off     time.Duration = -1
	// NoDeadline is for a program whose own timeout is not known. Unlike with Off, a long wait is still a stall.
	NoDeadline = 20 * 365 * 24 * time.Hour
)

// Policy is the process's thresholds. Either may be Off.
type Policy struct {
	Warn    time.Duration
	Timeout time.Duration
}

// limits are the thresholds for one wait. With the timeout Off, waiting is no stall at all.
type limits struct {
	warn, timeout time.Duration
	// These say where they came from, for messages.
	ofGroup, halved, warnIsOwn, timeoutIsOwn bool
	// own is the program's own timeout, or 0.
	own time.Duration
}

func (p Policy) limitsFor(timeout time.Duration) limits {
	l := limits{warn: p.Warn, timeout: timeout, ofGroup: timeout != Inherit}
	if timeout == Inherit {
		l.timeout = p.Timeout
	}
	switch {
	case l.timeout == Off || l.warn == Off:
		l.warn = Off
	case l.warn >= l.timeout:
		l.warn, l.halved = l.timeout/2, true
	}
	return l
}

func (r *Registry) limitsOf(group *Group) limits {
	if group == nil {
		return r.policy.limitsFor(Inherit)
	}
	return r.policy.limitsFor(group.Timeout).before(group.own)
}

// limitsOfGraph is the most patient of its groups' limits, or the process's.
func (r *Registry) limitsOfGraph(graph *Graph) limits {
	patient := r.limitsOf(nil)
	for i, track := range graph.tracks {
		l := r.limitsOf(track.group)
		if i == 0 || l.timeout == Off || (patient.timeout != Off && l.timeout > patient.timeout) {
			patient = l
		}
	}
	return patient
}

// TimeoutOf is the timeout in force for a group, or with nil for the process.
func (r *Registry) TimeoutOf(group *Group) time.Duration { return r.limitsOf(group).timeout }

// SetTimeout changes a group's timeout, or with nil the process's.
func (r *Registry) SetTimeout(group *Group, timeout time.Duration) {
	if group == nil {
		r.policy.Timeout = timeout
	} else {
		group.Timeout = timeout
	}
	r.revision++
}

// SetWarn changes the process's warn threshold.
func (r *Registry) SetWarn(warn time.Duration) { r.policy.Warn = warn }

// Patience is the shortest time after which anything could count as stalled, up to ceiling.
func (r *Registry) Patience(ceiling time.Duration) time.Duration {
	shorten := func(l limits) {
		if l.warn != Off {
			ceiling = min(ceiling, l.warn)
		} else if l.timeout != Off {
			ceiling = min(ceiling, l.timeout/2)
		}
	}
	shorten(r.limitsOf(nil))
	if r.progressTimeout > 0 {
		ceiling = min(ceiling, r.progressTimeout/2)
	}
	for _, group := range r.groups {
		shorten(r.limitsOf(group))
	}
	return ceiling
}
