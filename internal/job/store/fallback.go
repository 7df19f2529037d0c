package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/process/impatient"
)

// noteEvery keeps a store that comes and goes from filling the log.
const noteEvery = 10 * time.Minute

// Candidate is a store that a process may use.
type Candidate struct {
	Store
	// Hosts, if set, says how many must show in it, since it may not be shared. With fewer it is given up.
	Hosts func() int
	// Dormant says that it may not be there yet. It is not used until it has been found to work.
	Dormant bool
	// Quiet says that its troubles are not worth a note.
	Quiet bool
}

// standing is what a Fallback knows of a candidate.
type standing int

const (
	// unused: it holds nothing of this process's.
	unused standing = iota
	inUse
	// failed: a request has failed, and no write has succeeded since.
	failed
	// isolated: it works, but shows too few hosts.
	isolated
	// dormant: it has never been seen to work.
	dormant
)

type candidate struct {
	Candidate
	key      string
	caller   impatient.Caller
	standing standing
	// since is when it came into use, and noted when its last outage was spoken of, or 0.
	since, noted time.Duration
	// missed says that the end of its outage has yet to be spoken of.
	missed bool
	// shown is the most hosts that have been seen in it.
	shown int
}

func (c *candidate) isUnproven() bool { return c.Hosts != nil && c.shown < c.Hosts() }

// isGood reports whether it is to be used without a probe.
func (c *candidate) isGood(now, grace time.Duration) bool {
	return c.standing == unused || c.standing == inUse && (!c.isUnproven() || now-c.since < grace)
}

// FallbackConfig says whose stores they are.
type FallbackConfig struct {
	Job, Attempt, Host string
	// Limit is how long a small request may take.
	Limit func() time.Duration
	// Go is as in impatient.Caller.
	Go   func(task func())
	Note func(message string)
}

// Fallback is the Tables of one job, whatever key it is given. It passes each request on to the first
// candidate that works, and String names that. To its user, a change looks like a store that has lost its contents.
type Fallback struct {
	config FallbackConfig

	mu         sync.Mutex
	candidates []*candidate
	now        time.Duration
}

// NewFallback takes at least one candidate, best first.
func NewFallback(config FallbackConfig, candidates ...Candidate) *Fallback {
	f := &Fallback{config: config}
	for _, c := range candidates {
		added := &candidate{Candidate: c, key: c.JobKey(config.Job, config.Attempt), caller: impatient.Caller{Go: config.Go}}
		if f.candidates = append(f.candidates, added); c.Dormant {
			added.standing = dormant
		}
	}
	return f
}

// Place is one of the candidates, with no fallback and no time limit.
type Place struct {
	Candidate
	Key string
	// Last says that nothing comes after it, and Unproven that too few hosts have shown in it so far.
	Last, Unproven bool
}

func (f *Fallback) placeOf(c *candidate) Place {
	return Place{c.Candidate, c.key, c == f.candidates[len(f.candidates)-1], c.isUnproven()}
}

// Current is the place in use.
func (f *Fallback) Current() Place {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.placeOf(f.current())
}

// Abandoned are the other places, in which the process may have left something.
func (f *Fallback) Abandoned() (places []Place) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, c := range f.candidates {
		if c != f.current() && c.standing != unused && c.standing != dormant {
			places = append(places, f.placeOf(c))
		}
	}
	return places
}

// current is the last candidate if none works. The lock is held.
func (f *Fallback) current() *candidate {
	last := len(f.candidates) - 1
	if at := slices.IndexFunc(f.candidates, func(c *candidate) bool { return c.standing <= inUse }); at >= 0 {
		last = at
	}
	return f.candidates[last]
}

// Reconsider tries the candidates that would be better than the present one, and gives an
// unproven one up once other hosts have had grace to come. now is the running time. It
// returns a place that works and is no longer needed, or nil.
func (f *Fallback) Reconsider(ctx context.Context, now, grace time.Duration) (left *Place) {
	f.mu.Lock()
	f.now = now
	before := f.current()
	doubted := f.candidates
	if good := slices.IndexFunc(doubted, func(c *candidate) bool { return c.isGood(now, grace) }); good >= 0 {
		doubted = doubted[:good]
	}
	f.mu.Unlock()
	for _, c := range doubted {
		if f.probe(ctx, c) {
			break
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current() == before || before.standing == failed {
		return nil
	}
	if before.standing == inUse {
		before.standing = unused
	}
	return new(f.placeOf(before))
}

// probe writes, since a store that is full can still be read.
func (f *Fallback) probe(ctx context.Context, c *candidate) (works bool) {
	f.mu.Lock()
	hosts, unproven := Table{c.key, Hosts}, c.isUnproven()
	f.mu.Unlock()
	shown, err := impatient.Call(&c.caller, f.config.Limit(), func() (int, error) {
		if err := c.Put(ctx, hosts, folder.JobKey(f.config.Host, ""), nil); err != nil || !unproven {
			return 0, err
		}
		names, err := c.Names(ctx, hosts)
		return len(names), err
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	switch c.shown = max(c.shown, shown); {
	case err != nil:
		f.fail(c, err)
	case c.isUnproven():
		c.standing = isolated
	default:
		if c.missed {
			f.config.Note(fmt.Sprintf("the store at %s works again", c))
		}
		c.standing, c.missed = inUse, false
	}
	return c.standing == inUse
}

// fail takes a request's error. The lock is held.
func (f *Fallback) fail(c *candidate, err error) {
	if errors.Is(err, context.Canceled) || c.standing == dormant {
		return
	}
	if c.standing = failed; !c.Quiet && !c.isUnproven() && !c.missed && (c.noted == 0 || f.now-c.noted > noteEvery) {
		c.missed, c.noted = true, max(f.now, 1)
		f.config.Note(fmt.Sprintf("cannot use the store at %s: %s; this rank's deadlines still hold, but no verdict reaches past this host until it is back", c, err))
	}
}

// ask makes a request about some items. Many may take longer.
func ask[T any](f *Fallback, table Table, items int, request func(Store, Table) (T, error)) (T, error) {
	const itemsInLimit = 32
	f.mu.Lock()
	c := f.current()
	if c.standing == unused {
		c.standing, c.since = inUse, f.now
	}
	f.mu.Unlock()
	limit := f.config.Limit() * time.Duration(1+items/itemsInLimit)
	value, err := impatient.Call(&c.caller, limit, func() (T, error) { return request(c.Store, Table{c.key, table.Kind}) })
	if err != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.fail(c, err)
	}
	return value, err
}
