package ras

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// unnamed is a collective whose kind the counts do not show.
const unnamed snapshot.OpKind = "collective"

var kinds = map[string]snapshot.OpKind{
	"AllReduce": snapshot.AllReduce, "AllGather": snapshot.AllGather, "ReduceScatter": snapshot.ReduceScatter,
	"Broadcast": snapshot.Broadcast, "Reduce": snapshot.Reduce,
}

// Inputs has a snapshot for each GPU that answered, on the assumption that the job hangs. Each has HiddenWaits,
// so a rank that is behind is only a suspect. Its Process has a host and a pid if the report names them.
func (r *Report) Inputs() []diagnose.Input {
	ranks := r.globalRanks()
	var inputs []diagnose.Input
	byRank, byGPU := map[int]*snapshot.Snapshot{}, map[gpu]*snapshot.Snapshot{}
	cutOff := r.IsIncomplete()
	for index, c := range r.Communicators {
		numbers := make([]int, len(c.Members))
		for i, m := range c.Members {
			if rank, known := ranks[m.gpu()]; len(c.Members) == r.GPUs && ranks != nil {
				numbers[i] = i
			} else if numbers[i] = snapshot.Unknown; known {
				numbers[i] = rank
			}
		}
		group := snapshot.Group{ID: fmt.Sprint(c.Hash, "/", index), Name: c.Hash, Size: len(c.Members), TimeoutMs: snapshot.NoLimitMs}
		if !slices.Contains(numbers, snapshot.Unknown) {
			group.Members = snapshot.PackRanks(numbers)
		}
		finished, awaited := c.positions(cutOff)
		for i, m := range c.Members {
			if m.Status == Missing {
				continue
			}
			view := cmp.Or(byRank[numbers[i]], byGPU[m.gpu()])
			if view == nil {
				process := snapshot.Process{ID: fmt.Sprint("ras-", len(inputs)), Rank: numbers[i], WorldSize: r.GPUs}
				view = &snapshot.Snapshot{Version: snapshot.Version, State: snapshot.Running, Process: process}
				inputs = append(inputs, diagnose.Input{Snapshot: view, HiddenWaits: true})
			}
			if numbers[i] != snapshot.Unknown {
				byRank[numbers[i]] = view
			}
			if m.PID > 0 {
				byGPU[m.gpu()], view.Process.Host, view.Process.PID = view, m.Host, m.PID
			}
			member := group
			member.Rank, member.GlobalRank, member.Device, member.Finished, member.Issued = i, numbers[i], m.Device, finished, finished
			if awaited[i] != "" {
				member.Issued++
				member.Pending = []snapshot.Work{{State: snapshot.Started, Ops: []snapshot.Op{{Kind: awaited[i], Seq: member.Issued, Peer: snapshot.Unknown}}}}
				view.Stall = &snapshot.Stall{Group: group.ID, Message: "it has launched a collective that a peer has not"}
			} else if m.Launched == nil {
				member.Unwatched = "RAS's report does not give its counts"
			}
			view.Groups = append(view.Groups, member)
		}
	}
	return inputs
}

// globalRanks are those in the communicators that span the job. It is nil if they disagree.
func (r *Report) globalRanks() map[gpu]int {
	ranks := map[gpu]int{}
	for _, c := range r.Communicators {
		for rank, m := range c.Members {
			if len(c.Members) != r.GPUs || m.PID <= 0 {
				continue
			}
			if known, seen := ranks[m.gpu()]; seen && known != rank {
				return nil
			}
			ranks[m.gpu()] = rank
		}
	}
	return ranks
}

// IsIncomplete reports whether some rank did not answer. That leaves its peers at different counts, which then say nothing.
func (r *Report) IsIncomplete() bool {
	return len(r.Unreachable) > 0 || slices.ContainsFunc(r.Communicators, Communicator.isIncomplete)
}

func (c Communicator) isIncomplete() bool {
	return slices.ContainsFunc(c.Members, func(m Member) bool { return m.Status == Missing })
}

// least is what every member with counts has launched.
func (c Communicator) least() (least map[string]uint64) {
	for _, m := range c.Members {
		if least == nil {
			least = maps.Clone(m.Launched)
		}
		for name, count := range m.Launched {
			least[name] = min(least[name], count)
		}
	}
	return least
}

// positions counts the collectives that all have launched, and gives the kind of the next for each member that is ahead.
func (c Communicator) positions(cutOff bool) (finished uint64, awaited []snapshot.OpKind) {
	least := c.least()
	for _, count := range least {
		finished += count
	}
	awaited = make([]snapshot.OpKind, len(c.Members))
	if cutOff {
		if c.isIncomplete() {
			return max(finished, 1) - 1, slices.Repeat([]snapshot.OpKind{unnamed}, len(awaited))
		}
		return finished, awaited
	}
	excess, votes, ahead := make([][]string, len(awaited)), map[string]int{}, 0
	for i, m := range c.Members {
		for _, name := range slices.Sorted(maps.Keys(m.Launched)) {
			if m.Launched[name] > least[name] {
				excess[i] = append(excess[i], name)
				votes[name]++
			}
		}
		ahead += min(len(excess[i]), 1)
	}
	// Members that are in step share their next call, so its name is in the excess of each.
	for i, names := range excess {
		slices.SortStableFunc(names, func(a, b string) int { return votes[b] - votes[a] })
		if len(names) > 1 && votes[names[1]] == ahead {
			awaited[i] = unnamed
		} else if len(names) > 0 {
			awaited[i] = cmp.Or(kinds[names[0]], unnamed)
		}
	}
	return finished, awaited
}
