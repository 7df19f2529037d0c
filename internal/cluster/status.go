package cluster

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/collwatch/collwatch/internal/diagnose"
	"github.com/collwatch/collwatch/internal/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/store"
	"github.com/collwatch/collwatch/internal/store/folder"
)

// Status is a running job as an operator sees it. Its JSON fields are only ever added.
type Status struct {
	Job       string           `json:"job"`
	Attempt   string           `json:"attempt"`
	Verdict   diagnose.Verdict `json:"verdict"`
	Processes []ProcessStatus  `json:"processes"`

	source Job
	// size is the number of processes that the job should have.
	size int
}

// Running returns the jobs in s that have a running process. An empty job or attempt matches any.
func Running(ctx context.Context, s store.Store, job, attempt string) ([]*Status, error) {
	keys, err := s.Jobs(ctx)
	if err != nil {
		return nil, err
	}
	var running []*Status
	full := s.Full(ctx)
	for _, key := range keys {
		if job != "" && !strings.HasPrefix(key, folder.SafeName(job)+".") {
			continue
		}
		status, err := Job{s, key}.status(ctx, full)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if status != nil && cmp.Or(job, status.Job) == status.Job && cmp.Or(attempt, status.Attempt) == status.Attempt {
			running = append(running, status)
		}
	}
	return running, nil
}

// status goes by the heartbeats, and asks the ranks nothing. It is nil for a job that is over.
// In a store that is full, silence proves nothing.
func (j Job) status(ctx context.Context, full error) (*Status, error) {
	// Read first, so that a long read does not make the entries look old.
	now, err := j.Store.Now(ctx, j.Key)
	if err != nil && full == nil {
		return nil, err
	} else if err != nil {
		now = time.Now()
	}
	entries, err := j.entries(ctx)
	if err != nil {
		return nil, err
	}
	liveness := make(map[*Entry]diagnose.Liveness, len(entries))
	for _, e := range entries {
		liveness[e], e.live = livenessAt(e, now)
		if full != nil && (liveness[e] == diagnose.Silent || liveness[e] == diagnose.Alive) && e.State == snapshot.Running {
			e.Mute("the store is full: " + full.Error())
			liveness[e], e.live = diagnose.Silent, true
		}
	}
	all := circles(entries)
	if len(all) == 0 {
		return nil, nil
	}
	first := all[0].members[0]
	status := &Status{Job: first.Job, Attempt: first.Attempt, source: j}
	var whole circle
	for _, c := range all {
		whole.members = append(whole.members, c.everyone()...)
	}
	slices.SortFunc(whole.members, byRank)
	for _, e := range whole.members {
		status.size = max(status.size, cmp.Or(e.Process.WorldSize, expectedProcesses(&e.Snapshot)))
		status.Processes = append(status.Processes, processStatus(e, liveness[e], max(0, now.Sub(e.written))))
	}
	if i := slices.IndexFunc(all, circle.isTroubled); i >= 0 {
		whole = all[i]
	}
	status.Verdict = whole.diagnose(liveness)
	return status, nil
}

func livenessAt(e *Entry, now time.Time) (liveness diagnose.Liveness, live bool) {
	presence := e.presence()
	heard := now.Sub(e.written) < overdue(&e.Snapshot)
	exists := presence == flightrecorder.Alive || presence == flightrecorder.Stopped
	switch {
	case e.State != snapshot.Running:
		return settledLiveness(e), e.State != snapshot.Exited && exists
	case presence == flightrecorder.Gone:
		return diagnose.Dead, false
	case presence == flightrecorder.Stopped:
		return diagnose.Stopped, true
	case heard:
		return diagnose.Alive, true
	}
	return diagnose.Silent, exists
}
