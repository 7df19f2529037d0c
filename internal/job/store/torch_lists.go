package store

import (
	"bytes"
	"context"
	"hash/crc32"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/collwatch/collwatch/internal/job/store/tcpstore"
)

// A table's names are spread over lists, each the value of a key, with a slash after every name.

// listsIn is one for the table that every rank polls. In the others, many keep each list short, and its writers few.
func listsIn(table Table) int {
	if table.Kind == Messages {
		return 1
	}
	return 128
}

func listKey(table Table, number int) string { return tableKey(table) + "." + strconv.Itoa(number) }

func listOf(table Table, name string) string {
	return listKey(table, int(crc32.ChecksumIEEE([]byte(name)))%listsIn(table))
}

func namesIn(list []byte) []string {
	return strings.FieldsFunc(string(list), func(r rune) bool { return r == '/' })
}

func adding(name string) func([]string) []string {
	return func(names []string) []string {
		if slices.Contains(names, name) {
			return names
		}
		return append(names, name)
	}
}

func removing(name string) func([]string) []string {
	return func(names []string) []string {
		return slices.DeleteFunc(names, func(listed string) bool { return listed == name })
	}
}

// enlist adds a name to its list, which was last seen as list, and a job's first rank adds the job.
func (t *Torch) enlist(ctx context.Context, table Table, name string, list []byte) error {
	if len(list) == 0 && table.Kind == Ranks {
		if err := t.edit(ctx, jobsKey, nil, adding(table.Job)); err != nil {
			return err
		}
	}
	return t.edit(ctx, listOf(table, name), list, adding(name))
}

// edit changes a list that was last seen as list. It tries again only after another writer has succeeded.
func (t *Torch) edit(ctx context.Context, key string, list []byte, change func([]string) []string) error {
	for {
		var wanted []byte
		for _, name := range change(namesIn(list)) {
			wanted = append(append(wanted, name...), '/')
		}
		if bytes.Equal(wanted, list) {
			return nil
		}
		// The answer to a CompareSet on a missing key is what was expected, so only a Get can be believed.
		values, err := t.client.Do(ctx, request(tcpstore.CompareSet, key, list, wanted), request(tcpstore.Get, key))
		if err != nil || bytes.Equal(values[0], wanted) {
			return err
		}
		list = values[1]
	}
}

// namesPast stops once it has more than enough.
func (t *Torch) namesPast(ctx context.Context, table Table, enough int) (names []string, err error) {
	const listsInRequest = 32
	for from := 0; from < listsIn(table) && len(names) <= enough; from += listsInRequest {
		var keys []string
		for number := from; number < min(from+listsInRequest, listsIn(table)); number++ {
			keys = append(keys, listKey(table, number))
		}
		lists, err := t.get(ctx, keys...)
		if err != nil {
			return nil, err
		}
		for _, list := range lists {
			names = append(names, namesIn(list)...)
		}
	}
	return names, nil
}

// Names implements Tables.
func (t *Torch) Names(ctx context.Context, table Table) ([]string, error) {
	return t.namesPast(ctx, table, math.MaxInt)
}

// Exceeds implements Tables.
func (t *Torch) Exceeds(ctx context.Context, table Table, n int) (bool, error) {
	names, err := t.namesPast(ctx, table, n)
	return len(names) > n, err
}
