package cluster

import (
	"context"
	"os"
	"reflect"
	"time"

	"github.com/collwatch/collwatch/internal/job/launcher"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/settings"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxDefaultRanks is the largest job that may load a shared file system unasked.
const maxDefaultRanks = 1024

// candidate is a store.Candidate that has yet to be opened.
type candidate struct {
	open           store.Opener
	hosts          func() int
	dormant, quiet bool
}

// chooseStores lists a process's stores, best first. With the store off there are none.
func chooseStores(cfg Config, place launcher.Place) ([]candidate, error) {
	chosen, err := store.Parse(cfg.Store, cfg.Getenv)
	if chosen == nil {
		return nil, err
	}
	own, home, working := store.Defaults(cfg.Getenv)
	if settings.Unquote(cfg.Store) != "" {
		return []candidate{{open: chosen}, {open: own, quiet: true}}, nil
	}
	server := newJobServer(place)
	// Its loss is worth no note, since it also ends with a healthy job. A verdict tells of it.
	jobs := candidate{dormant: true, quiet: true, open: func() store.Store {
		host, _ := os.Hostname()
		return store.OpenTorch(server.locate, host)
	}}
	if place.AgentStore == "" {
		jobs.hosts = func() int { return 2 }
	}
	// With the job's own store to turn to, a folder must show every host.
	allOr := func(few int) func() int {
		return func() int {
			if server.exists() {
				return max(place.Hosts, 2)
			}
			return few
		}
	}
	switch {
	case place.WorldSize > maxDefaultRanks:
	case place.SeveralHosts:
		return []candidate{{open: home, hosts: allOr(2)}, {open: working, hosts: allOr(0)}, jobs, {open: own, quiet: true}}, nil
	case len(place.Aliases) > 0: // so that a login node can see the job
		return []candidate{jobs, {open: home, quiet: true}, {open: own}}, nil
	}
	return []candidate{jobs, {open: own}}, nil
}

func (m *Member) openStores(candidates []candidate) *store.Fallback {
	var opened []store.Candidate
	for _, c := range candidates {
		opened = append(opened, store.Candidate{Store: c.open(), Hosts: c.hosts, Dormant: c.dormant, Quiet: c.quiet})
	}
	stores := store.NewFallback(store.FallbackConfig{
		Job: m.place.Job, Attempt: m.place.Attempt, Host: m.process.Host, Go: m.local.Go,
		Limit: func() time.Duration { return m.pace().CallLimit() },
		Note: func(message string) {
			if !m.left.Load() {
				m.note(message)
			}
		},
	}, opened...)
	m.jobStore.stores.Store(stores)
	return stores
}

// tendStores keeps the process in the best store that works, and out of the others.
func (l *loop) tendStores(ctx context.Context) {
	for began := time.Now(); l.rest(ctx); {
		if left := l.stores.Reconsider(ctx, time.Since(began), l.pace().Grace()); left != nil {
			_ = l.clientIn(*left).unregister(ctx, true) // its entry is stale, and does no harm
		}
		if !reflect.DeepEqual(l.jobStore.describe(), l.current().Snapshot.JobStore) && l.current().Snapshot.State == snapshot.Running {
			l.changed()
		}
	}
}

// withdraw follows a clean exit.
func (l *loop) withdraw() {
	if stores := l.jobStore.stores.Load(); stores != nil {
		for _, place := range stores.Abandoned() {
			_ = l.clientIn(place).unregister(context.Background(), true)
		}
	}
}

func (l *loop) clientIn(place store.Place) client {
	return client{jobIn(place), l.process, l.client.host}
}
