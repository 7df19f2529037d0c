// Package export writes collwatch's snapshots as Flight Recorder dumps, for PyTorch's torchfrtrace.
package export

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	ogorek "github.com/kisielk/og-rek"

	"github.com/collwatch/collwatch/internal/evidence/torchdump"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// filePrefix is followed by the global rank in the name of each exported file.
const filePrefix = "collwatch_rank_"

type dict = map[string]any

// exportedRank is the groups in which one global rank sits.
type exportedRank struct {
	view   *snapshot.Snapshot
	groups []*snapshot.Group
}

// exportedGroup is what all members must agree on.
type exportedGroup struct {
	members    []int
	list       string
	hasUnknown bool
	// from is the first collective that every member's record reaches back to.
	from uint64
}

// Write puts one pickle for each rank into dir, as torchfrtrace reads them, and returns
// how many. It does not replace files.
func Write(dir string, views []*snapshot.Snapshot) (int, error) {
	ranks, err := ranksToExport(views)
	if err != nil {
		return 0, err
	}
	groups := groupsToExport(ranks)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return 0, err
	}
	for rank, r := range ranks {
		if err := writePickle(filepath.Join(dir, filePrefix+strconv.Itoa(rank)), r.dump(groups)); err != nil {
			return 0, err
		}
	}
	return len(ranks), nil
}

func ranksToExport(views []*snapshot.Snapshot) (map[int]*exportedRank, error) {
	ranks := map[int]*exportedRank{}
	for _, view := range views {
		for i := range view.Groups {
			g := &view.Groups[i]
			rank := g.GlobalRank
			if rank < 0 {
				rank = view.Process.Rank
			}
			if rank < 0 {
				return nil, fmt.Errorf("pid %d on %s has no global rank, which torchfrtrace needs: set COLLWATCH_RANK", view.Process.PID, view.Process.Host)
			}
			if ranks[rank] == nil {
				ranks[rank] = &exportedRank{view: view}
			}
			if ranks[rank].view != view {
				return nil, fmt.Errorf("two processes claim rank %d", rank)
			}
			if g.Rank >= 0 && g.Rank < g.Size && g.Size <= torchdump.MaxRanks {
				ranks[rank].groups = append(ranks[rank].groups, g)
			}
		}
	}
	if len(ranks) == 0 {
		return nil, errors.New("the records hold no groups")
	}
	return ranks, nil
}

func groupsToExport(ranks map[int]*exportedRank) map[string]*exportedGroup {
	groups := map[string]*exportedGroup{}
	for rank, r := range ranks {
		for _, g := range r.groups {
			e := groups[g.ID]
			if e == nil {
				e = &exportedGroup{members: make([]int, g.Size)}
				for i := range e.members {
					e.members[i] = g.Members.At(i)
				}
				groups[g.ID] = e
			}
			if g.Rank < len(e.members) {
				e.members[g.Rank] = rank
			}
			e.from = max(e.from, firstRecalled(r.view, g))
		}
	}
	for _, e := range groups {
		var names []string
		for _, rank := range e.members {
			if rank >= 0 {
				names = append(names, strconv.Itoa(rank))
			}
		}
		e.hasUnknown = slices.Contains(e.members, snapshot.Unknown)
		e.list = "[" + strings.Join(names, ", ") + "]"
	}
	return groups
}

// firstRecalled is the start of the member's unbroken run of known collectives.
func firstRecalled(view *snapshot.Snapshot, g *snapshot.Group) uint64 {
	first := g.Finished + 1
	for _, entry := range slices.Backward(view.Recent) {
		if entry.Group == g.ID && !entry.Op.Kind.IsTransfer() && entry.Op.Seq+1 == first {
			first--
		}
	}
	return first
}

// dump lists the finished collectives that all members recall, then the unfinished work.
// torchfrtrace pairs entries by position, so a history that began elsewhere on each rank
// would read as a mismatch; finished transfers are left out for the same reason.
func (r *exportedRank) dump(groups map[string]*exportedGroup) dict {
	configs, statuses := dict{}, dict{}
	entries := []any{}
	add := func(localID int, op snapshot.Op, state string, atMs int64) {
		if entry := exportEntry(r.groups[localID], groups[r.groups[localID].ID], op, state); entry != nil {
			entry["record_id"], entry["pg_id"], entry["time_created_ns"] = len(entries), localID, atMs*int64(time.Millisecond)
			if op.Kind.IsTransfer() {
				entry["p2p_seq_id"] = int64(1<<40 + len(entries)) // torchfrtrace takes equal numbers for one batch
			}
			entries = append(entries, entry)
		}
	}
	next := make([]uint64, len(r.groups))
	for i, g := range r.groups {
		next[i] = groups[g.ID].from
		configs[g.ID] = dict{"name": g.ID, "desc": g.Name, "ranks": groups[g.ID].list}
		statuses[strconv.Itoa(i)] = dict{
			"last_enqueued_collective": int64(g.Issued), "last_started_collective": -1, "last_completed_collective": int64(g.Finished),
		}
	}
	for _, entry := range r.view.Recent {
		i := slices.IndexFunc(r.groups, func(g *snapshot.Group) bool { return g.ID == entry.Group })
		if i >= 0 && !entry.Op.Kind.IsTransfer() && entry.Op.Seq == next[i] && entry.Op.Seq <= r.groups[i].Finished {
			next[i]++
			add(i, entry.Op, "completed", entry.FinishedAt)
		}
	}
	for _, state := range []string{"started", "scheduled"} {
		for i, g := range r.groups {
			for _, work := range g.Pending {
				if waiting := work.State == snapshot.Queued || work.State == snapshot.Launching; waiting == (state == "scheduled") {
					for _, op := range work.Ops {
						add(i, op, state, r.view.TakenAt-work.AgeMs)
					}
				}
			}
		}
	}
	return dict{"version": "2.10", "pg_config": configs, "pg_status": statuses, "entries": entries}
}

var exportedNames = map[snapshot.OpKind]string{
	snapshot.AllGather: "_all_gather_base", snapshot.ReduceScatter: "_reduce_scatter_base",
	snapshot.Barrier: "all_reduce_barrier", snapshot.Custom: "all_reduce_barrier",
}

// exportEntry returns nil for a transfer whose peer is not known.
func exportEntry(g *snapshot.Group, e *exportedGroup, op snapshot.Op, state string) dict {
	name, seq := cmp.Or(exportedNames[op.Kind], string(op.Kind)), op.Seq
	in, out := int64(op.Count), int64(op.Count)
	switch op.Kind {
	case snapshot.Send, snapshot.Recv:
		if op.Peer < 0 || op.Peer >= len(e.members) || e.hasUnknown {
			return nil
		}
		arrow := map[snapshot.OpKind]string{snapshot.Send: "->", snapshot.Recv: "<-"}[op.Kind]
		name, seq = fmt.Sprintf("%s %d%s%d", name, g.Rank, arrow, op.Peer), g.Finished
	case snapshot.AllGather, snapshot.Gather:
		out *= int64(g.Size)
	case snapshot.ReduceScatter, snapshot.Scatter:
		in *= int64(g.Size)
	default:
	}
	types := []any{torchType(op.Type)}
	return dict{
		"process_group": ogorek.Tuple{g.ID, g.Name}, "profiling_name": "nccl:" + name,
		"collective_seq_id": int64(seq), "p2p_seq_id": 0, "op_id": int64(op.Seq), "is_p2p": op.Kind.IsTransfer(),
		"input_sizes": []any{[]any{in}}, "output_sizes": []any{[]any{out}}, "input_dtypes": types, "output_dtypes": types,
		"state": state, "retired": state == "completed", "timeout_ms": g.TimeoutMs, "frames": []any{},
		"time_discovered_started_ns": ogorek.None{}, "time_discovered_completed_ns": ogorek.None{},
	}
}

func torchType(name string) string {
	for torch, nccl := range torchdump.Types {
		if nccl == name {
			return torch
		}
	}
	return cmp.Or(name, "Byte")
}

func writePickle(path string, dump dict) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	err = ogorek.NewEncoderWithConfig(out, &ogorek.EncoderConfig{Protocol: 3}).Encode(dump)
	return errors.Join(err, out.Flush(), file.Close())
}
