package store

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/job/store/tcpstore"
)

const (
	// TorchScheme starts the name of a TCPStore.
	TorchScheme = "tcpstore://"

	// PyTorch's own clients put a slash before every key, so none of the job's is among these.
	torchPrefix = "collwatch/"
	clockKey    = torchPrefix + "clock"
	hostKey     = torchPrefix + "host"
	jobsKey     = torchPrefix + "jobs"

	// An item starts with its time, and with random bytes by which a writer knows its own.
	stampSize, headerSize = 8, 16
	// itemsInRequest keeps each of the server's turns short.
	itemsInRequest = 16
	maxHostName    = 255
)

// TorchClient is a tcpstore.Client.
type TorchClient interface {
	Do(ctx context.Context, requests ...tcpstore.Request) ([][]byte, error)
	Server() *tcpstore.Server
	Close() error
}

// Torch keeps tables in the TCPStore that a PyTorch job has already, with a key for each item.
// That server cannot list keys and has no clock, so its clients keep both for each other.
type Torch struct {
	client TorchClient
	clock  sharedClock
	// ownHost is this host's name, and host the server's, once known.
	ownHost string
	host    atomic.String
	// lastPut spares a heartbeat one request.
	lastPut atomic.String
}

// NewTorch takes the name of this host, and a clock that starts at the time of day and is never set.
func NewTorch(client TorchClient, host string, now func() time.Time) *Torch {
	return &Torch{client: client, ownHost: host, clock: sharedClock{own: now}}
}

// OpenTorch is NewTorch for the server that locate gives.
func OpenTorch(locate func() *tcpstore.Server, host string) *Torch {
	began := time.Now()
	return NewTorch(tcpstore.NewClient(locate), host, func() time.Time { return began.Add(time.Since(began)) })
}

func parseTorch(address string) (Opener, error) {
	host, port, err := net.SplitHostPort(strings.TrimSuffix(address, "/"))
	if number, _ := strconv.ParseUint(port, 10, 64); err != nil || !hostName.MatchString(host) || number < 1 || number > 65535 {
		return nil, errors.New("COLLWATCH_STORE: the URL cannot be read; write " + TorchScheme + "HOST:PORT")
	}
	return func() Store {
		server := &tcpstore.Server{Address: net.JoinHostPort(host, port), Patience: 10 * time.Second}
		return OpenTorch(func() *tcpstore.Server { return server }, "")
	}, nil
}

func tableKey(table Table) string { return torchPrefix + table.Job + "/" + string(table.Kind) }

func itemKey(table Table, name string) string { return tableKey(table) + "/" + name }

func request(verb tcpstore.Verb, key string, values ...[]byte) tcpstore.Request {
	return tcpstore.Request{Verb: verb, Keys: []string{key}, Values: values}
}

// get also reads the clock, which every poll thereby does.
func (t *Torch) get(ctx context.Context, keys ...string) ([][]byte, error) {
	values, err := t.client.Do(ctx, tcpstore.Request{Verb: tcpstore.Get, Keys: append([]string{clockKey}, keys...)})
	if err != nil {
		return nil, err
	}
	t.clock.follow(values[0])
	return values[1:], nil
}

// write stores an item, and lists it unless it is. So each of the rivals for a name makes up for a winner that died in between.
func (t *Torch) write(ctx context.Context, table Table, name string, value []byte, replace bool) (stored bool, err error) {
	if !t.clock.isSet() {
		if _, err = t.get(ctx); err != nil {
			return false, err
		}
	}
	seen, now := t.clock.offer()
	item := slices.Concat(now, make([]byte, headerSize-stampSize), value)
	_, _ = rand.Read(item[stampSize:headerSize])
	put, list := request(tcpstore.CompareSet, itemKey(table, name), nil, item), listOf(table, name)
	if replace {
		put = request(tcpstore.Set, itemKey(table, name), item)
	}
	values, err := t.client.Do(ctx, put, request(tcpstore.CompareSet, clockKey, seen, now), tcpstore.Request{Verb: tcpstore.Get, Keys: []string{list, hostKey}})
	if err != nil {
		return false, err
	}
	if stored = replace; !replace {
		stored, values = bytes.Equal(values[0], item), values[1:]
	}
	t.clock.follow(values[0])
	err = cmp.Or(t.enlist(ctx, table, name, values[1]), t.learnHost(ctx, values[2]))
	return stored && err == nil, err
}

// learnHost has a process beside the server tell the others its host's name, which an address does not give.
func (t *Torch) learnHost(ctx context.Context, stored []byte) (err error) {
	if t.host.Store(string(stored[:min(len(stored), maxHostName)])); len(stored) == 0 && t.ownHost != "" && t.client.Server().IsLocal() {
		t.host.Store(t.ownHost)
		_, err = t.client.Do(ctx, request(tcpstore.CompareSet, hostKey, nil, []byte(t.ownHost)))
	}
	return err
}

// Host is the name of the server's host, or else its address.
func (t *Torch) Host() string {
	address, _, _ := net.SplitHostPort(strings.TrimPrefix(t.String(), TorchScheme))
	return cmp.Or(t.host.Load(), address)
}

// JobKey is one for all. The server is a single job's, whose hosts may spell its name differently; and
// since nothing expires, a restart must find what the last attempt left, to trim it.
func (t *Torch) JobKey(string, string) string { return "job" }

// Put implements Tables. It lists a name first, so that an entry which can be read is also found. Create
// does so last, since a message that is listed is read only once.
func (t *Torch) Put(ctx context.Context, table Table, name string, value []byte) error {
	if key := itemKey(table, name); t.lastPut.Swap(key) != key {
		lists, err := t.get(ctx, listOf(table, name))
		if err == nil {
			err = t.enlist(ctx, table, name, lists[0])
		}
		if err != nil {
			return err
		}
	}
	_, err := t.write(ctx, table, name, value, true)
	return err
}

// Create implements Tables.
func (t *Torch) Create(ctx context.Context, table Table, name string, value []byte) (bool, error) {
	return t.write(ctx, table, name, value, false)
}

// Read implements Tables.
func (t *Torch) Read(ctx context.Context, table Table, names ...string) (items []Item, err error) {
	for some := range slices.Chunk(names, itemsInRequest) {
		keys := make([]string, len(some))
		for i, name := range some {
			keys[i] = itemKey(table, name)
		}
		values, err := t.get(ctx, keys...)
		if err != nil {
			return nil, err
		}
		for i, value := range values {
			if written, valid := readStamp(value); valid && len(value) >= headerSize {
				t.clock.pass(written)
				items = append(items, Item{some[i], value[headerSize:], written})
			}
		}
	}
	return items, nil
}

// Delete implements Tables.
func (t *Torch) Delete(ctx context.Context, table Table, names ...string) error {
	for _, name := range names {
		list := listOf(table, name)
		values, err := t.client.Do(ctx, request(tcpstore.Delete, itemKey(table, name)), request(tcpstore.Get, list))
		if err == nil {
			err = t.edit(ctx, list, values[0], removing(name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Now implements Tables.
func (t *Torch) Now(ctx context.Context, _ string) (time.Time, error) {
	_, err := t.get(ctx)
	return t.clock.now(), err
}

// Jobs implements Store.
func (t *Torch) Jobs(ctx context.Context) (jobs []string, err error) {
	values, err := t.get(ctx, jobsKey)
	if err != nil {
		return nil, err
	}
	for _, job := range namesIn(values[0]) {
		used, err := t.Exceeds(ctx, Table{job, Ranks}, 0)
		if err != nil {
			return nil, err
		}
		if used {
			jobs = append(jobs, job)
		}
	}
	return jobs, nil
}

// Sweep has nothing to do, since the server ends with its job.
func (t *Torch) Sweep(context.Context) error { return nil }

// Full is never so: the server has no limit.
func (t *Torch) Full(context.Context) error { return nil }

func (t *Torch) String() string {
	if server := t.client.Server(); server != nil {
		return TorchScheme + server.Address
	}
	return TorchScheme
}

// Close implements Store.
func (t *Torch) Close() error { return t.client.Close() }
