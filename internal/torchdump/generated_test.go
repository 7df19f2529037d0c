package torchdump

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/diagnose"
	"github.com/collwatch/collwatch/internal/jobgen"
	"github.com/collwatch/collwatch/internal/report"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// recorder writes a generated job the way PyTorch would have recorded it.
type recorder struct {
	activeOnly, timed, batched, hashedNames bool
	// history is how many entries the buffer holds before the first unfinished one.
	history int
	// blind is how many of its last launches a rank fails to see finish, as after a CUDA error.
	blind map[int]int
}

var groupOrder = []string{"world", "data", "tensor", "pipeline", "expert"}

func (r recorder) dump(job *jobgen.Job, rank int) dict {
	launches := job.Launches(rank)
	configs, statuses, entries := dict{}, dict{}, []dict{}
	collectives, transfers := map[*jobgen.Group]int{}, map[*jobgen.Group]int{}
	firstUnfinished := 0
	for i, l := range launches {
		// Ranks belong to different groups, so their keys for one group differ.
		order := slices.Index(groupOrder, l.Group.Name)
		localID := 2*order + min(order, l.Group.Members[0]%2, rank%2)
		name := strconv.Itoa(order*1000 + l.Group.Members[0])
		ranks, _ := json.Marshal(l.Group.Members)
		if order == 0 {
			ranks = []byte("[]")
		} else if r.hashedNames {
			name = "h" + name
		}
		configs[name] = dict{"name": name, "desc": l.Group.Name, "ranks": string(ranks)}

		op, counter := l.Ops[0], collectives
		title := "nccl:" + string(op.Kind)
		if op.Kind.IsTransfer() {
			counter = transfers
			title += fmt.Sprintf(" %d%s%d", l.GroupRank, map[snapshot.OpKind]string{snapshot.Send: "->", snapshot.Recv: "<-"}[op.Kind], op.Peer)
		}
		counter[l.Group]++
		state := "scheduled"
		if l.Finished && i < len(launches)-r.blind[rank] {
			state = "completed"
		} else if l.Started && r.timed && !l.Finished {
			state = "started"
		}
		if state == "completed" && firstUnfinished == len(entries) {
			firstUnfinished += map[bool]int{false: 1, true: 2}[r.batched && op.Kind.IsTransfer()]
		}
		status, _ := statuses[strconv.Itoa(localID)].(dict)
		if status == nil {
			status = dict{"last_completed_collective": "-1"}
			statuses[strconv.Itoa(localID)] = status
		}
		status["last_enqueued_collective"] = strconv.Itoa(counter[l.Group])
		if state == "completed" {
			status["last_completed_collective"] = strconv.Itoa(counter[l.Group])
		}
		add := func(title, state string) {
			entries = append(entries, dict{
				"record_id": len(entries), "pg_id": localID, "process_group": []string{name, l.Group.Name}, "profiling_name": title,
				"collective_seq_id": collectives[l.Group], "p2p_seq_id": transfers[l.Group], "state": state, "retired": state == "completed",
				"input_sizes": [][]uint64{{op.Count}}, "output_sizes": [][]uint64{{op.Count}}, "input_dtypes": []string{op.Type},
				"time_created_ns": 1_800_000_000_000_000_000 + len(entries)*1000, "timeout_ms": 600_000,
			})
		}
		if r.batched && op.Kind.IsTransfer() {
			add(title, "scheduled")
			title = "nccl:coalesced"
		}
		add(title, state)
	}
	entries = slices.DeleteFunc(entries[max(0, firstUnfinished-r.history):], func(e dict) bool { return r.activeOnly && e["state"] == "completed" })
	return dict{"version": "2.10", "pg_config": configs, "pg_status": statuses, "entries": entries}
}

func assemble(t *testing.T, files map[string]dict) (*Job, error) {
	t.Helper()
	var dumps []*Dump
	for name, content := range files {
		data, err := json.Marshal(content)
		require.NoError(t, err)
		dump, err := Parse(name, data)
		require.NoError(t, err)
		dumps = append(dumps, dump)
	}
	return Assemble(dumps)
}

func judge(t *testing.T, files map[string]dict) diagnose.Verdict {
	t.Helper()
	job, err := assemble(t, files)
	require.NoError(t, err)
	return diagnose.Diagnose(job.Inputs)
}

func named(v diagnose.Verdict) []int {
	ranks := []int{}
	for _, c := range v.Culprits {
		ranks = append(ranks, *c.Rank)
	}
	return ranks
}

func TestGeneratedJobsAsDumps(t *testing.T) {
	planted, found := 0, 0
	for seed := range uint64(1500) {
		random := rand.New(rand.NewPCG(seed, 4))
		flip := func() bool { return random.IntN(2) == 0 }
		r := recorder{activeOnly: flip(), timed: random.IntN(4) == 0, batched: flip(), hashedNames: random.IntN(4) == 0, history: 2000, blind: map[int]int{}}
		layout := jobgen.Random(seed).Layout
		layout.Plugin, layout.Pipeline = false, min(layout.Pipeline, 16/layout.Tensor/layout.Data)
		if flip() {
			r.history = 12
		}
		var faults []jobgen.Fault
		at := random.Float64()
		for _, rank := range random.Perm(layout.Size())[:min(1+random.IntN(2), layout.Size()-1)] {
			faults = append(faults, jobgen.Fault{Kind: jobgen.HostHang, Rank: rank, At: at})
			if flip() {
				r.blind[rank] = 3 + random.IntN(8)
			}
		}
		job := jobgen.New(layout, seed, faults...).Run()
		files := map[string]dict{}
		for rank := range layout.Size() {
			files[fmt.Sprint("trace_", rank)] = r.dump(job, rank)
		}
		truth, v := job.Truth(), judge(t, files)
		context := fmt.Sprintf("seed %d\n%+v\n%+v\n%v\n%s", seed, layout, r, faults, report.Text(v))
		require.Subset(t, truth.Excusable, named(v), context)
		for _, rank := range truth.Culprits {
			if planted++; slices.Contains(named(v), rank) {
				found++
			}
		}
	}
	t.Logf("found %d of %d culprits", found, planted)
	assert.GreaterOrEqual(t, float64(found), 0.98*float64(planted))
}
