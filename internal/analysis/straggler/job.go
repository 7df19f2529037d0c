package straggler

import (
	"fmt"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

type rank struct {
	Rank
	known *snapshot.Straggler
	// norms is empty if it has no likes.
	norms map[window]*norm
}

type group struct {
	members   map[int]member
	transfers bool
	// waits keeps what waitsIn has found.
	waits map[window][2]float64
}

type member struct {
	*snapshot.Group
	// rank is an index into the job's.
	rank int
}

// stage is the ranks at one place in a pipeline. A job without transfers has one.
type stage struct {
	ranks []*rank
	likes [][]*rank
}

type job struct {
	ranks  []*rank
	groups map[string]*group
	// pipelines are the parts of the job that have no group in common.
	pipelines [][]*stage
	// windows are the finest first.
	windows []window
}

// sets is a union-find forest, whose roots are the least of their sets.
type sets []int

func newSets(n int) sets {
	s := make(sets, n)
	for i := range s {
		s[i] = i
	}
	return s
}

func (s sets) root(i int) int {
	for s[i] != i {
		s[i], i = s[s[i]], s[s[i]]
	}
	return i
}

func (s sets) join(a, b int) {
	a, b = s.root(a), s.root(b)
	s[max(a, b)] = min(a, b)
}

func newJob(ranks []Rank, known []snapshot.Straggler) *job {
	j := &job{groups: map[string]*group{}}
	for i, given := range ranks {
		r := &rank{Rank: given}
		for k := range known {
			if known[k].Process == r.Process.ID && known[k].Rank == given.Rank {
				r.known = &known[k]
			}
		}
		j.ranks = append(j.ranks, r)
		for _, m := range r.Members {
			if j.groups[m.ID] == nil {
				j.groups[m.ID] = &group{members: map[int]member{}, waits: map[window][2]float64{}}
			}
			g := j.groups[m.ID]
			g.members[m.Rank], g.transfers = member{m, i}, g.transfers || len(neighbours(m)) > 0
		}
	}
	for scale := range snapshot.Scales {
		// The longer one has more steps, and the shorter one sees a change sooner.
		for _, most := range []int{usualWindow, snapshot.PeriodsKept} {
			if w := commonWindow(j.ranks, scale, most); w.blocks >= shortestWindow && !slices.Contains(j.windows, w) {
				j.windows = append(j.windows, w)
			}
		}
	}
	j.sortIntoStages()
	for _, s := range slices.Concat(j.pipelines...) {
		for _, likes := range s.likes {
			norms := map[window]*norm{}
			for _, r := range likes {
				r.norms = norms
			}
			for _, w := range j.windows {
				if len(likes) > 1 {
					norms[w] = newNorm(likes, w)
				}
			}
		}
	}
	return j
}

// neighbours are a member's peers in a pipeline. More than two are those of a gather or an all-to-all.
func neighbours(m *snapshot.Group) (peers []int) {
	// A link is no part of the steps if it has far fewer transfers than the busiest, or just a few.
	const rare, few = 8, 8
	most := m.Finished / 64
	for _, link := range m.Links {
		most = max(most, link.SendsFinished+link.RecvsFinished)
	}
	for _, link := range m.Links {
		if link.SendsFinished+link.RecvsFinished > max(most/rare, few) {
			peers = append(peers, link.Peer)
		}
	}
	if len(peers) > 2 {
		return nil
	}
	return peers
}

func (j *job) sortIntoStages() {
	connected, chained := newSets(len(j.ranks)), newSets(len(j.ranks))
	for _, g := range j.groups {
		first := -1
		for _, m := range g.members {
			if first < 0 {
				first = m.rank
			}
			connected.join(first, m.rank)
			for _, peer := range neighbours(m.Group) {
				if other, seen := g.members[peer]; !seen {
					j.windows = nil // with a gap in a pipeline, its stages cannot be counted
				} else if len(neighbours(other.Group)) > 0 {
					chained.join(m.rank, other.rank)
				}
			}
		}
	}
	pipelineAt, lengths, likesAt := map[int]int{}, map[int]int{}, map[string]int{}
	for i, r := range j.ranks {
		if connected.root(i) == i {
			pipelineAt[i], j.pipelines = len(j.pipelines), append(j.pipelines, nil)
		}
		at, index := pipelineAt[connected.root(i)], lengths[chained.root(i)]
		if lengths[chained.root(i)]++; index == len(j.pipelines[at]) {
			j.pipelines[at] = append(j.pipelines[at], &stage{})
		}
		s, shape := j.pipelines[at][index], []int{at, index}
		for _, m := range r.Members {
			shape = append(shape, m.Size)
		}
		key := fmt.Sprint(shape)
		if _, seen := likesAt[key]; !seen {
			likesAt[key], s.likes = len(s.likes), append(s.likes, nil)
		}
		s.ranks, s.likes[likesAt[key]] = append(s.ranks, r), append(s.likes[likesAt[key]], r)
	}
}

// windowFor returns the finest that is likely to be as long as d.
func (j *job) windowFor(d time.Duration) (window, bool) {
	for _, w := range j.windows {
		if snapshot.Period(w.scale)*usualWindow >= d {
			return w, true
		}
	}
	return window{}, false
}
