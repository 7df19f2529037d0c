package cluster

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Status is a running job as an operator sees it. Its JSON fields are only ever added.
type Status struct {
	Job       string           `json:"job"`
	Attempt   string           `json:"attempt"`
	Verdict   diagnose.Verdict `json:"verdict"`
	Processes []ProcessStatus  `json:"processes"`
	// Stragglers are the costliest first.
	Stragglers []snapshot.Straggler `json:"stragglers"`
	// Untimed counts the processes among which no slow rank could be found.
	Untimed int `json:"untimed"`

	// Aliases are the scheduler's names for it, and Unreported counts its processes that are not in the store.
	Aliases    []string `json:"-"`
	Unreported int      `json:"-"`
	source     Job
}

// Running returns the jobs in s that have a live process. An empty job matches any.
func Running(ctx context.Context, s store.Store, job string) (running []*Status, err error) {
	keys, err := s.Jobs(ctx)
	if len(keys) == 0 {
		return nil, err
	}
	full := s.Full(ctx)
	for _, key := range keys {
		if job != "" && key != s.JobKey(job, "") && !strings.HasPrefix(key, folder.SafeName(job)+".") {
			continue
		}
		status, err := Job{s, key}.status(ctx, full)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		if status != nil && cmp.Or(job, status.Job) == status.Job {
			running = append(running, status)
		}
	}
	return running, nil
}

// status goes by the heartbeats, and asks the ranks nothing. It is nil for a job that is over.
func (j Job) status(ctx context.Context, full error) (*Status, error) {
	// Read first, so that a long read does not make the entries look old.
	now, err := j.Store.Now(ctx, j.Key)
	if err != nil && full != nil {
		now, err = time.Now(), nil
	}
	ids, idsErr := j.processes(ctx)
	entries, readErr := j.lastEntries(ctx, flightrecorder.Probe, ids...)
	if err := cmp.Or(err, idsErr, readErr); err != nil {
		return nil, err
	}
	members, headers := make([]*membership.Member, len(entries)), make(map[*membership.Member]*protocol.Header, len(entries))
	for i := range entries {
		m := &entries[i].Member
		m.Heard, members[i], headers[m] = membership.IsFresh(m.Snapshot, now), m, entries[i].Header
		if full != nil && m.State == snapshot.Running && (m.Presence == membership.Alive || m.Presence == membership.Elsewhere) {
			m.Heard, m.Presence, m.Excuse, m.Stall = false, membership.Alive, "the store is full: "+full.Error(), nil
		}
	}
	runs := membership.Running(members)
	if len(runs) == 0 {
		return nil, nil
	}
	var whole membership.Run
	for _, run := range runs {
		whole.Members = append(whole.Members, run.Members...)
	}
	slices.SortFunc(whole.Members, func(a, b *membership.Member) int {
		return cmp.Or(a.Process.Rank-b.Process.Rank, cmp.Compare(a.Process.ID, b.Process.ID))
	})
	first := whole.Members[0]
	status := &Status{Job: first.Job, Attempt: first.Attempt, Stragglers: stragglersOf(whole), Unreported: whole.Missing(), source: j}
	status.Untimed = untimed(whole)
	for _, m := range whole.Members {
		status.Processes = append(status.Processes, processStatus(m, headers[m], now))
		if len(status.Aliases) == 0 {
			status.Aliases = headers[m].Aliases
		}
	}
	if i := slices.IndexFunc(runs, func(run membership.Run) bool {
		return slices.ContainsFunc(run.Members, func(m *membership.Member) bool { return m.IsLive() && m.IsTroubled() })
	}); i >= 0 {
		whole = runs[i]
	}
	status.Verdict = whole.Diagnose()
	return status, nil
}

// OnThisHost describes the watched processes that exist now, from their records alone.
// An empty job matches any.
func OnThisHost(root folder.Root, job string) ([]ProcessStatus, error) {
	records, err := flightrecorder.Current(root)
	now, processes := time.Now(), []ProcessStatus{}
	for _, record := range records {
		if m := writerOf(record, now); m != nil && cmp.Or(job, m.Job) == m.Job {
			p := processStatus(m, &protocol.Header{}, now)
			p.HoldsUp = holdsUp(m, root)
			processes = append(processes, p)
		}
	}
	return processes, err
}

// writerOf gives nil unless the process that wrote a record exists now.
func writerOf(record *snapshot.Snapshot, now time.Time) *membership.Member {
	m := &membership.Member{Snapshot: record, Presence: flightrecorder.Probe(record.Process), Heard: membership.IsFresh(record, now)}
	// A process in another container of the pod shows only by keeping its record fresh.
	if (m.IsLive() || m.Heard && m.Presence == membership.Elsewhere) && m.State != snapshot.Exited {
		return m
	}
	return nil
}

// JobStores are the settings for the TCPStores that this host's running processes are in.
func JobStores(root folder.Root) (urls []string) {
	records, _ := flightrecorder.Current(root)
	now := time.Now()
	for _, record := range records {
		if use := record.JobStore; use != nil && !use.Lost && writerOf(record, now) != nil && !slices.Contains(urls, use.URL) {
			urls = append(urls, use.URL)
		}
	}
	return urls
}
