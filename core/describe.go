package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

var stateWords = map[snapshot.WorkState]string{
	snapshot.Launching: "the host is still inside the call",
	snapshot.Queued:    "queued behind other work on the GPU",
	snapshot.Started:   "started, waiting for peers",
	snapshot.Reached:   "in it, or in the kernels after it",
	snapshot.Replaying: "in one of them, or in a kernel between two",
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.1fs", d.Seconds()) }

// describeStall names the work, its age and the setting that fired.
func (r *Registry) describeStall(s stall) string {
	if s.is(idleness) {
		return fmt.Sprintf("no rank has finished watched work for %s; COLLWATCH_PROGRESS_TIMEOUT is %s", seconds(r.now-s.since), r.progressTimeout)
	}
	what, how := r.describe(s)
	if s.work != nil && s.work.lane != nil && r.isSilent(s.work.device) {
		how += "; the CUDA driver is not answering"
	}
	if r.onlyWarns(s) {
		how += "; no timeout applies"
	}
	if s.group != nil && s.group.GlobalRank() == snapshot.Unknown {
		how += fmt.Sprintf("; this is rank %d of %d in the group", s.group.Rank, s.group.Size)
	}
	message := fmt.Sprintf("%s has made no progress for %s (%s); %s",
		what, seconds(r.now-s.since), how, r.limitsOfStall(s).describe(s.level))
	if p := r.lastPhase(); p != nil {
		message += "; " + p.describeOverrun()
	}
	return message
}

// describeOthers names what else is stalled when s times out. The first to pass its deadline
// need not be the cause.
func (r *Registry) describeOthers(s stall) (text string) {
	const named = 3
	if s.level != timedOut {
		return ""
	}
	var others []stall
	r.eachWait(func(other stall) {
		if other.level != healthy && other.wait != s.wait && !other.is(idleness) {
			others = append(others, other)
		}
	})
	slices.SortFunc(others, func(a, b stall) int { return cmp.Compare(a.ticket, b.ticket) })
	for _, other := range others[:min(named, len(others))] {
		what, _ := r.describe(other)
		text += "; also stalled: " + strings.TrimSuffix(what, ",")
	}
	if len(others) > named {
		text += fmt.Sprintf("; and %d more", len(others)-named)
	}
	return text
}

func (p *phase) describeOverrun() string {
	return fmt.Sprintf("phase %q has overrun its budget of %s", p.name, p.budget)
}

func (l limits) describe(level severity) string {
	timeout := "COLLWATCH_TIMEOUT is " + l.timeout.String()
	if l.ofGroup {
		timeout = "the group's timeout is " + l.timeout.String()
	}
	own := "the program's own timeout is " + l.own.String()
	switch {
	case l.timeoutIsOwn && (level == timedOut || l.warn == Off):
		return own
	case l.timeout == NoDeadline && l.warnIsOwn:
		return "no timeout applies; warning at half time: " + own
	case l.timeout == NoDeadline:
		return "no timeout applies, since the program's own is not known; COLLWATCH_WARN is " + l.warn.String()
	case l.warnIsOwn && level != timedOut:
		return "warning at half time: " + own
	case level == timedOut || l.warn == Off:
		return timeout
	case l.halved:
		return "warning at half time: " + timeout
	}
	return "COLLWATCH_WARN is " + l.warn.String()
}

// describe says what s is, and how far it has come.
func (r *Registry) describe(s stall) (what, how string) {
	switch {
	case s.is(step):
		return r.describeStep(s.call)
	case s.is(gpuWait):
		return "a wait for the GPU in " + s.call.name, "the GPU is in a kernel that is not NCCL's"
	case s.is(hostOp):
		return fmt.Sprintf("%s in group %q", describeOps(r.hostOpView(s.call)), s.group.Name), "waiting on the host for peers"
	case s.isReplay():
		if how = "outside any watched collective"; s.queued() {
			how = stateWords[snapshot.Queued]
		}
		return fmt.Sprintf("graph %q, replay %d", s.work.graph.Name, s.work.replay), how
	case s.call != nil:
		what, how = fmt.Sprintf("host call %q", s.call.name), "blocked on the host"
		if s.group != nil {
			what += fmt.Sprintf(" in group %q", s.group.Name)
		}
		if holders := r.hostCallView(s.call).DescribeGraphs(); holders != "" {
			how += ", while " + holders
		}
		return what, how
	case s.group == nil:
		return fmt.Sprintf("graph %q, replay %d", s.track.graph.Name, s.track.finishedReplays()+1), "outside any watched collective"
	}
	view := r.viewOf(s)
	what = fmt.Sprintf("%s in group %q", describeOps(view), s.group.Name)
	if view.Graph != "" {
		what += fmt.Sprintf(", graph %q, replay %d,", view.Graph, view.Replay)
	}
	return what, stateWords[view.State]
}

func describeOps(view snapshot.Work) string {
	if len(view.Ops) == 0 {
		return "work"
	}
	op := view.Ops[0]
	text := string(op.Kind)
	if op.Seq != 0 {
		text += fmt.Sprintf(" #%d", op.Seq)
	}
	if op.Peer != snapshot.Unknown {
		switch op.Kind {
		case snapshot.Send:
			text += fmt.Sprintf(" to peer %d", op.Peer)
		case snapshot.Recv:
			text += fmt.Sprintf(" from peer %d", op.Peer)
		default:
			text += fmt.Sprintf(" with root %d", op.Peer)
		}
	}
	if more := len(view.Ops) + view.OpsOmitted - 1; more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}
