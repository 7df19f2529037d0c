package watchdog

import (
	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
)

// Lock returns the registry, with the time set and the front's records taken in.
func (e *Engine) Lock() *core.Registry {
	e.mu.Lock()
	locked := false
	defer func() {
		if !locked {
			e.mu.Unlock() // panicking: the caller has not deferred Unlock yet
		}
	}()
	e.registry.Advance(e.clock.Read(e.pace))
	for n := len(e.records); n == len(e.records); {
		n = e.host.Take(e.records[:])
		for i := range n {
			e.apply(&e.records[i])
		}
		e.ingested += n
		e.idle = e.idle && n == 0
	}
	locked = true
	return e.registry
}

// Unlock gives the front its spent marks back, and unlocks the registry.
func (e *Engine) Unlock() {
	defer e.mu.Unlock()
	if !e.idle && !e.registry.HasEagerWork() {
		e.idle = true
		e.host.NoteIdle()
	}
	for index, p := range e.pollers {
		if p == nil {
			continue
		}
		if spent := p.Device.TakeSpentMarks(); len(spent) > 0 {
			e.host.Recycle(index, spent)
		}
	}
}

func (e *Engine) update(change func(*core.Registry)) {
	registry := e.Lock()
	defer e.Unlock()
	change(registry)
}

// observe reads what the GPU and the host's threads leave in memory. The lock is held.
func (e *Engine) observe(registry *core.Registry) {
	e.graphs.Observe(registry)
	for place := 0; e.gpuWaits != nil && place < core.MaxGPUWaits; place++ {
		registry.ObserveGPUWait(place, e.gpuWaits(place))
	}
	if e.step != nil {
		registry.ObserveStep(e.step())
	}
}

// Ingest makes room in the front's ring.
func (e *Engine) Ingest() { e.update(func(*core.Registry) {}) }

// GPUs implements capture.Site.
func (e *Engine) GPUs() []*capture.GPU { return e.gpus }

func (e *Engine) apply(r *Record) {
	launch := func() core.Launch {
		return core.Launch{Device: e.pollerOf(int(r.Context)).Device, Stream: r.Stream, Thread: r.Thread}
	}
	switch r.Kind {
	case RecordBegin:
		e.registry.Begin(r.Work, r.Group, launch(), r.Mark)
		e.registry.AddOp(r.Work, r.op())
	case RecordOp:
		e.registry.AddOp(r.Work, r.op())
	case RecordEnd:
		e.registry.End(r.Work, launch(), r.Mark)
	case RecordCancel:
		e.registry.Cancel(r.Work)
	case RecordPeer:
		e.registry.SetPeer(r.Work, int(r.Count), r.Peer)
		e.graphs.SetPeer(r.Work, int(r.Count), r.Peer)
	case RecordReplay:
		e.registry.BeginReplay(r.Work, e.graphs.GraphOf(e.registry, uintptr(r.Count)), launch(), r.Mark)
	case RecordCeded:
		e.registry.Cede(r.Group)
	case RecordCapturedOp:
		e.graphs.AddOp(e.registry, uint64(r.Mark), r.Group, r.Work, r.Stream, r.op())
	case RecordCapturedEnd:
		e.graphs.LeafMoved(e.registry, r.Work, capture.Node(r.Mark))
	}
}
