package cluster

import (
	"context"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/process/beat"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
)

// loop feeds a node its events, and carries out its actions. It decides nothing.
type loop struct {
	*Member
	stores []candidate
	events chan delivery
	wake   chan struct{}
	// stranded says that the process has ended its job, and that the peers may not learn of it.
	stranded atomic.Bool

	node    *protocol.Node
	clients []client
	// consulting and parting are closed at the next Consulted and Done.
	consulting, parting []chan struct{}
}

type delivery struct {
	event    protocol.Event
	answered chan struct{}
}

// deliver returns once the node has answered, or the loop has stopped.
func (l *loop) deliver(event protocol.Event) {
	d := delivery{event, make(chan struct{})}
	select {
	case l.events <- d:
	case <-l.stopped:
	}
	select {
	case <-d.answered:
	case <-l.stopped:
	}
}

func (l *loop) run(ctx context.Context) {
	interval, clock := time.Second, beat.Clock{Began: time.Now()}
	timer := time.NewTimer(0)
	for {
		var d delivery
		select {
		case <-ctx.Done():
			for _, c := range l.clients {
				_ = c.Store.Close()
			}
			return
		case <-timer.C:
			d.event = protocol.Tick{}
		case <-l.wake:
		case d = <-l.events:
		}
		planned := interval
		if l.step(ctx, clock.Read(interval), d); l.node != nil {
			interval = l.node.TickInterval()
		}
		if _, ticked := d.event.(protocol.Tick); ticked || interval != planned {
			timer.Reset(beat.UntilNext(interval))
		}
	}
}

func (l *loop) step(ctx context.Context, now protocol.Time, d delivery) {
	// A reply that can end the process is judged by how the process is now, not by how it was when it asked.
	if reply, isReply := d.event.(protocol.Reply); !isReply || reply.Inbox.Result != nil || len(reply.Inbox.Orders) > 0 {
		// A process with nothing to watch keeps away from the store.
		observed := l.current().Observed
		if !l.active.Load() {
			return
		}
		if l.node == nil {
			l.connect()
		}
		l.perform(ctx, l.node.Step(now, observed))
	}
	if _, isConsult := d.event.(protocol.Consult); isConsult {
		l.consulting = append(l.consulting, d.answered)
	} else if d.answered != nil {
		l.parting = append(l.parting, d.answered)
	}
	if d.event != nil {
		l.perform(ctx, l.node.Step(now, d.event))
	}
}

func (l *loop) connect() {
	config := protocol.Config{Origin: l.place.Origin, Aliases: l.place.Aliases, Tolerant: l.config.FaultTolerant, Inspects: l.config.Helper != nil}
	own := host{l.take, flightrecorder.Probe, l.neighbours}
	for _, c := range l.stores {
		s := c.open()
		c.Name = s.String()
		config.Stores = append(config.Stores, c.Store)
		l.clients = append(l.clients, client{Job{s, s.JobKey(l.place.Job, l.place.Attempt)}, l.process, own})
	}
	l.node = protocol.NewNode(config)
}

func (l *loop) perform(ctx context.Context, actions []protocol.Action) {
	answer := func(waiting *[]chan struct{}) {
		for _, answered := range *waiting {
			close(answered)
		}
		*waiting = nil
	}
	if name, index := l.node.Run(); name != "" {
		l.handover.run.Store(&storedRun{l.clients[index].Job, name})
	} else if !l.handover.ending.Load() {
		l.handover.run.Store(nil)
	}
	for _, action := range actions {
		switch a := action.(type) {
		case protocol.Call:
			l.spawn(func() {
				select {
				case l.events <- delivery{event: l.clients[a.Store].call(ctx, a)}:
				case <-ctx.Done():
				}
			})
		case protocol.Consulted:
			answer(&l.consulting)
		case protocol.Done:
			answer(&l.parting)
		case protocol.Reviewed:
			l.news.latest.Store(&a.Stragglers)
			l.local.Go(l.tellOfStragglers)
		case protocol.Directive:
			l.local.Apply(a)
			if hold, isHold := a.(protocol.Hold); isHold {
				l.recorder.excuse(hold)
			} else if judged, isJudged := a.(protocol.Judged); isJudged {
				l.takeFinding(judged, l.clients[judged.Store])
			}
		}
	}
	l.set(&l.inspector.hopeless, l.node.IsHopeless())
	l.stranded.Store(l.node.HasStrandedPeers())
}
