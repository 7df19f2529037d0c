package cluster

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/process/flightrecorder"
)

// maxListed keeps an extension, which every rank reads, small.
const maxListed = 64

// Extend puts off the job's deadlines until d from now; 0 ends an earlier extension. It waits
// up to patience for the present processes, and returns those that have not confirmed.
func (s *Status) Extend(ctx context.Context, d, patience time.Duration) (asked int, unconfirmed []ProcessStatus, err error) {
	unconfirmed = slices.DeleteFunc(slices.Clone(s.Processes), func(p ProcessStatus) bool {
		return p.Condition == Dead || p.Condition == Exited || p.Condition == Unwatched
	})
	asked = len(unconfirmed)
	canAnswer := func(p ProcessStatus) bool { return p.Condition != Stopped && p.Condition != Silent }
	e := protocol.Extension{DurationMs: d.Milliseconds()}
	e.To.IDs = idsOf(unconfirmed[:min(asked, maxListed)])
	if asked > 0 && (s.Unreported > 0 || asked > maxListed) {
		e.Witness = unconfirmed[max(0, slices.IndexFunc(unconfirmed, canAnswer))].ID
	}
	var l protocol.Listing
	for posted := false; !posted && err == nil; {
		if l, err = s.source.listing(ctx); err == nil {
			posted, err = s.source.post(ctx, store.Messages, protocol.MessageName(protocol.ExtensionKind, l.Extension+1), e)
		}
	}
	if err == nil {
		err = s.source.Store.Delete(ctx, s.source.table(store.Messages), protocol.MessageName(protocol.ExtensionKind, l.Extension))
	}
	for deadline := time.Now().Add(patience); err == nil && slices.ContainsFunc(unconfirmed, canAnswer) && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
		// The listing makes an NFS client notice that entries have been replaced.
		_, _ = s.source.Store.Exceeds(ctx, s.source.table(store.Ranks), 0)
		var entries []protocol.Entry
		entries, err = s.source.entries(ctx, flightrecorder.Probe, idsOf(unconfirmed)...)
		confirmed := make(map[string]bool, len(entries))
		for _, e := range entries {
			confirmed[e.Process.ID] = e.Header.Extension > l.Extension
		}
		unconfirmed = slices.DeleteFunc(unconfirmed, func(p ProcessStatus) bool { return confirmed[p.ID] })
	}
	return asked, unconfirmed, err
}

func idsOf(processes []ProcessStatus) (ids []string) {
	for _, p := range processes {
		ids = append(ids, p.ID)
	}
	return ids
}

// readExtension returns what is left of an extension, or nil if it is not about this process:
// it is not listed, and no rank of the witness's run.
func (c client) readExtension(ctx context.Context, number uint64) (*time.Duration, error) {
	var e protocol.Extension
	items, err := c.Store.Read(ctx, c.table(store.Messages), protocol.MessageName(protocol.ExtensionKind, number))
	switch {
	case len(items) == 0 || json.Unmarshal(items[0].Value, &e) != nil:
		return nil, err
	case slices.Contains(e.To.IDs, c.self.ID):
		return new(millis(e.DurationMs)), nil
	}
	witnesses, err := c.entries(ctx, c.probe, e.Witness)
	if len(witnesses) == 0 {
		return nil, err
	}
	now, err := c.Store.Now(ctx, c.Key)
	w := witnesses[0]
	if w.Heard = membership.IsFresh(w.Snapshot, now); err != nil || !w.IsLive() || w.Process.WorldSize != c.self.WorldSize {
		return nil, err
	}
	return new(max(0, millis(e.DurationMs)-now.Sub(items[0].Written)).Round(time.Second)), nil
}
