package core

import (
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// PhaseID is a phase's handle.
type PhaseID uint64

// phase is a stretch in which the process has said that it will be slow.
type phase struct {
	name     string
	began    Time
	budget   time.Duration
	reported bool
}

func (p *phase) end() Time { return p.began + p.budget }

// BeginPhase puts off the process's warnings and deadlines for up to budget.
func (r *Registry) BeginPhase(id PhaseID, name string, budget time.Duration) {
	r.phases[id] = &phase{name: name, began: r.now, budget: budget}
	r.revision++
}

// EndPhase ends a phase, and reports whether it was open.
func (r *Registry) EndPhase(id PhaseID) bool {
	p := r.phases[id]
	if p == nil {
		return false
	}
	delete(r.phases, id)
	r.noteProgress()
	// Excuse the phase's own time and no more, or short phases in a loop would hide a hang.
	excused := min(r.now-p.began, p.budget)
	r.eachWait(func(s stall) { s.since = min(r.now, s.since+excused) })
	r.revision++
	return true
}

// Hold puts off every deadline until d from now, in place of source's last hold.
func (r *Registry) Hold(source string, d time.Duration) { r.holds[source] = r.now + d }

// Held reports whether deadlines are being put off.
func (r *Registry) Held() bool {
	for _, until := range r.holds {
		if r.now < until {
			return true
		}
	}
	return r.InPhase()
}

// Restart gives all unfinished work a fresh age.
func (r *Registry) Restart() {
	r.eachWait(func(s stall) { s.restart(r.now) })
	r.worst.restarted = true
	r.revision++
}

// lastPhase returns the open phase whose budget ends last, or nil.
func (r *Registry) lastPhase() (last *phase) {
	for _, p := range r.phases {
		if last == nil || p.end() > last.end() {
			last = p
		}
	}
	return last
}

// InPhase reports whether a phase is open, and within its budget.
func (r *Registry) InPhase() bool {
	p := r.lastPhase()
	return p != nil && r.now < p.end()
}

func (r *Registry) phaseView() *snapshot.Phase {
	p := r.lastPhase()
	if p == nil {
		return nil
	}
	return &snapshot.Phase{Name: p.name, BudgetMs: p.budget.Milliseconds(), ElapsedMs: (r.now - p.began).Milliseconds()}
}
