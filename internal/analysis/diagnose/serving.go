package diagnose

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// expecting lists the processes whose wait for a request nobody else's deadline covers: its
// sender has failed, or has already sent it. A sender that is stalled has a deadline of its own.
func (j *job) expecting() (ids []string) {
	for _, n := range j.workers {
		if slices.ContainsFunc(n.waits, wait.isExpected) {
			ids = append(ids, n.process.Process.ID)
		}
	}
	return slices.Compact(ids)
}

func (w wait) isExpected() bool {
	if !w.work.Request || len(w.work.Ops) == 0 {
		return false
	}
	ops := w.work.Ops
	if w.work.Graph != "" {
		ops = ops[:1]
	}
	sent := true
	for _, op := range ops {
		if op.Kind == snapshot.Recv && op.Peer < 0 && w.member.Size == 2 {
			op.Peer = 1 - w.member.Rank
		}
		sender := w.member.group.byRank[op.Peer]
		switch {
		case sender == nil:
			sent = false
		case sender.worker.process.fate() != "" || sender.Left:
			return true
		case op.Kind == snapshot.Recv:
			sent = sent && sender.transferProgress(w.member, op) == finished
		default:
			sent = sent && sender.collectiveProgress(op.Seq) == finished
		}
	}
	return sent
}
