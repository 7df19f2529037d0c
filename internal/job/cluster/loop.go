package cluster

import (
	"context"
	"time"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/process/beat"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
)

// loop feeds a node its events, and carries out its actions. It decides nothing.
type loop struct {
	*Member
	candidates []candidate
	events     chan delivery
	wake       chan struct{}
	// stranded says that the process has ended its job, and that the peers may not learn of it.
	stranded atomic.Bool

	// These are set once there is something to watch. With the store off, only the node is.
	node   *protocol.Node
	client client
	stores *store.Fallback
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
			if l.stores != nil {
				_ = l.stores.Close()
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
			l.connect(ctx)
		}
		l.perform(ctx, l.node.Step(now, observed))
	}
	// No review is that quick, so the list is an earlier run's.
	if reply, _ := d.event.(protocol.Reply); reply.Inbox.Stragglers != nil && now > 10*time.Second {
		l.news.latest.Store(reply.Inbox.Stragglers)
		l.local.Go(l.tellOfStragglers)
	}
	if reply, _ := d.event.(protocol.Reply); reply.Inbox.Disputed != nil {
		l.local.Go(func() { l.answerDispute(reply.Inbox.Disputed) })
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

func (l *loop) connect(ctx context.Context) {
	config := protocol.Config{Origin: l.place.Origin, Aliases: l.place.Aliases, Tolerant: l.config.FaultTolerant, Inspects: l.config.Helper != nil}
	if len(l.candidates) > 0 {
		warn := func(message string) { l.local.Apply(protocol.Warn{Message: message}) }
		l.stores = l.openStores(l.candidates)
		l.client, config.Store = client{Job{Store: l.stores}, l.process, host{l.take, warn, flightrecorder.Probe, l.neighbours}}, l.stores.String()
		l.spawn(func() { l.tendStores(ctx) })
		l.spawn(func() { l.doChores(ctx) })
	}
	l.node = protocol.NewNode(config)
}

// rest waits for the next poll, and reports whether the process is still watched.
func (l *loop) rest(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(beat.UntilNext(l.pace().Poll())):
		return !l.left.Load()
	}
}

func (l *loop) perform(ctx context.Context, actions []protocol.Action) {
	answer := func(waiting *[]chan struct{}) {
		for _, answered := range *waiting {
			close(answered)
		}
		*waiting = nil
	}
	finding := l.node.Finding()
	if finding != nil {
		l.handover.run.Store(finding.Run)
	} else if !l.handover.ending.Load() {
		l.handover.run.Store("")
	}
	for _, action := range actions {
		switch a := action.(type) {
		case protocol.Request:
			l.spawn(func() {
				select {
				case l.events <- delivery{event: l.client.call(ctx, a)}:
				case <-ctx.Done():
				}
			})
		case protocol.Consulted:
			answer(&l.consulting)
		case protocol.Done:
			answer(&l.parting)
		case protocol.Directive:
			l.local.Apply(a)
			if hold, isHold := a.(protocol.Hold); isHold {
				l.recorder.excuse(hold)
			} else if judged, isJudged := a.(protocol.Judged); isJudged {
				l.takeFinding(judged, l.stores.Current())
			}
		}
	}
	l.set(&l.inspector.hopeless, finding != nil && finding.Proof != "")
	l.stranded.Store(l.node.HasStrandedPeers())
}
