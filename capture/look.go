package capture

import "github.com/collwatch/collwatch/core"

// Looker asks the driver how far eager work has come. It serves one thread at a time.
type Looker struct {
	Ledger Ledger
	look   core.Look
}

// everything is the ticket for a look at all work so far.
const everything core.Ticket = 0

// Look retires the finished work from before ticket: one group's, or with nil, all.
// The caller has entered the GPU's context.
func (l *Looker) Look(gpu *GPU, group *core.Group, ticket core.Ticket) error {
	for mark, more := l.first(gpu, group, ticket); more; {
		passed, err := gpu.Driver.Passed(mark)
		if err != nil {
			return err
		}
		mark, more = l.next(passed)
	}
	return nil
}

func (l *Looker) first(gpu *GPU, group *core.Group, ticket core.Ticket) (core.Mark, bool) {
	registry := l.Ledger.Lock()
	defer l.Ledger.Unlock()
	if ticket == everything {
		ticket = registry.Ticket()
	}
	registry.StartLook(&l.look, gpu.Device, group, ticket)
	return registry.Next(&l.look)
}

func (l *Looker) next(passed bool) (core.Mark, bool) {
	registry := l.Ledger.Lock()
	defer l.Ledger.Unlock()
	registry.Answer(&l.look, passed)
	return registry.Next(&l.look)
}

// Poll looks at all of a GPU's eager work, and asks whether a kernel has faulted. Only the
// GPU's poller calls it.
func (g *GPU) Poll(looker *Looker) error {
	return g.inside(func() (err error) {
		if err = looker.Look(g, nil, everything); err != nil {
			return err
		}
		// A fault makes every query fail, so this one sees it in a replay, or with no work at all.
		probe := core.Mark(g.Counters.probe.Load())
		if probe == 0 {
			if probe, err = g.Driver.NewMark(); err != nil {
				return err
			}
			g.Counters.probe.Store(uintptr(probe))
		}
		_, err = g.Driver.Passed(probe)
		return err
	})
}
