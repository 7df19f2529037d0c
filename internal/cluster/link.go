package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/beat"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/store"
)

const (
	// smallJob is the size up to which ranks poll faster during a diagnosis.
	smallJob = 1024
	alertFor = 5 * time.Second
	// presentEvery renews the mark of presence, in case the store has lost it.
	presentEvery = 32
)

// link is a process's side of the store. A healthy one lists the notices at each poll
// and writes its entry at each heartbeat, whatever the size of the job.
type link struct {
	view     *view
	recorder *recorder
	job      func() Job
	wake     bell
	tolerant bool

	consultations consultations
	outage        outage
	opened        atomic.Bool
	pace          atomic.Duration
	answered      atomic.Uint64
	// callSeen is when the latest call first showed.
	callSeen  atomic.Time
	extension atomic.Uint64
	// ordered says that the job's end was somebody else's decision.
	ordered atomic.Bool
	// standing is the latest finding about this process.
	standing atomic.Pointer[standing]

	publishing   sync.Mutex
	publications int

	// The rest belongs to run's goroutine.
	follower
	published sight
	// dirty says that the entry in the store is out of date in a way that matters to peers.
	dirty   bool
	inquiry *inquiry
	swept   bool
}

func newLink(v *view, r *recorder, key string, open store.Opener) *link {
	l := &link{view: v, recorder: r, wake: newBell()}
	l.ear.id = v.process.ID
	l.job = sync.OnceValue(func() Job {
		defer l.opened.Store(true)
		return Job{Store: open(), Key: key}
	})
	return l
}

func (l *link) close() {
	if l.opened.Load() {
		_ = l.job().Store.Close()
	}
}

func (l *link) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	if !l.view.awaitActivity(ctx, l.wake, timer) {
		return
	}
	for {
		l.outage.begin()
		err := l.step(ctx)
		if ctx.Err() != nil {
			return
		}
		l.outage.end(l.view.local, l.job().Store, err)
		if err != nil {
			l.inquiry, l.dirty = nil, true
			l.consultations.finish()
		}
		if !l.rest(ctx, timer) {
			return
		}
	}
}

func (l *link) rest(ctx context.Context, timer *time.Timer) bool {
	const consultGap = 5 * time.Millisecond
	p := pace(l.pace.Load())
	switch {
	case l.consultations.first() != nil:
		return bell(nil).sleep(ctx, timer, consultGap)
	case l.inquiry != nil:
		return l.wake.sleep(ctx, timer, l.inquiry.pause(p))
	}
	poll := p.poll()
	if time.Since(l.callSeen.Load()) < alertFor && l.published.Snapshot != nil && jobSize(l.published.Snapshot) <= smallJob {
		poll = p.alertPoll()
	}
	// Pokes that keep coming do not make a healthy rank cost the store more.
	for due := time.Now().Add(beat.UntilNext(poll)); l.wake.sleep(ctx, timer, time.Until(due)); {
		if !time.Now().Before(due) || l.isUrgent() {
			return true
		}
		bell(nil).sleep(ctx, timer, min(pokeGap, time.Until(due)))
	}
	return false
}

func (l *link) isUrgent() bool {
	if l.consultations.first() != nil || paceOf(l.view.local) != pace(l.pace.Load()) {
		return true
	}
	now := moodOf(l.view.current().Snapshot)
	return now != l.mood && (now.troubled() || l.mood.troubled() || l.standing.Load() != nil)
}

// supervise runs at each of the recorder's ticks, since a store that hangs cannot report itself.
func (l *link) supervise(period time.Duration) {
	if !l.opened.Load() {
		return
	}
	p := paceOf(l.view.local)
	if p != pace(l.pace.Load()) {
		l.wake.ring()
	}
	l.outage.tick(l.view.local, l.job().Store, period, p.share(2, 2*time.Second, 30*time.Second))
}

// step reads the notices first, so that a full store still delivers orders.
func (l *link) step(ctx context.Context) error {
	p := paceOf(l.view.local)
	l.pace.Store(time.Duration(p))
	seen := l.view.current()
	l.notice(seen.Snapshot)
	if err := l.poll(ctx, p); err != nil {
		return err
	}
	if err := l.keepPublished(ctx, seen, p); err != nil {
		return err
	}
	if err := l.lookIfNeeded(ctx, seen, p); err != nil {
		return err
	}
	l.serveConsultations()
	if !l.swept && l.inquiry == nil && isFirstRank(seen.Snapshot) {
		l.swept = true
		// Leftovers that cannot be removed are no outage.
		_ = l.job().sweep(ctx, jobSize(seen.Snapshot))
	}
	return nil
}

func (l *link) keepPublished(ctx context.Context, seen sight, p pace) error {
	last := l.published
	if !l.dirty && last.Snapshot != nil && time.Since(last.at) < p.heartbeat()-p.poll() &&
		last.IntervalMs == p.heartbeat().Milliseconds() && len(last.Groups) == len(seen.Groups) {
		return nil
	}
	var err error
	if l.published, err = l.put(ctx); err == nil {
		l.dirty = false
	}
	return err
}

func (l *link) publish(ctx context.Context) error {
	_, err := l.put(ctx)
	return err
}

// put takes its snapshot under the lock, so that entries reach the store in order.
func (l *link) put(ctx context.Context) (sight, error) {
	l.publishing.Lock()
	defer l.publishing.Unlock()
	job, answered := l.job(), l.answered.Load()
	seen := l.view.take()
	var err error
	if l.publications%presentEvery == 0 && seen.State != snapshot.Exited {
		err = job.Store.Put(ctx, job.shelf(store.Present), seen.Process.ID, nil)
	}
	if err = errors.Join(ctx.Err(), err); err != nil {
		return seen, err
	}
	l.publications++
	snap, p := *seen.Snapshot, pace(l.pace.Load())
	if snap.State == snapshot.Running && !isTroubled(&snap) && time.Since(l.callSeen.Load()) > p.longestRest()+p.lease(jobSize(&snap)) {
		snap.Recent = snap.Recent[max(0, len(snap.Recent)-leastRecent):] // no diagnosis is under way
	}
	return seen, job.putEntry(ctx, &Entry{
		Snapshot: snap, Origin: l.view.place.Origin, Answered: answered,
		Held:      !l.view.heldUntil.Load().IsZero(),
		Extension: l.extension.Load(), ExtendedMs: max(0, time.Until(l.view.extendedUntil.Load()).Milliseconds()),
	})
}
