// Package look finds a running job that has no watchdog, and looks at it from outside. It stops no
// process, sends no signal, and asks nobody but the job's own RAS.
package look

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/process/network"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Job is the ranks of one job on this host.
type Job struct{ ranks []*process }

// Find returns the jobs that have a rank at or below one of the pids; with no pid, all of this user's.
func Find(pids []int) ([]Job, error) {
	all := listProcesses()
	owners, chosen := map[uint64]bool{uint64(os.Getuid()): len(pids) == 0}, map[*process]bool{}
	var given []*process
	for _, pid := range pids {
		at := slices.IndexFunc(all, func(p *process) bool { return p.pid == pid })
		if at < 0 {
			return nil, fmt.Errorf("there is no process %d on this host", pid)
		}
		given = append(given, all[at])
		for _, p := range all[at].below() {
			owners[p.uid], chosen[p] = true, true
		}
	}
	all = slices.DeleteFunc(all, func(p *process) bool { return !owners[p.uid] })
	for _, p := range all {
		p.read()
	}
	ranks := slices.DeleteFunc(all, func(p *process) bool { return !p.isRank() })
	for _, p := range given {
		if slices.ContainsFunc(p.below(), func(q *process) bool { return slices.Contains(ranks, q) }) {
			continue
		}
		if p.readable && !p.isDistributed {
			return nil, fmt.Errorf("neither process %d nor any below it has loaded NCCL, CUDA or PyTorch; leave the pid out to have the job found", p.pid)
		}
		ranks = append(ranks, p)
	}
	jobs := sortIntoJobs(ranks)
	if len(pids) == 0 {
		return inOwnAllocation(jobs), nil
	}
	jobs = slices.DeleteFunc(jobs, func(j Job) bool { return !slices.ContainsFunc(j.ranks, func(p *process) bool { return chosen[p] }) })
	// Several pids of which nothing is known are taken at the user's word.
	if len(pids) > 1 && !slices.ContainsFunc(jobs, func(j Job) bool { return j.name() != "" }) {
		var whole Job
		for _, j := range jobs {
			whole.ranks = append(whole.ranks, j.ranks...)
		}
		jobs = []Job{whole.numbered()}
	}
	return jobs, nil
}

func sortIntoJobs(ranks []*process) (jobs []Job) {
	for _, p := range ranks {
		p.connections = network.Connections(p.pid)
	}
	for len(ranks) > 0 {
		members := []*process{ranks[0]}
		ranks = ranks[1:]
		for i := 0; i < len(members); i++ {
			ranks = slices.DeleteFunc(ranks, func(p *process) bool {
				belongs := members[i].belongsWith(p)
				if belongs {
					members = append(members, p)
				}
				return belongs
			})
		}
		jobs = append(jobs, Job{members}.numbered())
	}
	return jobs
}

// numbered forgets the ranks if two have the same: they have inherited the number of a task.
func (j Job) numbered() Job {
	slices.SortStableFunc(j.ranks, func(a, b *process) int { return a.rank - b.rank })
	inherited := false
	for i, p := range j.ranks[1:] {
		inherited = inherited || p.rank >= 0 && p.rank == j.ranks[i].rank
	}
	for _, p := range j.ranks {
		if inherited {
			p.rank, p.size = snapshot.Unknown, 0
		}
	}
	return j
}

// inOwnAllocation leaves out the user's other jobs on the node, for `srun --overlap`.
func inOwnAllocation(jobs []Job) []Job {
	id := os.Getenv("SLURM_JOB_ID")
	own := slices.DeleteFunc(slices.Clone(jobs), func(j Job) bool { return j.ranks[0].getenv("SLURM_JOB_ID") != id })
	if id == "" || len(own) == 0 {
		return jobs
	}
	return own
}

func (j Job) name() (name string) {
	for _, p := range j.ranks {
		name = cmp.Or(name, p.job)
	}
	return name
}

// String is a line for a list of jobs.
func (j Job) String() string {
	const mostShown = 100
	first, numbers := j.ranks[0], make([]int, len(j.ranks))
	for i, p := range j.ranks {
		numbers[i] = p.rank
	}
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", first.pid))
	command := strings.Join(strings.Fields(strings.ReplaceAll(string(line), "\x00", " ")), " ")
	return report.Printable(fmt.Sprintf("pid %d: %s of %.*s", first.pid, diagnose.NewRankSet(numbers), mostShown, command))
}

// Watched returns a rank that has a watchdog, and reads its environment. pid is that in its own namespace, or 0 if none has.
func (j Job) Watched() (pid int, getenv func(string) string) {
	if at := slices.IndexFunc(j.ranks, func(p *process) bool { return p.isWatched }); at >= 0 {
		return j.ranks[at].ownPID, j.ranks[at].getenv
	}
	return 0, nil
}
