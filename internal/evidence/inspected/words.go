package inspected

import (
	"fmt"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
)

const (
	adviceMoving     = "If it is slower than it should be, run it under 'collwatch run', which names a slow rank."
	adviceOtherHosts = "Run 'collwatch inspect --json' on each host of the job, and give the outputs to 'collwatch diagnose'."
	adviceAllWait    = "Compare the ranks' stacks. If they are alike, rerun under 'collwatch run', which sees each call's arguments and each GPU's progress."
)

// AddWords says what a snapshot has no place for. It never changes who is named.
func (j *Job) AddWords(v *diagnose.Verdict) {
	span, moved := time.Duration(j.spanMs)*time.Millisecond, j.those((*Process).hasMoved)
	read := j.those(func(p *Process) bool { return len(p.Inspection.Stack) > 0 })
	switch stopped := j.those(func(p *Process) bool { return p.Stopped }); {
	case j.counted.Grew:
		v.Summary, v.Evidence, v.Advice = fmt.Sprintf("the job is moving: RAS's counts grew within %s", span), []string{}, []string{adviceMoving}
	case stopped != "" && !j.stalled:
		v.Summary, v.Evidence = "a signal or a debugger has stopped "+stopped+", and no rank is seen to wait", []string{}
	case j.moving:
		v.Summary, v.Evidence, v.Advice = fmt.Sprintf("the job is moving: %s went on within %s", moved, span), []string{}, []string{adviceMoving}
	case j.stalled:
		j.addStall(v, span)
	case read == "":
		v.Summary, v.Evidence, v.Advice = "no rank's stack could be read", []string{}, []string{}
	default:
		v.Summary, v.Evidence = fmt.Sprintf("%s stood still for %s, and none is seen to wait for its peers or its GPU", read, span), []string{}
	}
	if !j.moving {
		j.addLimits(v)
	}
}

func (j *Job) addStall(v *diagnose.Verdict, span time.Duration) {
	if still := j.those(func(p *Process) bool { return len(p.Inspection.Stack) > 0 && !p.hasMoved() }); still != "" {
		v.Evidence = append(v.Evidence, fmt.Sprintf("%s stood at one line for the %s of looking", still, span))
	}
	if moved := j.those((*Process).hasMoved); moved != "" {
		v.Evidence = append(v.Evidence, moved+" went on meanwhile, in a loop or in work that is only slow")
	}
	if v.Kind == diagnose.Unknown && len(v.Suspects)+v.Unseen.Count == 0 && v.Operation == "" {
		v.Advice = []string{adviceAllWait}
	}
}

func (j *Job) addLimits(v *diagnose.Verdict) {
	if j.report != nil {
		v.Evidence = append(v.Evidence, j.report.Notes()...)
	} else if j.noRAS != "" {
		v.Evidence = append(v.Evidence, "NCCL's RAS gave no counts: "+j.noRAS)
	}
	size := 0
	for _, p := range j.processes {
		if size = max(size, p.WorldSize); len(p.Inspection.Stack) > 0 {
			continue
		}
		line := "a stack is missing, since " + p.Inspection.NoStack
		if !slices.Contains(v.Evidence, line) && !slices.ContainsFunc(v.Stacks, func(s diagnose.SharedStack) bool { return s.Missing == p.Inspection.NoStack }) {
			v.Evidence = append(v.Evidence, line)
		}
		if p.ToAllow != "" && !slices.Contains(v.Advice, p.ToAllow) {
			v.Advice = append(v.Advice, p.ToAllow)
		}
	}
	if len(j.processes) < size && len(v.Culprits) == 0 {
		v.Advice = append(v.Advice, adviceOtherHosts)
	}
}

// those names some of the processes, or is empty if there are none.
func (j *Job) those(that func(*Process) bool) string {
	var ranks []int
	var last *Process
	for _, p := range j.processes {
		if that(p) {
			ranks, last = append(ranks, p.Rank), p
		}
	}
	switch {
	case last == nil:
		return ""
	case slices.Min(ranks) >= 0:
		return diagnose.NewRankSet(ranks).String()
	case len(ranks) == 1:
		return fmt.Sprintf("pid %d on %s", last.PID, last.Host)
	}
	return fmt.Sprintf("%d processes", len(ranks))
}
