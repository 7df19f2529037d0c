package cluster

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/store"
)

// maxInline keeps the notices that every rank reads small.
const maxInline = 64

// audience binds a notice to processes, so that no later or foreign process obeys it.
// A long one lies on the lists shelf, split by the first digit of each ID, so that a
// rank reads only a sixteenth of it.
type audience struct {
	IDs  []string `json:"ids,omitempty"`
	List string   `json:"list,omitempty"`
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(sum[:8])
}

func shardName(list, id string) string { return list + "-" + hex.EncodeToString([]byte(id[:1])) }

// address makes an audience of ids. It stores a long list unless an earlier notice did.
func (j Job) address(ctx context.Context, ids []string) (audience, error) {
	ids = slices.Sorted(slices.Values(ids))
	if len(ids) <= maxInline {
		return audience{IDs: ids}, nil
	}
	list := digest(ids...)
	stored, err := j.names(ctx, store.Lists)
	shards := map[string][]string{}
	for _, id := range ids {
		name := shardName(list, id)
		shards[name] = append(shards[name], id)
	}
	for name, shard := range shards {
		if err == nil && !slices.Contains(stored, name) {
			err = j.Store.Put(ctx, j.shelf(store.Lists), name, []byte(strings.Join(shard, "\n")))
		}
	}
	return audience{List: list}, err
}

// ear tells whether audiences include one process. A list's name is its digest, so it is read once.
type ear struct {
	id    string
	lists map[string]bool
}

func (e *ear) hears(ctx context.Context, job Job, a audience) (bool, error) {
	if a.List == "" {
		return slices.Contains(a.IDs, e.id), nil
	}
	if heard, known := e.lists[a.List]; known {
		return heard, nil
	}
	items, err := job.Store.Read(ctx, job.shelf(store.Lists), shardName(a.List, e.id))
	if len(items) == 0 {
		return false, err
	}
	if e.lists == nil || len(e.lists) >= batch {
		e.lists = map[string]bool{}
	}
	e.lists[a.List] = slices.Contains(strings.Split(string(items[0].Value), "\n"), e.id)
	return e.lists[a.List], nil
}

func processIDs(entries []*Entry) []string {
	ids := make([]string, len(entries))
	for i, e := range entries {
		ids[i] = e.Process.ID
	}
	return ids
}
