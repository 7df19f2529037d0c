// Package diagnose names the ranks at fault in a stalled job, by following who waits for whom.
//
// There is one way through. The snapshots are joined into facts about ranks, groups and operations. The
// facts make a wait graph (graph.go). Wherever its waits end, the first rule of one table that fits says who
// is named (rules.go). The findings add up to a verdict (conclude.go), which package report puts into words.
package diagnose

import "github.com/collwatch/collwatch/internal/snapshot"

// Liveness is what is known about a process beyond its snapshot.
type Liveness int

// The kinds of liveness.
const (
	// Unobserved: nothing is known of it, so nothing can be proven by it.
	Unobserved Liveness = iota
	// Alive: it still publishes.
	Alive
	// Silent: it has stopped publishing, for a reason that is not known.
	Silent
	// Stopped: the kernel says that it is stopped by a signal or a debugger.
	Stopped
	// Dead: the kernel says that it is gone. Its snapshot must have been read after that
	// was learnt, so that it is the last one.
	Dead
)

// Origin is how a snapshot was come by. It chooses a verdict's words, and never who is named.
type Origin int

// The origins.
const (
	// Recorded: by collwatch or by PyTorch, in the process itself.
	Recorded Origin = iota
	// Logged: pieced together from a log.
	Logged
	// Inspected: from a look at a process that has no watchdog.
	Inspected
)

// Input is the latest snapshot of one process.
type Input struct {
	Snapshot *snapshot.Snapshot
	Liveness Liveness
	Origin   Origin
	// HiddenWaits says that the rank may be waiting in work that the snapshot does not show.
	HiddenWaits bool
	// Partial says that the job and its groups may have more ranks than the snapshot knows of.
	Partial bool
	// Frozen says that the rank no longer sees work finish that its peers have finished with it, as after a CUDA error.
	Frozen bool
}

// Diagnosis is a verdict without its words, and the facts behind it.
type Diagnosis struct {
	// Verdict lacks all that report.Verdict adds: the sentences, culprits, suspects and stacks.
	Verdict Verdict
	// Findings has the gravest first. In a job with no stall, they say why it cannot be called healthy.
	Findings []*Finding
	// Culprits are ordered by rank, and Suspects have the likeliest first.
	Culprits, Suspects []Blame
	// Missing are further suspects, which are waited for and have left no evidence.
	Missing []int
	// StoreHost, unless nil, is the first suspect of all.
	StoreHost *StoreHost
	// NoStall says that nothing waits, and Quiet that nothing has finished either, for unusually long.
	NoStall, Quiet bool
	// Finished is a mismatch that holds nobody up, in a job whose verdict is about something else.
	Finished *Finding
	Ranks    []*Rank
	Network  *Network
}

// Diagnose judges one attempt of one job. It does not change its inputs.
func Diagnose(inputs []Input) *Diagnosis {
	j := gatherFacts(inputs)
	return j.conclude(j.followWaits())
}

// Explain is Diagnose for a reader afterwards, to whom a mismatch matters even if it has finished.
func Explain(inputs []Input) *Diagnosis {
	j := gatherFacts(inputs)
	findings := j.followWaits()
	d := j.conclude(findings)
	if len(findings) > 0 {
		return d
	}
	if d.Finished = j.finishedMismatch(false); d.Finished != nil && d.Verdict.Kind == Healthy {
		return j.conclude([]*Finding{d.Finished.judged()})
	}
	return d
}

// Disagreement finds collectives that have finished although the ranks' versions differ. It
// returns a key that stands for their group in this run, and a diagnosis; or "" and nil.
func Disagreement(inputs []Input) (key string, d *Diagnosis) {
	j := newJob(inputs)
	f := j.finishedMismatch(false)
	if f == nil {
		return "", nil
	}
	g := f.Operation.Member.In
	return g.Present[0].Owner.Process.Process.ID + " " + g.Name, j.conclude([]*Finding{f.judged()})
}

func gatherFacts(inputs []Input) *job {
	j := newJob(inputs)
	j.findWaits()
	j.findFailures()
	j.network = j.findLinks()
	for _, r := range j.Ranks {
		r.Stuck = j.whereStuck(r)
	}
	return j
}
