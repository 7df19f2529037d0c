package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/job/store/folder"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// client carries out a node's requests to the store.
type client struct {
	Job
	self snapshot.Process
	host
}

// host is what a process can learn without a store.
type host struct {
	take    func() *snapshot.Snapshot
	warn    func(message string)
	probe   func(snapshot.Process) membership.Presence
	records interface {
		Sibling(snapshot.Process) *snapshot.Snapshot
		Departed() []*snapshot.Snapshot
	}
}

func (c client) call(ctx context.Context, request protocol.Request) protocol.Reply {
	reply, before := protocol.Reply{Request: request}, c.Store.String()
	switch r := request.(type) {
	case protocol.Poll:
		reply.Inbox, reply.Err = c.poll(ctx, r)
	case protocol.Publish:
		reply.Err = c.publish(ctx, r)
	case protocol.ReportDeaths:
		reply.Err = c.reportDeaths(ctx, r.Origin)
	case protocol.Claim:
		reply.Won, reply.Err = c.post(ctx, store.Messages, protocol.MessageName(protocol.LeaseKind, r.Round), r.Lease)
	case protocol.Collect:
		reply.Entries, reply.Err = c.collect(ctx, r)
	case protocol.Conclude:
		reply.Err = c.conclude(ctx, r)
	case protocol.PostOrder:
		_, reply.Err = c.post(ctx, store.Messages, r.Name, r.Order)
	case protocol.Depart:
		reply.Err = c.depart(ctx, r.Kind)
	case protocol.Unregister:
		reply.Err = c.unregister(ctx, false)
	}
	if reply.Store = c.Store.String(); reply.Store != before && reply.Err == nil {
		reply.Err = errors.New("the store changed in the middle of a request")
	}
	return reply
}

func (c client) poll(ctx context.Context, p protocol.Poll) (in protocol.Inbox, err error) {
	in.Listing, err = c.listing(ctx)
	if err == nil && in.Listing.Result != p.Known.Result {
		in.Result, err = read[protocol.Result](ctx, c.Job, store.Messages, protocol.MessageName(protocol.ResultKind, in.Listing.Result))
	}
	if r := in.Result; r != nil && r.Digits > 0 {
		var shard *protocol.Shard
		if shard, err = read[protocol.Shard](ctx, c.Job, store.Shards, r.ShardName(in.Listing.Result, c.self.ID)); shard != nil {
			r.Shard = *shard
		}
	}
	if err == nil && in.InRound() && in.Listing.Lease != p.Known.Lease {
		in.Lease, err = read[protocol.Lease](ctx, c.Job, store.Messages, protocol.MessageName(protocol.LeaseKind, in.Listing.Lease))
	} else if in.InRound() {
		presence := c.probe(p.Leader)
		in.LeaderLost = presence == membership.Gone || presence == membership.Stopped
	}
	for _, name := range in.Listing.Orders {
		var order *protocol.Order
		if err == nil && !slices.Contains(p.Known.Orders, name) {
			if order, err = read[protocol.Order](ctx, c.Job, store.Messages, name); order != nil {
				in.Orders = append(in.Orders, *order)
			}
		}
	}
	if err == nil && in.Slow != p.Known.Slow {
		in.Stragglers, err = read[[]snapshot.Straggler](ctx, c.Job, store.Messages, protocol.MessageName(protocol.SlowKind, in.Slow))
	}
	if err == nil && in.Dispute != p.Known.Dispute {
		in.Disputed, err = c.readDispute(ctx, in.Dispute)
	}
	if err == nil && in.Extension != p.Known.Extension {
		in.Extended, err = c.readExtension(ctx, in.Extension)
	}
	return in, err
}

func (c client) publish(ctx context.Context, p protocol.Publish) error {
	if p.Register {
		if err := c.Store.Put(ctx, c.table(store.Present), c.self.ID, nil); err != nil {
			return err
		}
		if err := c.Store.Put(ctx, c.table(store.Hosts), folder.JobKey(c.self.Host, ""), nil); err != nil {
			return err
		}
	}
	e := storedEntry{Snapshot: *c.take(), Header: p.Header}
	if p.Brief && e.State == snapshot.Running && !e.IsTroubled() {
		e.Recent = e.Recent[max(0, len(e.Recent)-leastRecent):]
	}
	return c.putEntry(ctx, e)
}

// reportDeaths stores the last records of processes that have died on this host. Only a
// neighbour can tell dead from silent, and their entries may be a heartbeat behind.
func (c client) reportDeaths(ctx context.Context, origin string) (err error) {
	for _, last := range c.records.Departed() {
		if own := c.take(); last.TakenAt >= own.Process.StartedAt && err == nil {
			e := storedEntry{*last, protocol.Header{Origin: origin}, true, own.TakenAt - last.TakenAt}
			e.IntervalMs = recordLag.Milliseconds()
			if err = c.putEntry(ctx, e); err == nil {
				err = c.depart(ctx, protocol.DepartureKind)
			}
		}
	}
	return err
}

func (c client) collect(ctx context.Context, r protocol.Collect) ([]protocol.Entry, error) {
	ids, err := c.processes(ctx)
	if err != nil {
		return nil, err
	}
	entries, err := c.lastEntries(ctx, c.probe, slices.DeleteFunc(ids, func(id string) bool { return r.Settled[id] })...)
	for i := range entries {
		e := &entries[i]
		if e.Heard = e.Header.Token == r.Token; e.Heard && e.Presence != membership.Elsewhere {
			// If it has died or stopped since, this may not be its last snapshot. Reading a stack stops it for an instant.
			e.Presence = membership.Alive
		}
		if e.Heard || e.Presence == membership.Elsewhere || e.State != snapshot.Running {
			continue
		}
		// A neighbour's record is newer than its entry, and has any exit that came before the probe.
		if last := c.records.Sibling(e.Process); last != nil && last.Serial >= e.Serial {
			now, err := c.Store.Now(ctx, c.Key)
			if err != nil {
				return nil, err
			}
			last.MoveTo(now.UnixMilli() - (c.take().TakenAt - last.TakenAt))
			e.Heard = e.Presence == membership.Alive && membership.IsFresh(last, now)
			if e.Snapshot = last; e.Presence == membership.Gone {
				e.IntervalMs = recordLag.Milliseconds()
			}
		}
	}
	return entries, err
}

func (c client) conclude(ctx context.Context, r protocol.Conclude) (err error) {
	for name, shard := range r.Shards {
		if _, err = c.post(ctx, store.Shards, name, shard); err != nil {
			return err
		}
	}
	if _, err = c.post(ctx, store.Messages, protocol.MessageName(protocol.ResultKind, r.Round), r.Result); err != nil {
		return err
	}
	isOld := func(name string) bool {
		kind, round := protocol.SplitMessageName(name)
		return !slices.Contains([]string{protocol.OrderKind, protocol.HookKind, protocol.WarnedKind, protocol.SlowKind, protocol.DisputeKind, protocol.ExtensionKind}, kind) && round+1 < r.Round
	}
	return errors.Join(c.removeIf(ctx, store.Messages, isOld), c.removeIf(ctx, store.Shards, isOld))
}

// depart follows the departed process's last entry, which the next round will read.
func (c client) depart(ctx context.Context, kind string) error {
	l, err := c.listing(ctx)
	if err == nil {
		_, err = c.post(ctx, store.Messages, protocol.MessageName(kind, l.Lease+1), struct{}{})
	}
	return err
}
