package jobgen

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/collwatch/collwatch/internal/snapshot"
)

type dict = map[string]any

// Recorder is a set-up of PyTorch's Flight Recorder.
type Recorder struct {
	ActiveOnly, Timed, Batched, HashedNames bool
	// NewBackend is that of PyTorch 2.15 and later, which retires the transfers of a batch as it issues them.
	NewBackend bool
	// History is how many entries the buffer holds before the first unfinished one.
	History int
	// Blind is how many of its last launches a rank with a kernel fault fails to see finish.
	Blind int
}

// RandomRecorder returns one of the set-ups that people use.
func RandomRecorder(seed uint64) Recorder {
	random := rand.New(rand.NewPCG(seed, 4))
	recorder := Recorder{
		ActiveOnly: pick(random, false, true), Timed: pick(random, false, false, false, true), Batched: pick(random, false, true),
		HashedNames: pick(random, false, false, false, true), History: pick(random, 12, 2000), Blind: 3 + random.IntN(8),
	}
	if random.IntN(4) == 0 {
		recorder.NewBackend, recorder.Timed, recorder.ActiveOnly = true, false, false
	}
	return recorder
}

var groupOrder = []string{"world", "data", "tensor", "pipeline", "expert"}

// Dumps returns the JSON that PyTorch would have written, by global rank. A rank that has
// crashed, was killed, is stopped, or has exited before the others' timeout writes none.
func (j *Job) Dumps(recorder Recorder) map[int][]byte {
	dumps, hangs := map[int][]byte{}, j.Hangs()
	for _, r := range j.ranks {
		if slices.Contains([]FaultKind{Crash, Kill, Stop}, r.fault) && r.reachedFault() || hangs && r.settled == len(r.steps) {
			continue
		}
		w := dumpWriter{Recorder: recorder, job: j, configs: dict{}, statuses: map[int]dict{}, counts: map[counter]int{}}
		seen := r.issued
		if r.fault == KernelFault && r.reachedFault() {
			seen = r.deviceLimit - recorder.Blind
		}
		for i, s := range r.steps[:r.issued] {
			switch {
			case i < seen && s.finished:
				w.launch(s, "completed")
			case i < seen && s.started && recorder.Timed:
				w.launch(s, "started")
			default:
				w.launch(s, "scheduled")
			}
		}
		entries := slices.DeleteFunc(w.entries[max(0, w.settled-recorder.History):], func(e dict) bool { return recorder.ActiveOnly && e["state"] == "completed" })
		dumps[j.numbers[r.number]], _ = json.Marshal(dict{"version": "2.10", "pg_config": w.configs, "pg_status": w.statuses, "entries": entries})
	}
	return dumps
}

type dumpWriter struct {
	Recorder
	job      *Job
	configs  dict
	statuses map[int]dict
	counts   map[counter]int
	entries  []dict
	// settled counts the entries in front of the first unfinished launch.
	settled int
}

// counter is a group's count of collectives, or of launches of transfers.
type counter struct {
	group     *Group
	transfers bool
}

func (w *dumpWriter) launch(s *step, state string) {
	// Ranks belong to different groups, so their keys for one group differ.
	group, batch := s.membership.group, s.ops[0].Kind.IsTransfer() && (w.Batched || len(s.ops) > 1)
	order := slices.Index(groupOrder, group.Name)
	localID, name := 2*order+min(order, group.Members[0]%2, s.membership.rank%2), strconv.Itoa(order*1000+group.Members[0])
	if w.HashedNames && order > 0 {
		name = "h" + name
	}
	ranks, _ := json.Marshal(w.job.globalRanks(group))
	w.configs[name] = dict{"name": name, "desc": group.Name, "ranks": string(ranks)}

	if w.statuses[localID] == nil {
		w.statuses[localID] = dict{"last_completed_collective": "-1"}
	}
	counted, status, inFront := counter{group, s.ops[0].Kind.IsTransfer()}, w.statuses[localID], w.settled == len(w.entries)
	add := func(title, state string, op snapshot.Op) {
		backend, last := "nccl:", w.counts[counted]
		if w.NewBackend {
			backend, last = "nccl2:", w.counts[counter{group, false}]+w.counts[counter{group, true}]-1
		}
		if status["last_enqueued_collective"] = strconv.Itoa(last); state == "completed" {
			status["last_completed_collective"] = strconv.Itoa(last)
		}
		w.entries = append(w.entries, dict{
			"record_id": len(w.entries), "pg_id": localID, "process_group": []string{name, group.Name}, "profiling_name": backend + title,
			"collective_seq_id": w.counts[counter{group, false}], "p2p_seq_id": w.counts[counter{group, true}],
			"state": state, "retired": state == "completed" || batch && w.NewBackend,
			"input_sizes": [][]uint64{{op.Count}}, "output_sizes": [][]uint64{{op.Count}}, "input_dtypes": []string{op.Type},
			"time_created_ns": epoch.UnixNano() + int64(len(w.entries))*1000, "timeout_ms": 600_000,
		})
	}
	for i, op := range s.ops {
		if i == 0 || w.NewBackend {
			w.counts[counted]++
		}
		title := string(op.Kind)
		if op.Kind.IsTransfer() {
			title += fmt.Sprintf(" %d%s%d", s.membership.rank, map[snapshot.OpKind]string{snapshot.Send: "->", snapshot.Recv: "<-"}[op.Kind], op.Peer)
		}
		add(title, map[bool]string{true: "scheduled", false: state}[batch], op)
	}
	if batch && !w.NewBackend {
		add("coalesced", state, snapshot.Op{})
	}
	if inFront && state == "completed" {
		w.settled = len(w.entries)
	}
}
