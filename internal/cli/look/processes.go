package look

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"slices"

	"github.com/prometheus/procfs"

	"github.com/collwatch/collwatch/internal/job/launcher"
	"github.com/collwatch/collwatch/internal/process/network"
	"github.com/collwatch/collwatch/internal/snapshot"
)

var (
	// groupThread is one of a PyTorch process group. Neither a launcher nor a forked worker has any.
	groupThread         = regexp.MustCompile(`^(pt_nccl|pt_gloo|gloo_)`)
	distributedLibrary  = regexp.MustCompile(`/lib(nccl|torch|cuda|gloo)[._]`)
	watchdogLibraryName = []byte("/libcollwatch-go.so")
)

// process is one on this host. All but its first fields are set by read.
type process struct {
	pid, ownPID int
	uid         uint64
	stopped     bool
	parent      *process
	children    []*process

	getenv func(string) string
	// job is empty, and rank is snapshot.Unknown, where no launcher has stated them.
	job, attempt string
	rank, size   int

	readable, hasGroup, isDistributed, isWatched bool
	connections                                  []network.Connection
}

// listProcesses is ordered by pid.
func listProcesses() (all []*process) {
	listed, _ := procfs.AllProcs()
	slices.SortFunc(listed, func(a, b procfs.Proc) int { return a.PID - b.PID })
	byPID, parents := map[int]*process{}, map[*process]int{}
	for _, each := range listed {
		stat, err := each.Stat()
		status, statusErr := each.NewStatus()
		if err != nil || statusErr != nil || stat.State == "Z" && stat.NumThreads <= 1 {
			continue
		}
		p := &process{pid: each.PID, ownPID: each.PID, uid: status.UIDs[0], stopped: stat.State == "T" || stat.State == "t", rank: snapshot.Unknown}
		if len(status.NSpids) > 0 {
			p.ownPID = int(status.NSpids[len(status.NSpids)-1])
		}
		all, byPID[p.pid], parents[p] = append(all, p), p, stat.PPID
	}
	for _, p := range all {
		if p.parent = byPID[parents[p]]; p.parent != nil {
			p.parent.children = append(p.parent.children, p)
		}
	}
	return all
}

func (p *process) read() {
	threads, _ := procfs.AllThreads(p.pid)
	p.hasGroup = slices.ContainsFunc(threads, func(thread procfs.Proc) bool {
		name, _ := thread.Comm()
		return groupThread.MatchString(name)
	})
	mapped, err := os.ReadFile(fmt.Sprintf("/proc/%d/maps", p.pid))
	p.readable, p.isDistributed, p.isWatched = err == nil, distributedLibrary.Match(mapped), bytes.Contains(mapped, watchdogLibraryName)
	p.getenv = launcher.GetenvOf(p.pid)
	if place, err := launcher.Find(p.getenv, ""); err == nil {
		if p.attempt, p.rank, p.size = place.Attempt, place.Rank, place.WorldSize; place.Job != place.Origin {
			p.job = place.Job
		}
	}
}

// below has the process itself first.
func (p *process) below() []*process {
	found := []*process{p}
	for i := 0; i < len(found); i++ {
		found = append(found, found[i].children...)
	}
	return found
}

// isLike reports whether a child has only inherited its place.
func (p *process) isLike(child *process) bool {
	return p.job == child.job && p.rank == child.rank && p.size == child.size && p.getenv("LOCAL_RANK") == child.getenv("LOCAL_RANK")
}

// isRank also takes one that has yet to make its group, unless it is a launcher or another rank's worker.
func (p *process) isRank() bool {
	if p.hasGroup || !p.isDistributed || p.rank < 0 || p.size == 1 {
		return p.hasGroup
	}
	if slices.ContainsFunc(p.below(), func(q *process) bool { return q.hasGroup || q.isDistributed && q.rank >= 0 && !p.isLike(q) }) {
		return false
	}
	for above := p.parent; above != nil && above.getenv != nil && above.isLike(p); above = above.parent {
		if above.isDistributed {
			return false
		}
	}
	return true
}

// belongsWith goes by the launcher's name for the job. Where that gave no rank, as to a process that
// the program has spawned, it goes by their connections.
func (p *process) belongsWith(q *process) bool {
	switch {
	case p.rank >= 0 && q.rank >= 0 && (p.job != "" || q.job != ""):
		return p.job == q.job && p.attempt == q.attempt
	case p.parent == q.parent && p.parent != nil && (p.parent.isDistributed || p.rank >= 0 && q.rank >= 0 && p.size == q.size):
		return true
	}
	return slices.ContainsFunc(p.connections, func(c network.Connection) bool {
		return slices.ContainsFunc(q.connections, func(d network.Connection) bool { return c.Remote == d.Local && c.Local == d.Remote })
	})
}
