package report

import (
	"fmt"
	"strings"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
)

// These are the words for the ranks of an inference engine.

const (
	adviceStep    = "In that rank's stack, look for a lock, a download, or a call to another service, such as for an adapter or a cache."
	adviceStart   = "A first load or compile can take this long, and collwatch does not end it. If the stack stays the same, look there for a lock or a download."
	adviceCaught  = "Mend what raised that exception: the engine has logged it, and then gone on without that rank's part of the step."
	adviceSilence = "Find what stopped the process (ps -o stat PID): the server's requests wait for it."
)

// adviseServer replaces the advice that is meant for a training job. It returns "" for the rest.
func adviseServer(f *diagnose.Finding) string {
	if f.Rank == nil || f.Rank.Process.Server == nil {
		return ""
	}
	switch p := f.Rank.Process; f.Reason {
	case diagnose.DroppedAStep:
		return adviceCaught
	case diagnose.HeldInStep, diagnose.NeverIssued, diagnose.Unawaited, diagnose.NoProgress:
		if step := p.Step(); step != nil && step.Starting {
			return adviceStart
		}
		return adviceStep
	case diagnose.Failed:
		if p.Liveness == diagnose.Stopped {
			return adviceSilence
		}
		if f.Kind == diagnose.ExitedRank {
			return "Read the end of that rank's log for why it ended."
		}
	default:
	}
	return ""
}

func wordServer(f *diagnose.Finding) clause {
	switch r, p := f.Rank, f.Rank.Process; f.Reason {
	case diagnose.OddKernel:
		return did("is stuck in the kernel %s, and the others' kernels wait for it", strings.Join(r.Kernels(), " or "))
	case diagnose.DroppedAStep:
		return did("raised %s, which %s caught", r.CaughtException().Exception, p.Server.Engine)
	default:
		return did("has made no progress in %s's %s", p.Server.Engine, p.Step().Name)
	}
}

func isScheduler(f *diagnose.Finding) bool { return f.Rank != nil && f.Rank.Process.Schedules() }

// nameScheduler is empty for a rank that is none.
func nameScheduler(r *diagnose.Rank) string {
	switch s := r.Process.Server; {
	case !r.Process.Schedules():
		return ""
	case s.Replica > 0:
		return fmt.Sprintf("the engine core of replica %d", s.Replica)
	}
	return "the engine core"
}

// addServerEvidence says which replica a named rank is of, and lists the exceptions that the summary does not.
func addServerEvidence(v *diagnose.Verdict, d *diagnose.Diagnosis) {
	for _, r := range d.Ranks {
		if raised := r.CaughtException(); raised != nil && !r.Process.Schedules() && !strings.Contains(v.Summary, raised.Exception) {
			v.Evidence = addLine(v.Evidence, fmt.Sprintf("%s raised %s, %s ago, which %s caught", name(r), raised.Exception, duration(raised.AgeMs), r.Process.Server.Engine))
		}
		if s := r.Process.Server; s != nil && s.Replica > 0 && r.Named != nil && !s.Schedules {
			v.Evidence = addLine(v.Evidence, fmt.Sprintf("%s is in data-parallel replica %d", name(r), s.Replica))
		}
	}
}
