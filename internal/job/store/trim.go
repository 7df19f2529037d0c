package store

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/job/store/folder"
)

// Trim bounds what earlier runs have left under the key of a job of size ranks. It removes the
// items past folder.Retention, and those past a table's quota that no running process can be using.
func Trim(ctx context.Context, s Store, job string, size int) error {
	now, err := s.Now(ctx, job)
	for _, kind := range Kinds {
		quota, inUse := max(1024, 2*size), 10*time.Minute
		if kind == Messages {
			quota, inUse = 32, time.Minute // every rank lists them at every poll
		}
		if err == nil {
			err = trim(ctx, s, Table{job, kind}, quota, inUse, now)
		}
	}
	return err
}

func trim(ctx context.Context, s Store, table Table, quota int, inUse time.Duration, now time.Time) error {
	const batch = 256
	names, err := s.Names(ctx, table)
	var items []Item
	for some := range slices.Chunk(names, batch) {
		read, readErr := s.Read(ctx, table, some...)
		if err = errors.Join(err, readErr); err != nil {
			return err
		}
		for _, item := range read {
			items = append(items, Item{Name: item.Name, Written: item.Written})
		}
	}
	slices.SortFunc(items, func(a, b Item) int { return b.Written.Compare(a.Written) })
	var expired []string
	for i, item := range items {
		if age := now.Sub(item.Written); age > folder.Retention || i >= quota && age > inUse {
			expired = append(expired, item.Name)
		}
	}
	for some := range slices.Chunk(expired, batch) {
		err = errors.Join(err, s.Delete(ctx, table, some...))
	}
	return err
}
