package helper

import "github.com/collwatch/collwatch/internal/snapshot"

// These tasks are for `collwatch run`, and are about one of its ranks.

// ActivityOf is nil if the helper does not answer.
func (h Helper) ActivityOf(pid int) (found *snapshot.Activity) {
	_ = h.run(ActivityTask, Request{Limit: inspectLimit, PID: pid}, &found)
	return found
}

// KillChildrenOf kills those that could keep the rank's GPU in use.
func (h Helper) KillChildrenOf(pid int) {
	_ = h.run(KillChildrenTask, Request{Limit: inspectLimit, PID: pid}, new(any))
}
