package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/job/store"
)

// memory is a simulated store that has a clock of its own.
type memory struct {
	store.Tables
	world  *world
	tables map[store.Kind]map[string]store.Item
	// skew is how far its clock is from the simulation's.
	skew time.Duration
}

func (m *memory) Put(_ context.Context, table store.Table, name string, value []byte) error {
	if m.tables == nil {
		m.tables = map[store.Kind]map[string]store.Item{}
	}
	if m.tables[table.Kind] == nil {
		m.tables[table.Kind] = map[string]store.Item{}
	}
	m.tables[table.Kind][name] = store.Item{Name: name, Value: value, Written: m.world.wall().Add(m.skew)}
	return nil
}

func (m *memory) Create(ctx context.Context, table store.Table, name string, value []byte) (bool, error) {
	if _, taken := m.tables[table.Kind][name]; taken {
		return false, nil
	}
	return true, m.Put(ctx, table, name, value)
}

func (m *memory) Delete(_ context.Context, table store.Table, names ...string) error {
	for _, name := range names {
		delete(m.tables[table.Kind], name)
	}
	return nil
}

func (m *memory) Names(_ context.Context, table store.Table) ([]string, error) {
	return slices.Sorted(maps.Keys(m.tables[table.Kind])), nil
}

func (m *memory) Read(_ context.Context, table store.Table, names ...string) (items []store.Item, err error) {
	for _, name := range names {
		if item, found := m.tables[table.Kind][name]; found {
			items = append(items, item)
		}
	}
	return items, nil
}

func (m *memory) Now(context.Context, string) (time.Time, error) {
	return m.world.wall().Add(m.skew), nil
}

// simStore is a host's way to some tables, which never fail. The way to the shared ones suffers the world's disturbances.
type simStore struct {
	store.Store
	tables store.Tables
	world  *world
	host   int
	shared bool
}

var errUnreachable = errors.New("no route to the store")

func (s simStore) suffers(kind disturbanceKind) bool {
	return s.shared && s.world.suffers(kind, s.host)
}

func (s simStore) reach() error {
	w, host := s.world, s.world.hosts[s.host]
	if s.suffers(freeze) && w.now >= host.stuckUntil {
		host.stuckUntil = w.now + w.between(3*time.Second, longestHang)
	}
	if s.shared && w.now < host.stuckUntil || s.suffers(partition) || s.suffers(restart) || s.suffers(ending) {
		return errUnreachable
	}
	return nil
}

// write may lose what it has acknowledged, and may later apply what it has refused.
func (s simStore) write(apply func()) error {
	w := s.world
	switch err := s.reach(); {
	case err != nil:
		return err
	case s.suffers(lostWrites) && w.random.IntN(2) == 0:
	case s.suffers(lateWrites) && w.random.IntN(2) == 0:
		if w.after(w.between(time.Second, 2*time.Minute), apply); w.random.IntN(2) == 0 {
			return context.DeadlineExceeded
		}
	default:
		apply()
	}
	return nil
}

func (s simStore) Put(ctx context.Context, table store.Table, name string, value []byte) error {
	return s.write(func() { _ = s.tables.Put(ctx, table, name, value) })
}

func (s simStore) Create(ctx context.Context, table store.Table, name string, value []byte) (bool, error) {
	// A write that is lost or late is answered as if it had been made.
	rivals, _ := s.Read(ctx, table, name)
	won := len(rivals) == 0
	err := s.write(func() { won, _ = s.tables.Create(ctx, table, name, value) })
	return won && err == nil, err
}

func (s simStore) Delete(ctx context.Context, table store.Table, names ...string) error {
	return s.write(func() { _ = s.tables.Delete(ctx, table, names...) })
}

func (s simStore) Names(ctx context.Context, table store.Table) ([]string, error) {
	if err := s.reach(); err != nil {
		return nil, err
	}
	return s.tables.Names(ctx, table)
}

func (s simStore) Exceeds(ctx context.Context, table store.Table, n int) (bool, error) {
	names, err := s.Names(ctx, table)
	return len(names) > n, err
}

func (s simStore) Read(ctx context.Context, table store.Table, names ...string) ([]store.Item, error) {
	if err := s.reach(); err != nil {
		return nil, err
	}
	return s.tables.Read(ctx, table, names...)
}

func (s simStore) Now(ctx context.Context, job string) (time.Time, error) {
	if err := s.reach(); err != nil {
		return time.Time{}, err
	}
	return s.tables.Now(ctx, job)
}

func (s simStore) JobKey(string, string) string { return "job" }

func (s simStore) String() string { return map[bool]string{true: "shared", false: "own"}[s.shared] }
