package cluster

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/collwatch/collwatch/internal/store"
)

// batch bounds the size of one request to the store.
const batch = 256

// Job is one attempt of one job in a store.
type Job struct {
	Store store.Store
	// Key is a folder.JobKey.
	Key string
}

func (j Job) shelf(kind store.Kind) store.Shelf { return store.Shelf{Job: j.Key, Kind: kind} }

func (j Job) names(ctx context.Context, kind store.Kind) ([]string, error) {
	return j.Store.Names(ctx, j.shelf(kind))
}

func (j Job) visit(ctx context.Context, kind store.Kind, names []string, visit func(store.Item)) error {
	for some := range slices.Chunk(names, batch) {
		items, err := j.Store.Read(ctx, j.shelf(kind), some...)
		if err != nil {
			return err
		}
		for _, item := range items {
			visit(item)
		}
	}
	return nil
}

func (j Job) remove(ctx context.Context, kind store.Kind, names []string) error {
	for some := range slices.Chunk(names, batch) {
		if err := j.Store.Delete(ctx, j.shelf(kind), some...); err != nil {
			return err
		}
	}
	return nil
}

func (j Job) entriesNamed(ctx context.Context, names []string) ([]*Entry, error) {
	entries := make([]*Entry, 0, len(names))
	err := j.visit(ctx, store.Ranks, names, func(item store.Item) {
		if e := decodeEntry(item); e != nil {
			entries = append(entries, e)
		}
	})
	return entries, err
}

func (j Job) entries(ctx context.Context) ([]*Entry, error) {
	names, err := j.names(ctx, store.Ranks)
	if err != nil {
		return nil, err
	}
	return j.entriesNamed(ctx, names)
}

func (j Job) putEntry(ctx context.Context, e *Entry) error {
	value, err := e.encode()
	if err != nil {
		return err
	}
	return j.Store.Put(ctx, j.shelf(store.Ranks), entryName(e.Process.ID), value)
}

// post adds a notice, unless there is one of that name.
func (j Job) post(ctx context.Context, name string, notice any) (bool, error) {
	value, err := json.Marshal(notice)
	if err != nil {
		return false, err
	}
	return j.Store.Create(ctx, j.shelf(store.Notices), name, value)
}

// readNotice gives an empty notice, which is about nobody, for one that is gone or unreadable.
func readNotice[T any](ctx context.Context, j Job, name string) (T, error) {
	var notice, empty T
	items, err := j.Store.Read(ctx, j.shelf(store.Notices), name)
	if len(items) == 0 || json.Unmarshal(items[0].Value, &notice) != nil {
		return empty, err
	}
	return notice, nil
}
