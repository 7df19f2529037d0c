package cluster

import (
	"context"
	"time"

	"github.com/collwatch/collwatch/internal/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// lookIfNeeded begins a diagnosis if one is due and nobody else is at it, and carries on with its own.
func (l *link) lookIfNeeded(ctx context.Context, seen sight, p pace) error {
	suspicious := seen.hasWaited(p.suspicion())
	if suspicious || l.mood.troubled() || l.board.hasOpenCall() {
		if err := l.reportDeaths(ctx, p); err != nil {
			return err
		}
	}
	if l.inquiry == nil && seen.State == snapshot.Running && !l.ordered.Load() && l.needsLook(suspicious, l.expecting || seen.hasAwaitedRequest(p.longestRest())) {
		if err := l.claim(ctx, seen, p); err != nil {
			return err
		}
	}
	if l.inquiry == nil {
		return nil
	}
	consultation := l.consultations.first()
	l.inquiry.consulted = consultation != nil
	concluded, err := l.inquiry.advance(ctx, consultation != nil && consultation.isHalfOver())
	if !concluded || err != nil {
		return err
	}
	l.inquiry = nil
	return l.poll(ctx, p)
}

func (l *link) needsLook(suspicious, serving bool) bool {
	rested := time.Since(l.resultSeen)
	held := !l.budgetEnds.IsZero()
	switch {
	case l.consultations.first() != nil && !l.isAdvised():
		return true
	case rested < millis(l.result.RestMs):
		return false
	case l.wanted > l.resultNumber, held && time.Now().After(l.budgetEnds):
		return true
	case !held && !suspicious && !l.mood.troubled():
		return false
	case l.board.hasNewDeparture():
		return true
	}
	return rested >= millis(l.result.AgainMs) && (held || serving || l.mood.troubled() || l.result.Departed)
}

// claim posts the next call. Of the ranks that try, one succeeds.
func (l *link) claim(ctx context.Context, seen sight, p pace) error {
	if l.board.hasOpenCall() && time.Since(l.callSeen.Load()) < p.lease(jobSize(seen.Snapshot)) {
		open, err := readNotice[call](ctx, l.job(), noticeName(callNotice, l.board.call))
		presence := flightrecorder.Probe(open.Holder)
		if err != nil || presence != flightrecorder.Gone && presence != flightrecorder.Stopped && open.Holder.ID != l.ear.id {
			return err
		}
	}
	number := l.board.call + 1
	won, err := l.job().post(ctx, noticeName(callNotice, number), call{Holder: l.view.process})
	if !won || err != nil {
		return err
	}
	l.board.call = number
	l.callSeen.Store(time.Now())
	l.answered.Store(number)
	l.inquiry = &inquiry{
		job: l.job(), records: l.recorder.file, own: l.ear.id, number: number, pace: p, tolerant: l.tolerant,
		previous: l.result, outdated: l.board.outdated(number), entries: map[string]*Entry{},
	}
	if l.wanted != 0 || l.board.hasNewDeparture() {
		l.inquiry.previous.AgainMs = 0
	}
	return l.publish(ctx)
}

// reportDeaths stores the last records of processes that have died on this host. Only a
// neighbour can tell dead from silent, and their entries may be a heartbeat behind.
func (l *link) reportDeaths(ctx context.Context, p pace) error {
	if time.Since(l.searched) < p.suspicion()/2 {
		return nil
	}
	l.searched = time.Now()
	for _, last := range l.recorder.file.Departed() {
		if last.TakenAt < l.view.process.StartedAt {
			continue
		}
		e := &Entry{Snapshot: *last, Origin: l.view.place.Origin, Gone: true, LagMs: time.Now().UnixMilli() - last.TakenAt}
		e.IntervalMs = recordLag.Milliseconds()
		if err := l.job().putEntry(ctx, e); err != nil {
			return err
		}
		if _, err := l.job().postDeparture(ctx); err != nil {
			return err
		}
		l.wake.ring()
	}
	return nil
}
