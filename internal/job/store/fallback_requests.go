package store

import (
	"context"
	"errors"
	"time"
)

// Put implements Tables.
func (f *Fallback) Put(ctx context.Context, table Table, name string, value []byte) error {
	_, err := ask(f, table, 1, func(s Store, t Table) (any, error) { return nil, s.Put(ctx, t, name, value) })
	return err
}

// Create implements Tables.
func (f *Fallback) Create(ctx context.Context, table Table, name string, value []byte) (bool, error) {
	return ask(f, table, 1, func(s Store, t Table) (bool, error) { return s.Create(ctx, t, name, value) })
}

// Names implements Tables.
func (f *Fallback) Names(ctx context.Context, table Table) ([]string, error) {
	return ask(f, table, 1, func(s Store, t Table) ([]string, error) { return s.Names(ctx, t) })
}

// Exceeds implements Tables.
func (f *Fallback) Exceeds(ctx context.Context, table Table, n int) (bool, error) {
	return ask(f, table, 1, func(s Store, t Table) (bool, error) { return s.Exceeds(ctx, t, n) })
}

// Read implements Tables.
func (f *Fallback) Read(ctx context.Context, table Table, names ...string) ([]Item, error) {
	return ask(f, table, len(names), func(s Store, t Table) ([]Item, error) { return s.Read(ctx, t, names...) })
}

// Delete implements Tables.
func (f *Fallback) Delete(ctx context.Context, table Table, names ...string) error {
	_, err := ask(f, table, len(names), func(s Store, t Table) (any, error) { return nil, s.Delete(ctx, t, names...) })
	return err
}

// Now implements Tables.
func (f *Fallback) Now(ctx context.Context, _ string) (time.Time, error) {
	return ask(f, Table{}, 1, func(s Store, t Table) (time.Time, error) { return s.Now(ctx, t.Job) })
}

// String says where the store in use is.
func (f *Fallback) String() string { return f.Current().String() }

// Close closes every candidate.
func (f *Fallback) Close() (err error) {
	for _, c := range f.candidates {
		err = errors.Join(err, c.Close())
	}
	return err
}
