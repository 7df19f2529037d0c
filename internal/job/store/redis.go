package store

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/collwatch/collwatch/internal/job/store/folder"
)

const keyPrefix = "collwatch:"

// writeScript stamps a value with the server's time, and renews all of the job's tables.
// KEYS are the table and then every table; ARGV is HSET or HSETNX, name, value, retention.
const writeScript = `
local now = redis.call('TIME')
local added = redis.call(ARGV[1], KEYS[1], ARGV[2], now[1] .. string.format('%06d ', now[2]) .. ARGV[3])
for i = 2, #KEYS do redis.call('EXPIRE', KEYS[i], ARGV[4]) end
return added`

// server keeps each table in a hash.
type server struct {
	client *redis.Client
	write  *redis.Script
	name   string
}

func key(table Table) string { return keyPrefix + "{" + table.Job + "}:" + string(table.Kind) }

func (s server) set(ctx context.Context, command string, table Table, name string, value []byte) (bool, error) {
	keys := []string{key(table)}
	for _, kind := range Kinds {
		keys = append(keys, key(Table{table.Job, kind}))
	}
	return s.write.Run(ctx, s.client, keys, command, name, value, int(folder.Retention.Seconds())).Bool()
}

func (s server) JobKey(job, attempt string) string { return folder.JobKey(job, attempt) }

func (s server) Put(ctx context.Context, table Table, name string, value []byte) error {
	_, err := s.set(ctx, "HSET", table, name, value)
	return err
}

func (s server) Create(ctx context.Context, table Table, name string, value []byte) (bool, error) {
	return s.set(ctx, "HSETNX", table, name, value)
}

func (s server) Names(ctx context.Context, table Table) ([]string, error) {
	return s.client.HKeys(ctx, key(table)).Result()
}

func (s server) Exceeds(ctx context.Context, table Table, n int) (bool, error) {
	count, err := s.client.HLen(ctx, key(table)).Result()
	return count > int64(n), err
}

func (s server) Read(ctx context.Context, table Table, names ...string) ([]Item, error) {
	if len(names) == 0 {
		return nil, nil
	}
	values, err := s.client.HMGet(ctx, key(table), names...).Result()
	items := make([]Item, 0, len(values))
	for i, value := range values {
		text, _ := value.(string)
		stamp, content, stamped := strings.Cut(text, " ")
		if micros, err := strconv.ParseInt(stamp, 10, 64); stamped && err == nil && len(content) <= maxValue {
			items = append(items, Item{names[i], []byte(content), time.UnixMicro(micros)})
		}
	}
	return items, err
}

func (s server) Delete(ctx context.Context, table Table, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	return s.client.HDel(ctx, key(table), names...).Err()
}

func (s server) Now(ctx context.Context, _ string) (time.Time, error) {
	return s.client.Time(ctx).Result()
}

func (s server) Jobs(ctx context.Context) ([]string, error) {
	before, after := keyPrefix+"{", "}:"+string(Ranks)
	var jobs []string
	keys := s.client.Scan(ctx, 0, before+"*"+after, 1000).Iterator()
	for key := range keys.Vals(ctx) {
		jobs = append(jobs, strings.TrimSuffix(strings.TrimPrefix(key, before), after))
	}
	slices.Sort(jobs)
	return slices.Compact(jobs), keys.Err()
}

// Sweep has nothing to do, since keys expire.
func (s server) Sweep(context.Context) error { return nil }

// Full tries a write that changes nothing, since the key is never there.
func (s server) Full(ctx context.Context) error {
	err := s.client.SetXX(ctx, keyPrefix+"probe", "", 0).Err()
	if redis.HasErrorPrefix(err, "OOM") || redis.HasErrorPrefix(err, "MISCONF") {
		return err
	}
	return nil
}

func (s server) String() string { return s.name }

func (s server) Close() error { return s.client.Close() }
