package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
	"github.com/collwatch/collwatch/internal/store"
)

// Unreported counts the job's ranks that are not in the store.
func (s *Status) Unreported() int { return max(0, s.size-len(s.Processes)) }

// Extend puts off the job's deadlines until d from now; 0 ends an earlier extension. It waits
// up to patience for the present processes, and returns those that have not confirmed.
func (s *Status) Extend(ctx context.Context, d, patience time.Duration) (asked int, unconfirmed []ProcessStatus, err error) {
	var ids []string
	for _, p := range s.Processes {
		if !slices.Contains([]Condition{Dead, Exited, Unwatched}, p.Condition) {
			ids, unconfirmed = append(ids, p.ID), append(unconfirmed, p)
		}
	}
	e := extension{DurationMs: d.Milliseconds()}
	if s.Unreported() > 0 && len(ids) > 0 {
		e.Witness = ids[0]
	}
	number, err := s.source.postExtension(ctx, ids, e)
	canAnswer := func(p ProcessStatus) bool { return p.Condition != Stopped && p.Condition != Silent }
	for deadline := time.Now().Add(patience); err == nil && slices.ContainsFunc(unconfirmed, canAnswer) && time.Now().Before(deadline); {
		time.Sleep(50 * time.Millisecond)
		unconfirmed, err = s.source.unconfirmed(ctx, unconfirmed, number)
	}
	return len(ids), unconfirmed, err
}

func (j Job) postExtension(ctx context.Context, ids []string, e extension) (uint64, error) {
	var err error
	e.To, err = j.address(ctx, ids)
	for err == nil {
		var b board
		var posted bool
		if b, err = j.board(ctx); err != nil {
			break
		}
		if posted, err = j.post(ctx, noticeName(extensionNotice, b.extension+1), e); posted {
			return b.extension + 1, j.remove(ctx, store.Notices, []string{noticeName(extensionNotice, b.extension)})
		}
	}
	return 0, err
}

// leftForLatecomer is what remains of an extension for a process that it does not list: nothing,
// unless that is a rank of the same run.
func (j Job) leftForLatecomer(ctx context.Context, number uint64, e extension, late snapshot.Process) (time.Duration, error) {
	witnesses, err := j.entriesNamed(ctx, []string{entryName(e.Witness)})
	if len(witnesses) == 0 {
		return 0, err
	}
	posted, err := j.Store.Read(ctx, j.shelf(store.Notices), noticeName(extensionNotice, number))
	if len(posted) == 0 {
		return 0, err
	}
	now, err := j.Store.Now(ctx, j.Key)
	if _, live := livenessAt(witnesses[0], now); err != nil || !live || witnesses[0].Process.WorldSize != late.WorldSize {
		return 0, err
	}
	return (millis(e.DurationMs) - now.Sub(posted[0].Written)).Round(time.Second), nil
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
