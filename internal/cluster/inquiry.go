package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/diagnose"
	"github.com/collwatch/collwatch/internal/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/store"
)

// inquiry is one diagnosis, made by the rank that posted its call.
type inquiry struct {
	job      Job
	records  *flightrecorder.Recorder
	own      string
	number   uint64
	pace     pace
	previous result
	outdated []string

	// entries are by item name.
	entries map[string]*Entry
	// waited is the time since the last answer, less any that this process spent stopped.
	waited   time.Duration
	advanced time.Time
	// effort is the time spent working, and lastEffort that of the latest step.
	effort, lastEffort time.Duration
	// hurried says that some processes had too little time to answer.
	hurried bool
}

func (q *inquiry) pause(p pace) time.Duration {
	return max(min(max(q.waited/4, 10*time.Millisecond), p.alertPoll()), q.lastEffort)
}

// advance reads new answers. With all of them in, or hurry set, it posts the result.
func (q *inquiry) advance(ctx context.Context, hurry bool) (concluded bool, err error) {
	began := time.Now()
	if !q.advanced.IsZero() {
		q.waited += min(began.Sub(q.advanced), 2*q.pause(q.pace))
	}
	if err := q.gather(ctx); err != nil {
		return false, err
	}
	q.advanced, q.lastEffort = time.Now(), time.Since(began)
	q.effort += q.lastEffort
	if q.hurried = q.awaitsAnyone(); q.hurried && !hurry {
		return false, nil
	}
	return true, q.conclude(ctx)
}

func (q *inquiry) hasAnswered(e *Entry) bool { return e.Answered >= q.number }

func (q *inquiry) isSettled(e *Entry) bool {
	return q.hasAnswered(e) || e.Gone || e.State != snapshot.Running
}

func (q *inquiry) gather(ctx context.Context) error {
	names, err := q.job.names(ctx, store.Ranks)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return q.entries[name] != nil && q.isSettled(q.entries[name]) })
	return q.job.visit(ctx, store.Ranks, names, func(item store.Item) {
		if e := decodeEntry(item); e != nil {
			q.entries[item.Name] = e
			if q.hasAnswered(e) {
				q.waited = 0
			}
		}
	})
}

func (q *inquiry) awaitsAnyone() bool {
	own := q.entries[entryName(q.own)]
	for _, e := range q.entries {
		if q.isSettled(e) || own != nil && own.born.Sub(e.written) > overdue(&e.Snapshot) {
			continue
		}
		limit := silence(millis(e.IntervalMs))
		switch e.presence() {
		case flightrecorder.Gone:
			limit = 0
		case flightrecorder.Stopped:
			// A traced process is stopped often, but answers.
			limit /= 2
		case flightrecorder.Alive, flightrecorder.Elsewhere:
		}
		if q.waited < limit {
			return true
		}
	}
	return false
}

func (q *inquiry) conclude(ctx context.Context) error {
	began := time.Now()
	liveness, err := q.observe(ctx)
	if err != nil {
		return err
	}
	var r result
	for _, c := range circles(slices.Collect(maps.Values(q.entries))) {
		r.Departed = r.Departed || c.hasDeparted()
		f, err := q.judge(ctx, c, liveness)
		if err != nil {
			return err
		}
		if f != nil {
			r.Findings = append(r.Findings, *f)
		}
	}
	q.schedule(&r, q.effort+time.Since(began))
	if _, err := q.job.post(ctx, noticeName(resultNotice, q.number), r); err != nil {
		return err
	}
	return q.job.remove(ctx, store.Notices, q.outdated)
}

// schedule looks again soon after anything new, and ever more rarely while nothing changes.
func (q *inquiry) schedule(r *result, effort time.Duration) {
	rest := max(q.pace.alertPoll(), 100*time.Millisecond, effort)
	again := max(rest, min(2*millis(q.previous.AgainMs), q.pace.longestRest()))
	for _, f := range r.Findings {
		if before := q.earlier(f.Key); q.hurried || before == nil || before.Proof != f.Proof {
			again = rest
		}
	}
	r.RestMs, r.AgainMs = rest.Milliseconds(), again.Milliseconds()
}

func (q *inquiry) earlier(key string) *finding {
	if i := slices.IndexFunc(q.previous.Findings, func(f finding) bool { return f.Key == key }); i >= 0 {
		return &q.previous.Findings[i]
	}
	return nil
}

// observe says how far each entry can be trusted. One that is left out says too little
// to be used: its process is unseen.
func (q *inquiry) observe(ctx context.Context) (map[*Entry]diagnose.Liveness, error) {
	presence, anyGone := map[string]flightrecorder.Presence{}, false
	for name, e := range q.entries {
		if !q.isSettled(e) {
			presence[name] = e.presence()
			anyGone = anyGone || presence[name] == flightrecorder.Gone
		}
	}
	// A process may have published its exit between the last read and the probe.
	if anyGone {
		if err := q.gather(ctx); err != nil {
			return nil, err
		}
	}
	liveness := make(map[*Entry]diagnose.Liveness, len(q.entries))
	for name, e := range q.entries {
		switch {
		case e.Gone:
			liveness[e] = diagnose.Dead
		case q.isSettled(e):
			liveness[e], e.live = settledLiveness(e), e.State == snapshot.Running
		default:
			if l, known := q.observeUnanswered(e, presence[name]); known {
				liveness[e] = l
			}
		}
	}
	return liveness, nil
}

// settledLiveness takes the snapshot of a process that collwatch ended as evidence of the
// stall, and not as a death that caused it.
func settledLiveness(e *Entry) diagnose.Liveness {
	if e.State == snapshot.Ended {
		return diagnose.Unobserved
	}
	return diagnose.Alive
}

func (q *inquiry) observeUnanswered(e *Entry, presence flightrecorder.Presence) (diagnose.Liveness, bool) {
	recorded := false
	if presence != flightrecorder.Elsewhere {
		if last := q.records.Sibling(e.Process); last != nil {
			recorded = time.Since(time.UnixMilli(last.TakenAt)) < overdue(last)
			if last.Serial > e.Serial {
				e.written = e.written.Add(millis(last.TakenAt - e.TakenAt))
				e.Snapshot = *last
			}
		}
	}
	var unheard time.Duration
	if own := q.entries[entryName(q.own)]; own != nil {
		unheard = max(0, own.written.Sub(e.written))
	}
	if e.Phase != nil {
		e.Phase.ElapsedMs += unheard.Milliseconds()
	}
	switch {
	case e.State != snapshot.Running:
		return settledLiveness(e), true
	case presence == flightrecorder.Gone:
		e.Gone = true
		return diagnose.Dead, true
	case presence == flightrecorder.Stopped:
		return diagnose.Stopped, true
	case presence == flightrecorder.Alive && recorded:
		e.live = true
		return diagnose.Alive, true
	case !q.hurried:
		return diagnose.Silent, true
	}
	return diagnose.Alive, e.Phase != nil && unheard < overdue(&e.Snapshot)
}
