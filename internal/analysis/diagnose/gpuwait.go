package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// findStuckGPU notes what holds the rank's GPU outside any watched operation.
func (j *job) findStuckGPU(n *worker) {
	p := n.process
	if at := slices.IndexFunc(p.Replays, func(replay snapshot.Replay) bool {
		return (replay.Device == n.device || len(p.workers) == 1) && replay.AgeMs >= j.patienceMs
	}); at >= 0 {
		n.replay = &p.Replays[at]
	}
	n.waitsForGPU = p.GPUWait != nil && p.GPUWait.AgeMs >= j.patienceMs
}

// whereGPUIsStuck is empty unless findStuckGPU has found something.
func (n *worker) whereGPUIsStuck() string {
	switch r := n.replay; {
	case r != nil && r.Queued:
		return fmt.Sprintf("work ahead of graph %q, replay %d", r.Graph, r.Number)
	case r != nil:
		return fmt.Sprintf("graph %q, replay %d", r.Graph, r.Number)
	case n.waitsForGPU:
		return "a kernel that is not NCCL's"
	}
	return ""
}

// explainStuckGPUs also points to the ranks that wait for nothing: a kernel of the program's own
// may be waiting for them.
func (j *job) explainStuckGPUs(v *Verdict) {
	var places []string
	var others []*worker
	stuck := map[string][]*worker{}
	for _, n := range j.workers {
		if place := n.whereGPUIsStuck(); place == "" {
			others = append(others, n)
		} else if stuck[place] = append(stuck[place], n); len(stuck[place]) == 1 {
			places = append(places, place)
		}
	}
	for i, place := range places {
		verb := "are"
		if len(stuck[place]) == 1 {
			verb = "is"
		}
		places[i] = fmt.Sprintf("%s %s stuck in %s", nameAll(stuck[place]), verb, place)
	}
	v.Summary = strings.Join(places[:min(len(places), maxCauses)], "; ") + ", outside any watched operation"
	v.Advice = []string{advice[DeviceStall]}
	if others = slices.DeleteFunc(others, func(n *worker) bool { return n.stalled && !n.process.isIdle() }); len(others) > 0 {
		v.Summary += "; not stuck there: " + nameAll(others)
		v.Advice = append(v.Advice, adviceOwnKernel)
	}
	for _, n := range others {
		if len(others) <= maxSuspects && !slices.ContainsFunc(v.Suspects, func(c Culprit) bool { return c.Process == n.process.Process.ID }) {
			v.Suspects = append(v.Suspects, blame{worker: n, why: "may be what that kernel waits for"}.culprit(Unknown))
		}
	}
}

// isIdle reports whether the process's progress timeout has passed.
func (p *process) isIdle() bool { return p.Idleness != nil && p.Idleness.AgeMs >= p.Idleness.TimeoutMs }
