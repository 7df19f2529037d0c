package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/job/store"
)

// memory is the contents of a simulated store.
type memory struct {
	tables map[store.Kind]map[string]store.Item
	// skew is how far its clock is from the simulation's.
	skew time.Duration
}

func (m *memory) put(kind store.Kind, name string, value []byte, now time.Time) {
	if m.tables == nil {
		m.tables = map[store.Kind]map[string]store.Item{}
	}
	if m.tables[kind] == nil {
		m.tables[kind] = map[string]store.Item{}
	}
	m.tables[kind][name] = store.Item{Name: name, Value: value, Written: now.Add(m.skew)}
}

// simStore is a host's way to a memory. The shared one suffers the world's disturbances.
type simStore struct {
	store.Store
	*memory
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
	if s.shared && w.now < host.stuckUntil || s.suffers(partition) || s.suffers(restart) {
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

func (s simStore) Put(_ context.Context, table store.Table, name string, value []byte) error {
	return s.write(func() { s.put(table.Kind, name, value, s.world.wall()) })
}

func (s simStore) Create(_ context.Context, table store.Table, name string, value []byte) (bool, error) {
	_, taken := s.tables[table.Kind][name]
	err := s.write(func() {
		if _, taken := s.tables[table.Kind][name]; !taken {
			s.put(table.Kind, name, value, s.world.wall())
		}
	})
	return !taken && err == nil, err
}

func (s simStore) Delete(_ context.Context, table store.Table, names ...string) error {
	return s.write(func() {
		for _, name := range names {
			delete(s.tables[table.Kind], name)
		}
	})
}

func (s simStore) Names(_ context.Context, table store.Table) ([]string, error) {
	if err := s.reach(); err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(s.tables[table.Kind])), nil
}

func (s simStore) Exceeds(_ context.Context, table store.Table, n int) (bool, error) {
	return len(s.tables[table.Kind]) > n, s.reach()
}

func (s simStore) Read(_ context.Context, table store.Table, names ...string) (items []store.Item, err error) {
	for _, name := range names {
		if item, found := s.tables[table.Kind][name]; found && s.reach() == nil {
			items = append(items, item)
		}
	}
	return items, s.reach()
}

func (s simStore) Now(context.Context, string) (time.Time, error) {
	return s.world.wall().Add(s.skew), s.reach()
}

func (s simStore) JobKey(string, string) string { return "job" }

func (s simStore) String() string { return map[bool]string{true: "shared", false: "own"}[s.shared] }
