package core

import "time"

const (
	// ownGrace is what a program that has given up gets for its own report, such as PyTorch's dumps.
	ownGrace = 5 * time.Second
	// ownLead is how much earlier than collwatch's the program's clock may have started.
	ownLead = 250 * time.Millisecond
	// leastOwnWarn keeps a tiny timeout from setting the pace of the whole process.
	leastOwnWarn = time.Second
)

// OwnTimeout is a limit that the program itself has put on its waits.
type OwnTimeout struct {
	// After is 0 if there is none.
	After time.Duration
	// Fatal says that the program ends the process when eager work has taken that long.
	Fatal bool
	// KeepsWarn says that the user has chosen the warn threshold.
	KeepsWarn bool
}

// SetOwnTimeout tells of the program's limit on a group's work from now on.
func (r *Registry) SetOwnTimeout(group *Group, own OwnTimeout) {
	if group.own != own {
		group.own, group.ownSince = own, r.takeTicket()
		r.revision++
	}
}

// before has a stall diagnosed while the program still waits.
func (l limits) before(own OwnTimeout) limits {
	l.own = own.After
	if half := max(own.After/2, leastOwnWarn); own.After > 0 && !own.KeepsWarn && l.warn != Off && half < l.warn {
		l.warn, l.halved, l.warnIsOwn = half, false, true
	}
	return l
}

// after ends a process that the program has given up on, and that would linger.
func (l limits) after(own OwnTimeout) limits {
	if end := own.After + ownGrace; own.Fatal && own.After > 0 && l.timeout != Off && end < l.timeout {
		if l.timeout, l.timeoutIsOwn = end, true; l.warn >= own.After {
			l.warn, l.warnIsOwn = own.After/2, true
		}
	}
	return l
}

// isTimedByProgram is false for replays and for calls that have not returned, which no such program looks at.
func (s stall) isTimedByProgram() bool {
	return s.work != nil && s.work.lane != nil && s.group != nil && s.work.issuedAt > s.group.ownSince
}

// GraceLeft is the time until the deadline of a group's work that the program has given up on. It is 0 if there is none.
func (r *Registry) GraceLeft(group *Group) (left time.Duration) {
	r.eachWait(func(s stall) {
		if s.group != group || !s.isTimedByProgram() || !group.own.Fatal {
			return
		}
		if age := r.now - s.since; age >= group.own.After-ownLead && r.limitsOfStall(s).timeoutIsOwn && age < group.own.After+ownGrace {
			left = max(left, group.own.After+ownGrace-age)
		}
	})
	return left
}
