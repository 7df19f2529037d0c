package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	// batch bounds the size of one request to the store.
	batch = 256
	// leastRecent is enough to name a process's last work.
	leastRecent = 4
	// recentInJob bounds the finished operations that one round reads from all of a job's ranks.
	recentInJob = 1 << 17
	largeJob    = 1 << 15
)

// Job is one attempt of one job in a store.
type Job struct {
	Store store.Tables
	Key   string
}

// storedEntry is an item in the table of ranks: a record whose snapshot has more fields.
type storedEntry struct {
	snapshot.Snapshot
	protocol.Header
	// Gone says that a process on the same host found it dead, and stored its last record
	// LagMs after that was written.
	Gone  bool  `json:"gone,omitempty"`
	LagMs int64 `json:"lag_ms,omitempty"`
}

func (j Job) table(kind store.Kind) store.Table { return store.Table{Job: j.Key, Kind: kind} }

// folder is empty unless the job is kept in one.
func (j Job) folder() string {
	if stores, isFallback := j.Store.(*store.Fallback); isFallback {
		j = jobIn(stores.Current())
	}
	if !filepath.IsAbs(j.Store.String()) {
		return ""
	}
	return filepath.Join(j.Store.String(), j.Key)
}

func jobIn(place store.Place) Job { return Job{place.Store, place.Key} }

func (j Job) putEntry(ctx context.Context, e storedEntry) error {
	e.Recent = e.Recent[max(0, len(e.Recent)-max(recentInJob/max(e.JobSize(), 1), leastRecent)):]
	payload, err := flightrecorder.Encode(&e, &e.Snapshot)
	if err != nil {
		return err
	}
	return j.Store.Put(ctx, j.table(store.Ranks), e.Process.ID+flightrecorder.Extension, flightrecorder.Frame(e.Serial, payload))
}

// processes lists the IDs of those that have an entry.
func (j Job) processes(ctx context.Context) ([]string, error) {
	names, err := j.Store.Names(ctx, j.table(store.Ranks))
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, flightrecorder.Extension)
	}
	return names, err
}

// entries passes over what this version cannot read: that process is then unseen.
func (j Job) entries(ctx context.Context, probe func(snapshot.Process) membership.Presence, ids ...string) ([]protocol.Entry, error) {
	if len(ids) > largeJob {
		// Or decoding piles its garbage on that of the last diagnosis, and the next diagnosis on this.
		runtime.GC()
		defer runtime.GC()
	}
	entries := make([]protocol.Entry, len(ids))
	read := func(from int) error {
		names := slices.Clone(ids[from:min(from+batch, len(ids))])
		for i := range names {
			names[i] += flightrecorder.Extension
		}
		items, err := j.Store.Read(ctx, j.table(store.Ranks), names...)
		for i, item := range items {
			e := new(storedEntry)
			if flightrecorder.Decode(item.Value, e, &e.Snapshot) != nil || e.Process.ID+flightrecorder.Extension != item.Name {
				continue
			}
			e.MoveTo(item.Written.UnixMilli() - e.LagMs)
			m := membership.Member{Snapshot: &e.Snapshot, Origin: e.Origin, Presence: membership.Gone}
			if !e.Gone {
				m.Presence = probe(e.Process)
			}
			entries[from+i] = protocol.Entry{Member: m, Header: &e.Header}
		}
		return err
	}
	var readers errgroup.Group
	readers.SetLimit(3)
	for from := batch; from < len(ids); from += batch {
		readers.Go(func() error { return read(from) })
	}
	err := errors.Join(read(0), readers.Wait())
	return slices.DeleteFunc(entries, func(e protocol.Entry) bool { return e.Snapshot == nil }), err
}

// lastEntries rereads those of processes that seem to have died, since they may have exited after the first read.
func (j Job) lastEntries(ctx context.Context, probe func(snapshot.Process) membership.Presence, ids ...string) ([]protocol.Entry, error) {
	entries, err := j.entries(ctx, probe, ids...)
	var gone []string
	entries = slices.DeleteFunc(entries, func(e protocol.Entry) bool {
		seemsDead := e.Presence == membership.Gone && e.State == snapshot.Running
		if seemsDead {
			gone = append(gone, e.Process.ID)
		}
		return seemsDead
	})
	if err != nil || len(gone) == 0 {
		return entries, err
	}
	again, err := j.entries(ctx, probe, gone...)
	return append(entries, again...), err
}

func (j Job) listing(ctx context.Context) (protocol.Listing, error) {
	names, err := j.Store.Names(ctx, j.table(store.Messages))
	return protocol.NewListing(names), err
}

// post adds an item, unless there is one of that name.
func (j Job) post(ctx context.Context, kind store.Kind, name string, message any) (bool, error) {
	value, err := json.Marshal(message)
	if err != nil {
		return false, err
	}
	return j.Store.Create(ctx, j.table(kind), name, value)
}

// read gives nil for an item that is gone or unreadable.
func read[T any](ctx context.Context, j Job, kind store.Kind, name string) (*T, error) {
	message := new(T)
	items, err := j.Store.Read(ctx, j.table(kind), name)
	if len(items) == 0 || json.Unmarshal(items[0].Value, message) != nil {
		return nil, err
	}
	return message, nil
}

// removeIf deletes the items of a table that unwanted picks.
func (j Job) removeIf(ctx context.Context, kind store.Kind, unwanted func(name string) bool) error {
	names, err := j.Store.Names(ctx, j.table(kind))
	for some := range slices.Chunk(slices.DeleteFunc(names, func(name string) bool { return !unwanted(name) }), batch) {
		if err == nil {
			err = j.Store.Delete(ctx, j.table(kind), some...)
		}
	}
	return err
}
