package torchlog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// positionsNoted bounds the distinct positions that the notes list.
const positionsNoted = 6

var kinds = map[string]snapshot.OpKind{
	"ALLREDUCE": snapshot.AllReduce, "BROADCAST": snapshot.Broadcast, "REDUCE": snapshot.Reduce, "BARRIER": snapshot.Barrier,
	"ALLGATHER": snapshot.AllGather, "_ALLGATHER_BASE": snapshot.AllGather, "GATHER": snapshot.Gather, "SCATTER": snapshot.Scatter,
	"REDUCE_SCATTER": snapshot.ReduceScatter, "_REDUCE_SCATTER_BASE": snapshot.ReduceScatter,
	"ALLTOALL": snapshot.AllToAll, "ALLTOALL_BASE": snapshot.AllToAll, "SEND": snapshot.Send, "RECV": snapshot.Recv,
}

// Assemble turns the lines of a job's logs into snapshots of its last hang. It returns none if
// no line is a timeout.
func Assemble(lines []Line) (inputs []diagnose.Input, notes []string) {
	hang, dropped := lastHang(mergeRepeats(lines))
	all := positions(hang)
	if !slices.ContainsFunc(all, func(p *position) bool { return p.timeout != nil }) {
		return nil, nil
	}
	groups, worldSize := map[string][]*position{}, 0
	for _, p := range all {
		groups[p.group], worldSize = append(groups[p.group], p), max(worldSize, p.rank+1)
	}
	byRank := map[int]*diagnose.Input{}
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		g := newGroup(name, groups[name], worldSize)
		for _, p := range groups[name] {
			if byRank[p.rank] == nil {
				view := &snapshot.Snapshot{Version: snapshot.Version, State: snapshot.Running, Process: snapshot.Process{Rank: p.rank, WorldSize: worldSize}}
				byRank[p.rank] = &diagnose.Input{Snapshot: view, Partial: true}
			}
			g.addTo(byRank[p.rank], p)
		}
	}
	for _, input := range byRank {
		inputs = append(inputs, *input)
	}
	if notes = listPositions(all); dropped {
		notes = append(notes, "the log also holds earlier timeouts, which are left out")
	}
	return inputs, notes
}

type group struct {
	snapshot.Group
	// byGlobalRank says that the members' ranks in the group are not known, or not to be trusted.
	byGlobalRank bool
	// agreed holds each collective that timed out, or nil for one on which ranks differ.
	agreed map[uint64]*snapshot.Op
	// first is the lowest number among those.
	first uint64
}

func newGroup(name string, members []*position, worldSize int) *group {
	g := &group{Group: snapshot.Group{ID: name, Name: cmp.Or(name, "unnamed"), Device: snapshot.Unknown, TimeoutMs: snapshot.NoLimitMs}, agreed: map[uint64]*snapshot.Op{}}
	taken := map[int]bool{}
	for _, p := range members {
		g.byGlobalRank = g.byGlobalRank || name == "" || taken[p.groupRank]
		g.Size, taken[p.groupRank] = max(g.Size, p.groupRank+1), true
		if p.timeout == nil {
			continue
		}
		op := p.timeout.op()
		if op.Kind == snapshot.Custom || op.Kind.IsTransfer() || p.timeout.seq == 0 || p.repeated {
			g.Unwatched = "the log's numbers cannot be compared, as when transfers share the counters"
		}
		if known, seen := g.agreed[op.Seq]; !seen {
			g.agreed[op.Seq] = &op
		} else if known != nil && *known != op {
			g.agreed[op.Seq] = nil
		}
		g.first = min(cmp.Or(g.first, op.Seq), op.Seq)
	}
	if g.byGlobalRank {
		g.Unwatched = "the log does not say which ranks share a group"
	}
	if g.byGlobalRank || name == defaultGroup {
		g.Size, g.Members = worldSize, snapshot.Ranks{{First: 0, Step: 1, Count: worldSize}}
	}
	return g
}

func (g *group) addTo(input *diagnose.Input, p *position) {
	member, view := g.Group, input.Snapshot
	member.Rank, member.GlobalRank = p.groupRank, p.rank
	if g.byGlobalRank {
		member.Rank = p.rank
	}
	if p.status != nil {
		member.Finished, member.Issued = min(p.status.completed, p.status.enqueued), p.status.enqueued
	}
	awaited := g.agreed[member.Finished+1]
	switch {
	case p.timeout != nil:
		awaited = new(p.timeout.op())
		member.Finished, member.Issued = max(awaited.Seq, 1)-1, max(member.Issued, awaited.Seq)
		view.Stall = &snapshot.Stall{Group: g.ID, Message: "PyTorch's watchdog timed out", TimedOut: true}
	case member.Issued+1 < g.first:
		// Others have finished what it seems not to have issued: the counter may be that of its transfers.
		member.Unwatched = "its counters do not fit its peers'"
	}
	if awaited != nil && member.Issued >= awaited.Seq {
		member.Pending = []snapshot.Work{{State: snapshot.Started, Ops: []snapshot.Op{*awaited}}}
	} else if member.Issued > member.Finished {
		input.HiddenWaits = true
	}
	view.Groups = append(view.Groups, member)
}

func (t *timeout) op() snapshot.Op {
	op := snapshot.Op{Kind: cmp.Or(kinds[t.operation], snapshot.Custom), Seq: max(t.seq, 1), Peer: snapshot.Unknown}
	switch t.operation {
	case "ALLREDUCE", "BROADCAST", "REDUCE", "_ALLGATHER_BASE":
		op.Count = t.elementsIn
	case "_REDUCE_SCATTER_BASE":
		op.Count = t.elementsOut
	}
	return op
}

// listPositions sums up the log's own words, for the reader to judge what they do not prove.
func listPositions(all []*position) (notes []string) {
	ranks := map[string][]int{}
	for _, p := range all {
		place := p.describe()
		ranks[place] = append(ranks[place], p.rank)
	}
	places := slices.SortedFunc(maps.Keys(ranks), func(a, b string) int { return cmp.Or(len(ranks[a])-len(ranks[b]), cmp.Compare(a, b)) })
	for _, place := range places[:min(len(places), positionsNoted)] {
		notes = append(notes, diagnose.NewRankSet(ranks[place]).String()+" "+place)
	}
	return notes
}

func (p *position) describe() (place string) {
	if t := p.timeout; t == nil {
		place = fmt.Sprintf("had enqueued work #%d and completed #%d", p.status.enqueued, p.status.completed)
	} else {
		place = strings.TrimSuffix(fmt.Sprintf("timed out in %s #%d", t.operation, t.seq), " #0")
		if count := t.op().Count; count != 0 {
			place += fmt.Sprintf(" of %d elements", count)
		}
	}
	if p.group != "" {
		place += fmt.Sprintf(" in group %q", p.group)
	}
	return place
}
