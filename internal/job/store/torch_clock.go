package store

import (
	"encoding/binary"
	"sync"
	"time"
)

// sharedClock is the time of a server that has none: that of the client whose own is furthest ahead.
// Writers leave their time in a key, and a client that finds a later one than its own skips forward to it.
// So hosts whose clocks agree keep them, and one that is behind lags by no more than the time between its polls.
type sharedClock struct {
	own func() time.Time

	mu    sync.Mutex
	ahead time.Duration
	// seen is the key's last value, and nil until it has been read.
	seen []byte
}

// readStamp refuses a time that no host has, and that a Duration could not reach.
func readStamp(value []byte) (at time.Time, valid bool) {
	const lastYear = 2200
	if len(value) < stampSize {
		return at, false
	}
	at = time.Unix(0, int64(binary.BigEndian.Uint64(value)))
	return at, at.Unix() >= 0 && at.Year() < lastYear
}

func (c *sharedClock) now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.own().Add(c.ahead).Round(0)
}

// pass takes a time that has been.
func (c *sharedClock) pass(at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ahead = max(c.ahead, at.Sub(c.own()))
}

// follow takes the key's value.
func (c *sharedClock) follow(value []byte) {
	if at, valid := readStamp(value); valid {
		c.pass(at)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen = append([]byte{}, value...)
}

func (c *sharedClock) isSet() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.seen != nil
}

// offer gives a value for the key, and the only one that it may replace. So the key never goes back.
func (c *sharedClock) offer() (seen, now []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.seen, binary.BigEndian.AppendUint64(nil, uint64(c.own().Add(c.ahead).UnixNano()))
}
