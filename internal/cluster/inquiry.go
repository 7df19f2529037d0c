package cluster

import (
	"context"
	"maps"
	"slices"
	"time"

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
	tolerant bool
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
	// consulted says that the holder is about to take its action.
	consulted bool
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
