package cluster

import (
	"fmt"
	"sync"
	"time"

	"github.com/collwatch/collwatch/internal/store"
)

// noteEvery keeps a store that comes and goes from filling the log.
const noteEvery = 10 * time.Minute

// outage says once that the store has failed, and once that it is back.
type outage struct {
	mu sync.Mutex
	// busyFor counts in ticks, which leaves out time that the process spent stopped.
	busy    bool
	busyFor time.Duration
	ticked  time.Time
	noted   time.Time
	open    bool
}

func (o *outage) begin() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.busy, o.busyFor, o.ticked = true, 0, time.Now()
}

func (o *outage) tick(local Local, s store.Store, period, limit time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.busyFor, o.ticked = o.busyFor+min(time.Since(o.ticked), period), time.Now()
	if o.busy && o.busyFor > limit {
		o.report(local, s, "it has not answered for "+limit.String())
	}
}

func (o *outage) end(local Local, s store.Store, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	slow := o.busyFor > time.Second
	o.busy = false
	if err != nil {
		o.report(local, s, err.Error())
	} else if o.open && !slow {
		o.open = false
		local.Note(fmt.Sprintf("the store at %s works again", s))
	}
}

func (o *outage) report(local Local, s store.Store, why string) {
	if o.open || !o.noted.IsZero() && time.Since(o.noted) < noteEvery {
		return
	}
	o.open, o.noted = true, time.Now()
	local.Note(fmt.Sprintf("cannot use the store at %s: %s; this rank's deadlines still hold, but no verdict across ranks comes until it is back", s, why))
}
