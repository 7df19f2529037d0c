package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// expecting lists the processes whose wait for a request nobody else's deadline covers: its
// sender has failed, or has already sent it. A sender that is stalled has a deadline of its own.
func (j *job) expecting() (ids []string) {
	for _, r := range j.Ranks {
		if slices.ContainsFunc(r.Waits, Wait.isExpected) {
			ids = append(ids, r.Process.Process.ID)
		}
	}
	return slices.Compact(ids)
}

func (w Wait) isExpected() bool {
	if !w.Work.Request || len(w.Work.Ops) == 0 {
		return false
	}
	ops := w.Work.Ops
	if w.Work.Graph != "" {
		ops = ops[:1]
	}
	sent := true
	for _, op := range ops {
		if op.Kind == snapshot.Recv && op.Peer < 0 && w.Member.Size == 2 {
			op.Peer = 1 - w.Member.Rank
		}
		sender := w.Member.In.byRank[op.Peer]
		switch {
		case sender == nil:
			sent = false
		case sender.Owner.Process.Fate() != "" || sender.Left:
			return true
		case op.Kind == snapshot.Recv:
			sent = sent && sender.transferProgress(w.Member, op) == finished
		default:
			sent = sent && sender.collectiveProgress(op.Seq) == finished
		}
	}
	return sent
}
