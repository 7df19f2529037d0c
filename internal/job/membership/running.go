package membership

import (
	"cmp"
	"math"
	"slices"
)

// Run is processes that can wait for each other. Verdicts and orders never reach past a run.
type Run struct {
	Members []*Member
	// Contested says that two processes claim one rank of a group.
	Contested bool
}

// Missing counts the processes that the run should have, and has not.
func (r Run) Missing() int {
	expected := 0
	for _, m := range r.Members[:min(len(r.Members), 64)] {
		expected = max(expected, ExpectedProcesses(m.Snapshot))
	}
	return max(0, expected-len(r.Members))
}

// Running returns the runs that have a live member. It may rename the groups in the snapshots.
func Running(members []*Member) []Run {
	r := newRoster(members)
	r.dropEarlierRuns()
	for _, l := range r.lineages {
		l.align()
	}
	for holdings := range r.generations {
		dropOusted(holdings)
	}
	for holdings := range r.generations {
		connectIfInUse(holdings)
	}
	r.connectReplicas()
	return addGroupless(slices.DeleteFunc(r.runs(), func(run Run) bool { return !slices.ContainsFunc(run.Members, (*Member).IsLive) }))
}

// dropEarlierRuns drops a process that was last heard before any of those began that now
// report its groups, or that ran beside them. The latter are kept to tell the generations apart.
func (r *roster) dropEarlierRuns() {
	for _, counts := range []func(holding) bool{holding.Reports, func(h holding) bool { return !h.dropped }} {
		for _, l := range r.lineages {
			for i, oldest := 0, slices.IndexFunc(l, counts); oldest >= 0 && i < len(l); i++ {
				l[i].peersBegan = min(l[oldest].Process.StartedAt, cmp.Or(l[i].peersBegan, math.MaxInt64))
			}
		}
		for _, p := range r.processes {
			p.dropped = !p.Reports() && p.TakenAt < p.peersBegan
		}
	}
}

// dropOusted drops a process that does not report, if another claims its place too. Where neither
// reports, which of them held it is not known. Two that both do are of different jobs.
func dropOusted(holdings []holding) {
	if !slices.ContainsFunc(holdings, func(h holding) bool { return !h.Reports() }) {
		return
	}
	claims := map[[2]int]int{}
	for _, h := range holdings {
		claims[h.place()]++
	}
	for _, h := range holdings {
		h.dropped = h.dropped || !h.Reports() && claims[h.place()] > 1
	}
}

// connectIfInUse joins the members of a generation that a live process has not left. Where two
// claim one rank, it joins only those of one origin, and only if that settles it.
func connectIfInUse(holdings []holding) {
	current := slices.DeleteFunc(slices.Clone(holdings), func(h holding) bool { return h.group.Left })
	if !slices.ContainsFunc(current, holding.IsLive) {
		return
	}
	// contested is by origin: true if the rivals share it.
	contested := map[string]bool{}
	for i, h := range current[1:] {
		if rival := current[i]; rival.group.Rank == h.group.Rank && rival.process != h.process {
			contested[h.Origin] = contested[h.Origin] || rival.Origin == h.Origin
		}
	}
	if len(contested) == 0 {
		connect(holdings)
		return
	}
	first := map[string]holding{}
	for _, h := range holdings {
		if h.contested, first[h.Origin] = true, cmp.Or(first[h.Origin], h); !contested[h.Origin] {
			connect([]holding{first[h.Origin], h})
		}
	}
}

// addGroupless moves each ranked process that has no group, such as one that is still
// compiling, into the only run of its world size, if that lacks its rank.
func addGroupless(all []Run) []Run {
	isGroupless := func(r Run) bool {
		m := r.Members[0]
		return len(m.Groups) == 0 && m.Process.Rank >= 0 && m.Process.WorldSize > 1
	}
	runs := slices.DeleteFunc(slices.Clone(all), isGroupless)
	if len(runs) == len(all) {
		return all
	}
	ofSize, taken := map[int][]int{}, map[[2]int]bool{}
	for i, r := range runs {
		size := r.Members[0].Process.WorldSize
		ofSize[size] = append(ofSize[size], i)
		for _, m := range r.Members {
			taken[[2]int{size, m.Process.Rank}] = true
		}
	}
	for _, r := range slices.DeleteFunc(all, func(r Run) bool { return !isGroupless(r) }) {
		size := r.Members[0].Process.WorldSize
		place := [2]int{size, r.Members[0].Process.Rank}
		if only := ofSize[size]; len(only) == 1 && !taken[place] {
			runs[only[0]].Members = append(runs[only[0]].Members, r.Members[0])
		} else if runs = append(runs, r); len(only) == 0 {
			ofSize[size] = []int{len(runs) - 1}
		}
		taken[place] = true
	}
	return runs
}
