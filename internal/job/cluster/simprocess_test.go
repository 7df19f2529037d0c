package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// The default thresholds.
const simWarn, simTimeout = time.Minute, 9 * time.Minute

const simPace = protocol.Pace(simWarn)

// process is a rank with the real core, node and client. Its program is a loop of all-reduces.
type process struct {
	*world
	snapshot.Process
	host       int
	born, died time.Duration
	gone       bool

	registry *core.Registry
	device   *core.Device
	look     core.Look
	// groups are those that its loop goes through, made for the generation'th time by its own count.
	groups     []*simGroup
	generation int
	// issued counts the launches in all groups; the last is unfinished if waitingIn is set.
	issued, turn int
	waitingIn    *simGroup
	waitBegan    time.Duration
	// busyUntil keeps it from issuing more.
	busyUntil time.Duration

	node     *protocol.Node
	stores   *store.Fallback
	client   client
	serial   uint64
	tickSet  int
	interval time.Duration
	final    *snapshot.Snapshot
	reported map[*process]bool

	observed   *snapshot.Snapshot
	observedAt time.Duration
	revision   uint64

	verdicts []heard
	notes    []string
	ended    bool
	stranded bool
}

type heard struct {
	at   time.Duration
	text string
}

// simGroup is one rank's side of a communicator. arrivals is shared, and counts by rank in the group.
type simGroup struct {
	id       core.GroupID
	rank     int
	arrivals []int
}

// communicators makes the arrivals of the world, and then of each host's pair.
func (w *world) communicators() [][]int {
	all := [][]int{make([]int, w.size)}
	for range w.hosts {
		all = append(all, make([]int, w.perHost))
	}
	return all
}

func (w *world) launch() {
	communicators := w.communicators()
	for rank := range w.size {
		p := w.start(rank)
		w.after(w.between(0, 3*time.Second), func() { p.joinGroups(communicators) })
	}
}

func (w *world) start(rank int) *process {
	p := &process{world: w, host: rank / w.perHost, born: w.now, reported: map[*process]bool{}}
	p.Process = snapshot.Process{
		ID: fmt.Sprintf("%016x", w.random.Uint64()), Host: fmt.Sprint("host", p.host), PID: len(w.processes), Rank: rank, WorldSize: w.size,
	}
	p.registry = core.NewRegistry(core.Policy{Warn: simWarn, Timeout: simTimeout})
	p.device = p.registry.AddDevice(0)
	shared := simStore{tables: &w.shared, world: w, host: p.host, shared: true}
	if w.tcpStore != nil {
		shared.tables = w.openTCPStore(p.host)
	}
	own := simStore{tables: &w.hosts[p.host].own, world: w, host: p.host}
	p.stores = store.NewFallback(
		store.FallbackConfig{Host: p.Host, Limit: simPace.CallLimit, Note: p.note},
		store.Candidate{Store: shared}, store.Candidate{Store: own, Quiet: true})
	p.client = client{Job{Store: p.stores}, p.Process, host{p.take, p.note, p.probe, p}}
	w.ranks[rank], w.processes = p, append(w.processes, p)
	return p
}

func (p *process) joinGroups(communicators [][]int) {
	if p.gone {
		return
	}
	p.leaveGroups()
	p.generation++
	join := func(name string, rank int, arrivals []int) {
		g := &simGroup{core.GroupID(10*p.generation + len(p.groups)), rank, arrivals}
		p.registry.Register(g.id, core.GroupSpec{Key: snapshot.GroupID(name, p.generation), Name: name, Rank: rank, Size: len(arrivals), Device: p.device})
		p.groups = append(p.groups, g)
	}
	if join("world", p.Rank, communicators[0]); p.paired {
		join(fmt.Sprint("pair ", p.host), p.Rank%p.perHost, communicators[1+p.host])
	}
	if p.node == nil {
		p.node = protocol.NewNode(protocol.Config{Tolerant: p.tolerant, Store: p.stores.String()})
		p.tendStores()
		p.work()
		p.tick()
	}
}

func (p *process) tendStores() {
	if p.gone {
		return
	}
	if left := p.stores.Reconsider(context.Background(), p.now-p.born, simPace.Grace()); left != nil {
		_ = client{jobIn(*left), p.Process, p.client.host}.unregister(context.Background(), true)
	}
	p.after(simPace.Poll(), p.tendStores)
}

func (p *process) note(message string) {
	p.logf("rank %d notes: %s", p.Rank, message)
	p.notes = append(p.notes, message)
}

func (p *process) leaveGroups() {
	p.registry.Advance(p.now - p.born)
	for _, g := range p.groups {
		p.registry.Unregister(p.registry.Group(g.id))
	}
	p.groups, p.waitingIn, p.turn = nil, nil, 0
}

// work is the program and the keeper.
func (p *process) work() {
	if p.gone || p.final != nil {
		return
	}
	p.after(time.Second, p.work)
	r := p.registry
	r.Advance(p.now - p.born)
	if g := p.waitingIn; g != nil && slices.Min(g.arrivals) >= g.arrivals[g.rank] {
		p.waitingIn = nil
	}
	r.StartLook(&p.look, p.device, nil, r.Ticket())
	for mark, more := r.Next(&p.look); more; mark, more = r.Next(&p.look) {
		r.Answer(&p.look, p.waitingIn == nil || mark < core.Mark(2*p.issued))
	}
	p.device.TakeSpentMarks()
	if p.waitingIn == nil && p.now >= p.busyUntil && len(p.groups) > 0 {
		g, launch := p.groups[p.turn%len(p.groups)], core.Launch{Device: p.device, Stream: 1}
		p.turn, p.issued, p.waitingIn, p.waitBegan = p.turn+1, p.issued+1, g, p.now
		g.arrivals[g.rank]++
		r.Begin(core.WorkID(p.issued), g.id, launch, core.Mark(2*p.issued-1))
		r.AddOp(core.WorkID(p.issued), core.Op{Kind: 1, Peer: snapshot.Unknown})
		r.End(core.WorkID(p.issued), launch, core.Mark(2*p.issued))
	}
	for _, finding := range r.Judge() {
		if p.observe(); finding.Kind == core.Timeout {
			p.step(protocol.Consult{Limit: 150 * time.Millisecond})
		}
	}
}

func (p *process) beginPhase(lasts, budget time.Duration) {
	p.logf("rank %d begins a phase of %s with a budget of %s", p.Rank, lasts, budget)
	p.registry.Advance(p.now - p.born)
	p.registry.BeginPhase(1, "checkpoint", budget)
	p.busyUntil = p.now + lasts + p.between(0, 40*time.Second)
	p.after(lasts, func() {
		p.registry.Advance(p.now - p.born)
		p.registry.EndPhase(1)
	})
}

func (p *process) take() *snapshot.Snapshot {
	wall := p.wall().Add(p.hosts[p.host].skew)
	snap := p.final
	if snap == nil {
		p.registry.Advance(p.now - p.born)
		snap = p.registry.Snapshot(wall)
		snap.AssumeGlobalRank(p.Rank)
		if p.node != nil && p.node.Finding() != nil && p.node.Finding().Proof != "" {
			snap.Activity = &snapshot.Activity{}
		}
	} else if snap = new(*snap); p.gone {
		snap.Groups, snap.Recent = slices.Clone(snap.Groups), slices.Clone(snap.Recent)
		snap.MoveTo(wall.Add(p.died - p.now).UnixMilli())
		return snap
	}
	p.serial++
	snap.Version, snap.Job, snap.Process, snap.Serial, snap.TakenAt = snapshot.Version, "job", p.Process, p.serial, wall.UnixMilli()
	snap.Process.StartedAt, snap.IntervalMs = wall.Add(p.born-p.now).UnixMilli(), simPace.Heartbeat().Milliseconds()
	snap.Recent = snap.Recent[max(0, len(snap.Recent)-8):]
	return snap
}

func (p *process) probe(other snapshot.Process) membership.Presence {
	switch {
	case other.Host != p.Host:
		return membership.Elsewhere
	case p.processes[other.PID].gone:
		return membership.Gone
	}
	return membership.Alive
}

func (p *process) Sibling(other snapshot.Process) *snapshot.Snapshot {
	return p.processes[other.PID].take()
}

func (p *process) Departed() (last []*snapshot.Snapshot) {
	for _, other := range p.processes {
		if other.host == p.host && other.gone && other.node != nil && !other.ended && !p.reported[other] {
			p.reported[other], last = true, append(last, other.take())
		}
	}
	return last
}

func (p *process) observe() {
	if p.observed == nil || p.revision != p.registry.Revision() || p.final != nil {
		p.observed, p.observedAt, p.revision = p.take(), p.now, p.registry.Revision()
	}
	p.step(protocol.Observed{Snapshot: p.observed, Age: p.now - p.observedAt, Patience: simWarn, Timeout: simTimeout})
}

func (p *process) tick() {
	p.interval = 0
	p.observe()
	p.step(protocol.Tick{})
}

func (p *process) step(event protocol.Event) {
	if p.gone {
		return
	}
	for _, action := range p.node.Step(p.now-p.born, event) {
		p.perform(action)
	}
	if err := p.node.Check(); err != nil {
		p.broken = append(p.broken, fmt.Sprintf("rank %d after %T at %.2f: %v", p.Rank, event, p.now.Seconds(), err))
	}
	if interval := p.node.TickInterval(); interval != p.interval {
		p.tickSet++
		set := p.tickSet
		p.interval = interval
		p.after(interval-(p.now-p.born)%interval, func() {
			if set == p.tickSet && !p.gone {
				p.tick()
			}
		})
	}
}

func (p *process) perform(action protocol.Action) {
	switch a := action.(type) {
	case protocol.Request:
		latency := p.between(100*time.Microsecond, 20*time.Millisecond)
		if p.stores.String() == "shared" && p.suffers(freeze, p.host) {
			latency = simPace.CallLimit()
		}
		p.after(latency, func() {
			if !p.gone {
				p.step(p.client.call(context.Background(), a))
			}
		})
	case protocol.Hold:
		p.logf("rank %d is held for %s", p.Rank, a.For)
		p.registry.Advance(p.now - p.born)
		p.registry.Hold(a.Source, a.For)
	case protocol.Restart:
		p.registry.Restart()
	case protocol.Announce:
		p.logf("rank %d prints %s", p.Rank, a.Verdict)
		p.verdicts = append(p.verdicts, heard{p.now, a.Verdict})
	case protocol.Note:
		p.note(a.Message)
	case protocol.Fail:
		p.after(0, func() { p.end(a) })
	case protocol.Consulted:
		if p.registry.Held() || p.registry.Overdue(nil) == "" {
			p.registry.Reprieve()
		} else {
			p.after(0, func() { p.end(timeout) })
		}
	}
}

// end is the action exit.
func (p *process) end(failure protocol.Fail) {
	if p.ended || p.gone {
		return
	}
	p.logf("rank %d ends: %s", p.Rank, failure.Reason)
	p.final, p.ended, p.died = p.take(), true, p.now
	p.final.State = snapshot.Ended
	p.observe()
	p.step(protocol.End{Fail: failure})
	stays := 200 * time.Millisecond
	if p.tcpStore != nil && p.stores.String() == "shared" {
		stays += keepFor(simPace)
	}
	p.after(stays, func() {
		p.stranded = p.node.HasStrandedPeers()
		if p.kill(); p.host == 0 {
			p.endTCPStore()
		}
	})
}

func (p *process) kill() {
	if !p.gone {
		p.final = p.take()
		p.gone, p.died = true, p.now
	}
}
