package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// The sources of holds.
const (
	phaseHold    = "phase"
	operatorHold = "operator"
)

// follower is what a link remembers of the notices that it has acted on.
type follower struct {
	ear   ear
	board board
	// resultSeen is when the latest result first showed.
	resultSeen   time.Time
	result       result
	resultNumber uint64
	ordersRead   []string

	mood mood
	// wanted is the first call that can show this process's news, or 0 if it has none.
	wanted uint64
	// budgetEnds is when the phase that this process is held for overruns.
	budgetEnds time.Time
	searched   time.Time
	// expecting says that this process's wait for a request has been found to be no idleness.
	expecting bool

	announced, failedFor string
	hasEnded             bool
	recoveries           uint64
}

// standing is a finding that was about this process.
type standing struct {
	finding
	number uint64
	seen   time.Time
}

// mood is the part of a snapshot whose changes are news to other ranks.
type mood struct {
	state   snapshot.State
	stalled bool
	faults  int
	phase   string
	budget  int64
}

func moodOf(snap *snapshot.Snapshot) mood {
	m := mood{state: snap.State, stalled: snap.Stall != nil, faults: len(snap.Faults)}
	if snap.Phase != nil {
		m.phase, m.budget = snap.Phase.Name, snap.Phase.BudgetMs
	}
	return m
}

func (m mood) troubled() bool { return m.stalled || m.faults > 0 }

// notice takes in what has changed in this process.
func (l *link) notice(snap *snapshot.Snapshot) {
	// A failure and the recovery from it can both fall between two steps.
	if recoveries := l.view.recoveries.Load(); recoveries != l.recoveries {
		l.recoveries, l.hasEnded, l.dirty = recoveries, true, true
		l.ordered.Store(false)
	}
	now := moodOf(snap)
	if now == l.mood {
		return
	}
	if now.troubled() || l.standing.Load() != nil {
		l.wanted = l.board.call + 1
	}
	l.hasEnded = l.hasEnded || now.state == snapshot.Ended
	l.mood, l.dirty = now, true
}

// poll acts on new notices. One that cannot be read now is tried again at the next poll.
func (l *link) poll(ctx context.Context, p pace) error {
	b, err := l.job().board(ctx)
	if err != nil {
		return err
	}
	if b.call != l.board.call {
		l.callSeen.Store(time.Now())
		l.dirty = l.dirty || b.hasOpenCall()
		l.answered.Store(b.call)
		// Numbers start again in a store that has been emptied.
		l.wanted = min(l.wanted, b.call+1)
	}
	l.board = b
	if err := l.readExtension(ctx); err != nil {
		return err
	}
	if err := l.readResult(ctx, p); err != nil {
		return err
	}
	return l.readOrders(ctx)
}

func (l *link) readExtension(ctx context.Context) error {
	if l.board.extension == l.extension.Load() {
		return nil
	}
	e, err := readNotice[extension](ctx, l.job(), noticeName(extensionNotice, l.board.extension))
	if err != nil {
		return err
	}
	heard, err := l.ear.hears(ctx, l.job(), e.To)
	d := millis(e.DurationMs)
	if err == nil && !heard && e.Witness != "" {
		d, err = l.job().leftForLatecomer(ctx, l.board.extension, e, l.view.process)
		heard = d > 0
	}
	if err != nil {
		return err
	}
	l.extension.Store(l.board.extension)
	if heard {
		l.view.extendedUntil.Store(time.Now().Add(d))
		l.view.local.Hold(operatorHold, d)
		l.dirty = true
		l.recorder.wake.ring()
		if d > 0 {
			l.view.local.Note(fmt.Sprintf("an operator has put off every deadline for %s", d))
		} else {
			l.view.local.Note("an operator has ended the extension of the deadlines")
		}
	}
	return nil
}

func (l *link) readOrders(ctx context.Context) error {
	for _, name := range l.board.orders {
		if slices.Contains(l.ordersRead, name) {
			continue
		}
		o, err := readNotice[order](ctx, l.job(), name)
		if err != nil {
			return err
		}
		heard, err := l.ear.hears(ctx, l.job(), o.To)
		if err != nil {
			return err
		}
		l.ordersRead = append(l.ordersRead, name)
		if heard && o.From != l.ear.id {
			l.announce(o.VerdictID, o.Verdict)
			l.obey(o.Reason)
		}
	}
	return nil
}

func (l *link) obey(reason string) {
	if l.view.current().State == snapshot.Running && !l.ordered.Swap(true) {
		l.hasEnded = true
		l.view.local.Fail(reason)
	}
}

func (l *link) announce(id, text string) {
	if text != "" && id != l.announced {
		l.announced = id
		l.view.local.Announce(text)
	}
}

func (l *link) readResult(ctx context.Context, p pace) error {
	number := l.board.result
	if number == l.resultNumber {
		return nil
	}
	r, err := readNotice[result](ctx, l.job(), noticeName(resultNotice, number))
	if err != nil {
		return err
	}
	f, part, err := l.partIn(ctx, r)
	if err != nil {
		return err
	}
	l.result, l.resultNumber, l.resultSeen = r, number, time.Now()
	if number >= l.wanted {
		l.wanted = 0
	}
	if part.told {
		l.standing.Store(&standing{f, number, l.resultSeen})
	} else {
		l.standing.Store(nil)
	}
	l.announce(f.id(), f.Text)
	l.keepHold(f, part, p)
	l.keepExpecting(part.expecting, p)
	switch {
	case f.Ended != "" && part.bound && !l.hasEnded:
		l.obey(f.Ended)
	case part.doomed && !l.tolerant && l.failedFor != f.id() && !l.view.isExtended() && l.mood.state == snapshot.Running:
		l.failedFor = f.id()
		l.view.local.Fail("the wait cannot end: " + f.Summary)
	}
	return nil
}

// part is what a finding means for one process.
type part struct{ told, bound, doomed, held, expecting bool }

func (l *link) partIn(ctx context.Context, r result) (finding, part, error) {
	var err error
	hears := func(a audience) (heard bool) {
		if err == nil {
			heard, err = l.ear.hears(ctx, l.job(), a)
		}
		return heard
	}
	for _, f := range r.Findings {
		if hears(f.Told) {
			p := part{told: true, bound: hears(f.Bound), doomed: hears(f.Doomed), held: hears(f.Held), expecting: hears(f.Expecting)}
			return f, p, err
		}
	}
	return finding{}, part{}, err
}

// keepExpecting spares a wait that began after the diagnosis did.
func (l *link) keepExpecting(expecting bool, p pace) {
	if expecting {
		l.view.local.ExpectRequests(p.longestRest())
	} else if l.expecting {
		l.view.local.ExpectRequests(-1)
	}
	l.expecting = expecting
}

// keepHold waits along with a peer's phase, and starts the clocks afresh when it ends in time.
func (l *link) keepHold(f finding, part part, p pace) {
	switch {
	case part.held:
		// The margin covers the look that tells an overrun from a phase that ended just in time.
		hold := millis(f.HeldMs) + p.lease(0)
		l.budgetEnds = time.Now().Add(millis(f.HeldMs))
		l.view.heldUntil.Store(time.Now().Add(hold))
		l.view.local.Hold(phaseHold, hold)
		l.recorder.wake.ring()
	case !l.budgetEnds.IsZero():
		if !f.Overrun {
			l.view.local.Restart()
		}
		l.budgetEnds = time.Time{}
		l.view.heldUntil.Store(time.Time{})
		l.view.local.Hold(phaseHold, 0)
	}
}
