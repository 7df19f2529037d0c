// Package store is where the ranks of a job leave things for each other: a directory,
// a Redis or Valkey server, or the job's own PyTorch TCPStore.
package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/settings"
)

// maxValue is the size of the largest item that is read.
const maxValue = 16 << 20

// Kind names one of a job's tables.
type Kind string

// The tables of a job.
const (
	Ranks    Kind = "ranks"
	Present  Kind = "present"
	Hosts    Kind = "hosts"
	Messages Kind = "notices"
	Shards   Kind = "lists"
)

// Kinds lists every table.
var Kinds = []Kind{Ranks, Present, Hosts, Messages, Shards}

// Table is a set of named items. Job is a Store.JobKey.
type Table struct {
	Job  string
	Kind Kind
}

// Item is a stored value.
type Item struct {
	Name  string
	Value []byte
	// Written is on the store's clock, which all hosts share.
	Written time.Time
}

// Tables may be used from several goroutines. A reader sees a value whole or not at all.
// Item names are plain file names that do not start with a dot.
type Tables interface {
	Put(ctx context.Context, table Table, name string, value []byte) error
	// Create is Put for a name that is free. Of several rivals, exactly one gets true.
	Create(ctx context.Context, table Table, name string, value []byte) (bool, error)
	// Names lists a table, in no order.
	Names(ctx context.Context, table Table) ([]string, error)
	// Exceeds reports whether a table holds more than n items, at a cost that depends on n alone.
	// It may count one that is still being written.
	Exceeds(ctx context.Context, table Table, n int) (bool, error)
	// Read returns those of the items that exist, in the order asked.
	Read(ctx context.Context, table Table, names ...string) ([]Item, error)
	Delete(ctx context.Context, table Table, names ...string) error
	// Now reads the store's clock. The job must exist.
	Now(ctx context.Context, job string) (time.Time, error)
	// String says where they are, without a password.
	String() string
}

// Store holds the tables of many jobs.
type Store interface {
	Tables
	// JobKey names one attempt of a job in this store.
	JobKey(job, attempt string) string
	// Jobs lists the keys of the jobs in the store that have not expired.
	Jobs(ctx context.Context) ([]string, error)
	// Sweep removes the jobs that nobody has written to for folder.Retention.
	Sweep(ctx context.Context) error
	// Full returns the store's own refusal if it has no room for another item, and otherwise nil.
	Full(ctx context.Context) error
	Close() error
}

// Opener makes a store's client. It may start goroutines, but waits for no server.
type Opener func() Store

// Parse reads COLLWATCH_STORE's value. It returns nil for "off".
func Parse(setting string, getenv func(string) string) (Opener, error) {
	setting = settings.Unquote(setting)
	scheme, rest, isURL := strings.Cut(setting, "://")
	switch scheme = strings.ToLower(scheme); {
	case setting == "":
		own, _, _ := Defaults(getenv)
		return own, nil
	case settings.IsOff(setting):
		return nil, nil
	case !isURL:
		return parseDirectory(setting)
	case scheme == "file" && strings.HasPrefix(rest, "/"):
		return parseDirectory(rest)
	case scheme+"://" == TorchScheme:
		return parseTorch(rest)
	case scheme == "redis" || scheme == "valkey":
		return parseRedis("redis://"+rest, getenv)
	case scheme == "rediss" || scheme == "valkeys":
		return parseRedis("rediss://"+rest, getenv)
	}
	return nil, errors.New("COLLWATCH_STORE: this kind of URL is not a store; write a directory, a redis://, rediss:// or tcpstore:// URL, or off")
}

// Defaults are the stores that need no setting: this host's own, and one each in the user's
// home and in the working directory, which other hosts may share.
func Defaults(getenv func(string) string) (own, home, working Opener) {
	opener := func(root folder.Root) Opener { return func() Store { return directory{root} } }
	dir, _ := os.Getwd()
	return opener(folder.Default(getenv, "store")), opener(folder.Hidden(getenv("HOME"))), opener(folder.Hidden(dir))
}

func parseDirectory(path string) (Opener, error) {
	root, err := folder.Chosen(path)
	if errors.Is(err, folder.ErrNoDirectory) {
		return nil, fmt.Errorf("COLLWATCH_STORE: %w, or redis://HOST:PORT for a server", err)
	}
	if err != nil {
		return nil, fmt.Errorf("COLLWATCH_STORE: %w", err)
	}
	return func() Store { return directory{root} }, nil
}
