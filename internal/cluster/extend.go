package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/store"
)

// Extend puts off the deadlines of the job's present processes until d from now; 0 ends an
// earlier extension. It waits up to patience for them, and returns those that have not confirmed.
func (s *Status) Extend(ctx context.Context, d, patience time.Duration) (asked int, unconfirmed []ProcessStatus, err error) {
	var ids []string
	for _, p := range s.Processes {
		if !slices.Contains([]Condition{Dead, Exited, Unwatched}, p.Condition) {
			ids, unconfirmed = append(ids, p.ID), append(unconfirmed, p)
		}
	}
	number, err := s.source.postExtension(ctx, ids, d)
	canAnswer := func(p ProcessStatus) bool { return p.Condition != Stopped && p.Condition != Silent }
	for deadline := time.Now().Add(patience); err == nil && slices.ContainsFunc(unconfirmed, canAnswer) && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
		unconfirmed, err = s.source.unconfirmed(ctx, unconfirmed, number)
	}
	return len(ids), unconfirmed, err
}

func (j Job) postExtension(ctx context.Context, ids []string, d time.Duration) (uint64, error) {
	to, err := j.address(ctx, ids)
	for err == nil {
		var b board
		var posted bool
		if b, err = j.board(ctx); err != nil {
			break
		}
		if posted, err = j.post(ctx, noticeName(extensionNotice, b.extension+1), extension{to, d.Milliseconds()}); posted {
			return b.extension + 1, j.remove(ctx, store.Notices, []string{noticeName(extensionNotice, b.extension)})
		}
	}
	return 0, err
}

func (j Job) unconfirmed(ctx context.Context, processes []ProcessStatus, number uint64) ([]ProcessStatus, error) {
	// The listing makes an NFS client notice that entries have been replaced.
	if _, err := j.Store.Exceeds(ctx, j.shelf(store.Ranks), 0); err != nil {
		return processes, err
	}
	names := make([]string, len(processes))
	for i, p := range processes {
		names[i] = entryName(p.ID)
	}
	entries, err := j.entriesNamed(ctx, names)
	confirmed := make(map[string]bool, len(entries))
	for _, e := range entries {
		confirmed[e.Process.ID] = e.Extension >= number
	}
	return slices.DeleteFunc(processes, func(p ProcessStatus) bool { return confirmed[p.ID] }), err
}
