package infer

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/evidence/torchdump"
)

type dict = map[string]any

func parse(path string, data []byte) (*Digest, error) {
	dump, err := torchdump.Decode(data)
	if err != nil {
		return nil, err
	}
	return NewDigest(path, dump), nil
}

func assemble(t *testing.T, files map[string]dict) (*Job, error) {
	t.Helper()
	var dumps []*Digest
	for _, name := range slices.Sorted(maps.Keys(files)) {
		data, err := json.Marshal(files[name])
		require.NoError(t, err)
		dump, err := parse(name, data)
		require.NoError(t, err)
		dumps = append(dumps, dump)
	}
	return Assemble(dumps)
}

func judge(t *testing.T, files map[string]dict) diagnose.Verdict {
	t.Helper()
	job, err := assemble(t, files)
	require.NoError(t, err)
	return report.Verdict(diagnose.Diagnose(job.Inputs))
}

func named(v diagnose.Verdict) []int { return ranksOf(v.Culprits) }

func ranksOf(culprits []diagnose.Culprit) []int {
	ranks := []int{}
	for _, c := range culprits {
		ranks = append(ranks, *c.Rank)
	}
	return ranks
}

// script writes a dump from lines such as "0 all_reduce 7 scheduled": group, name, number, state.
// Every group has all the ranks.
func script(size int, lines ...string) dict {
	ranks := make([]int, size)
	for i := range ranks {
		ranks[i] = i
	}
	configs, entries, collectives := dict{}, []dict{}, map[string]int{}
	for i, line := range lines {
		var group, name, state string
		var seq int
		_, _ = fmt.Sscan(line, &group, &name, &seq, &state)
		if name = strings.ReplaceAll(name, "~", " "); !strings.Contains(name, ":") {
			name = "nccl:" + name
		}
		transferSeq := seq
		if !strings.Contains(name, " ") && name != "nccl:coalesced" {
			collectives[group], transferSeq = seq, 0
		}
		configs[group] = dict{"desc": "", "ranks": ranks}
		entries = append(entries, dict{
			"record_id": 100 + i, "pg_id": group, "process_group": []string{group, ""}, "profiling_name": name,
			"collective_seq_id": collectives[group], "p2p_seq_id": transferSeq, "time_created_ns": 1_800_000_000_000_000_000 + i,
			"state": strings.Split(state, "+")[0], "retired": state == "completed" || strings.HasSuffix(state, "+retired"),
		})
	}
	return dict{"pg_config": configs, "entries": entries}
}

func numbered(dumps ...dict) map[string]dict {
	files := map[string]dict{}
	for rank, dump := range dumps {
		files[fmt.Sprint("trace_", rank)] = dump
	}
	return files
}

func with(dump dict, key string, value any) dict {
	dump = maps.Clone(dump)
	dump[key] = value
	return dump
}

func status(id string, last int) dict {
	return dict{id: dict{"last_enqueued_collective": last, "last_completed_collective": last}}
}

func TestSituations(t *testing.T) {
	waiter := script(3, "0 all_reduce 6 completed", "0 all_reduce 7 scheduled")
	absent := script(3, "0 all_reduce 6 completed")
	activeWaiter := with(script(3, "0 all_reduce 7 scheduled"), "pg_status", status("0", 7))
	empty := with(absent, "entries", nil)
	barrier := script(3, "0 all_reduce_barrier 7 scheduled")
	barrier["entries"].([]dict)[0]["p2p_seq_id"] = 900
	timedOut := script(3, "0 gloo:all_reduce 6 scheduled+retired", "0 gloo:all_reduce 7 scheduled+retired")
	unretired := script(3, "0 all_reduce 6 completed", "0 all_reduce_barrier 7 completed+followed")
	unlaunched, justDone := with(unretired, "pg_status", status("0", 6)), with(unretired, "pg_status", status("0", 7))
	started := script(3, "0 all_reduce 7 started")

	for name, c := range map[string]struct {
		dumps []dict
		kind  diagnose.Kind
		ranks []int
	}{
		"a barrier that was never enqueued": {[]dict{unlaunched, absent, unlaunched}, diagnose.Absent, []int{1}},
		"every rank is in that barrier":     {[]dict{unlaunched, unlaunched, unlaunched}, diagnose.Transport, []int{}},
		"such a barrier, with no status":    {[]dict{unretired, absent, unretired}, diagnose.Absent, []int{1}},
		"a barrier that has just finished":  {[]dict{justDone, justDone, justDone}, diagnose.Healthy, []int{}},
		"batches without a closing entry": {[]dict{
			script(2, "0 nccl2:send~0->1 4 scheduled+retired", "0 nccl2:recv~0<-1 5 scheduled+retired"),
			script(2, "0 nccl2:send~1->0 4 scheduled+retired", "0 nccl2:recv~1<-0 5 scheduled+retired"),
		}, diagnose.Healthy, []int{}},
		"such a batch lacks its peer": {[]dict{
			script(2, "0 nccl2:all_reduce 3 completed", "0 nccl2:send~0->1 4 scheduled+retired", "0 nccl2:recv~0<-1 5 scheduled+retired"),
			script(2, "0 nccl2:send~1->0 3 scheduled+retired", "0 nccl2:all_reduce 3 completed"),
		}, diagnose.Absent, []int{1}},
		"a rank may be waiting in such a batch": {[]dict{
			script(3, "0 nccl2:all_reduce 7 scheduled"), script(3, "0 nccl2:all_reduce 6 completed", "0 nccl2:send~1->2 9 scheduled+retired"),
			script(3, "0 nccl2:all_reduce 6 completed", "0 nccl2:recv~2<-1 9 scheduled+retired"),
		}, diagnose.Unknown, []int{}},
		"a root has run ahead of a rank that waits elsewhere": {[]dict{
			script(3, "0 broadcast 5 completed", "0 broadcast 6 completed", "0 all_reduce 7 scheduled"),
			script(3, "1 recv~1<-2 3 scheduled", "0 broadcast 5 scheduled", "0 broadcast 6 scheduled", "0 all_reduce 7 scheduled"),
			script(3, "1 send~2->1 2 completed", "0 broadcast 6 completed"),
		}, diagnose.Absent, []int{2}},
		"one operation finished on the peers only": {[]dict{
			waiter, script(3, "0 all_reduce 7 completed", "0 all_reduce 8 scheduled"), script(3, "0 all_reduce 7 completed", "0 all_reduce 8 scheduled"),
		}, diagnose.Transport, []int{}},
		"healthy":            {[]dict{absent, absent, absent}, diagnose.Healthy, []int{}},
		"absent":             {[]dict{waiter, absent, waiter}, diagnose.Absent, []int{1}},
		"most ranks absent":  {[]dict{absent, waiter, absent}, diagnose.Absent, []int{0, 2}},
		"all arrived":        {[]dict{waiter, waiter, waiter}, diagnose.Transport, []int{}},
		"dump missing":       {[]dict{waiter, waiter}, diagnose.Unknown, []int{}},
		"no entries":         {[]dict{activeWaiter, activeWaiter, with(empty, "pg_status", status("4", 6))}, diagnose.Absent, []int{2}},
		"no status":          {[]dict{activeWaiter, activeWaiter, empty}, diagnose.Absent, []int{2}},
		"status of transfer": {[]dict{barrier, barrier, with(empty, "pg_status", status("0", 900))}, diagnose.Absent, []int{2}},
		"timed device stall": {[]dict{started, script(3, "0 all_reduce 7 scheduled"), started}, diagnose.DeviceStall, []int{1}},
		"mismatch":           {[]dict{waiter, waiter, script(3, "0 broadcast 7 scheduled")}, diagnose.Mismatch, []int{2}},
		"gloo timed out":     {[]dict{timedOut, script(3, "0 gloo:all_reduce 6 scheduled+retired"), timedOut}, diagnose.Absent, []int{1}},
		"early dump":         {[]dict{waiter, script(3, "0 all_reduce 2 completed"), absent}, diagnose.Absent, []int{2}},
		"opposite orders": {[]dict{
			script(2, "1 all_reduce 3 scheduled", "2 all_reduce 5 scheduled"),
			script(2, "2 all_reduce 5 scheduled", "1 all_reduce 3 scheduled"),
		}, diagnose.Cycle, []int{}},
		"both send first": {[]dict{
			script(2, "0 send~0->1 4 scheduled", "0 recv~0<-1 5 scheduled"),
			script(2, "0 send~1->0 4 scheduled", "0 recv~1<-0 5 scheduled"),
		}, diagnose.Cycle, []int{}},
		"finished batches stay scheduled": {[]dict{
			script(2, "0 send~0->1 4 scheduled", "0 recv~0<-1 4 scheduled", "0 coalesced 4 completed"),
			script(2, "0 recv~1<-0 4 scheduled", "0 send~1->0 4 scheduled", "0 coalesced 4 completed"),
		}, diagnose.Healthy, []int{}},
		"chain of transfers with unrelated numbers": {[]dict{
			script(3, "0 recv~0<-1 10 scheduled"),
			script(3, "0 recv~1<-2 21 scheduled", "0 send~1->0 22 scheduled"),
			script(3, "0 recv~2<-1 11 completed"),
		}, diagnose.Absent, []int{2}},
	} {
		t.Run(name, func(t *testing.T) {
			v := judge(t, numbered(c.dumps...))
			assert.Equal(t, c.kind, v.Kind, v.Summary)
			assert.Equal(t, c.ranks, named(v), v.Summary)
		})
	}
}

func TestRanksFromFileNames(t *testing.T) {
	for _, pattern := range []string{
		"%d", "nccl_trace_rank_%d", "a1/trace_%03d.json", "job_8812%d", "rank%d_of_3.pkl", "rank-%d/trace.pkl", "%d/dump",
		"rank%d/trace_v2.pkl", "rank_%d/attempt_0/dump", "dump_%d_20261225", "rank0_hangs/node1/trace_%d", "run2.tar.gz/local_rank_0/2_%d.gz",
	} {
		files := map[string]dict{}
		for rank := range 3 {
			files[fmt.Sprintf(pattern, rank)] = script(3, "0 all_reduce 7 scheduled")
		}
		files[fmt.Sprintf(pattern, 1)] = script(3, "0 all_reduce 6 completed")
		assert.Equal(t, []int{1}, named(judge(t, files)), pattern)
	}
}

func TestAmbiguousRanksAreNotGuessed(t *testing.T) {
	dump := script(2, "0 all_reduce 7 scheduled")
	job, err := assemble(t, map[string]dict{"dump_0_1": dump, "dump_1_0": dump})
	require.NoError(t, err)
	assert.Empty(t, job.Inputs)
	assert.Contains(t, fmt.Sprint(job.Skipped), "its rank is ambiguous")
}

func TestNobodyIsNamedWhenAllAreInOneCollective(t *testing.T) {
	stuck := []string{"0 all_reduce 7 scheduled", "0 all_reduce 8 scheduled", "0 all_reduce 9 scheduled"}
	for odd := range 8 {
		files := numbered(slices.Repeat([]dict{script(8, stuck...)}, 8)...)
		files[fmt.Sprint("trace_", odd)] = script(8, stuck[0])
		v := judge(t, files)
		assert.Equal(t, diagnose.Transport, v.Kind)
		assert.Empty(t, v.Culprits)

		delete(files, fmt.Sprint("trace_", odd))
		v = judge(t, files)
		assert.Equal(t, diagnose.Unknown, v.Kind)
		assert.Empty(t, v.Culprits)
		assert.Equal(t, []int{odd}, ranksOf(v.Suspects))
	}
}

func TestFilesThatAreLeftOut(t *testing.T) {
	dump := script(2, "0 all_reduce 7 scheduled")
	job, err := assemble(t, map[string]dict{"a_0": dump, "copy_0": dump, "a_1": dump, "a_7": dump, "nameless": dump})
	require.NoError(t, err)
	assert.Len(t, job.Inputs, 2)
	reasons := fmt.Sprint(job.Skipped)
	for _, want := range []string{"the same rank as", "says rank 7", "holds no rank"} {
		assert.Contains(t, reasons, want)
	}
}

func TestSeparateDumpsOfTwoBackends(t *testing.T) {
	v := judge(t, map[string]dict{
		"nccl_0": script(2, "0 all_reduce 7 scheduled"), "gloo_0": script(2, "1 gloo:barrier 2 completed"),
		"nccl_1": script(2, "0 all_reduce 6 completed"), "gloo_1": script(2, "1 gloo:barrier 2 completed"),
	})
	assert.Equal(t, []int{1}, named(v))
}

func TestMixedRuns(t *testing.T) {
	later := script(2, "0 all_reduce 900 scheduled")
	later["entries"].([]dict)[0]["time_created_ns"] = 1_800_009_000_000_000_000
	first := script(2, "0 all_reduce 7 scheduled")
	for want, files := range map[string]map[string]dict{
		"different histories":     {"a_0": first, "b_0": later},
		"2h30m0s apart":           numbered(first, later),
		"disagree on the members": numbered(first, script(3, "0 all_reduce 7 scheduled")),
	} {
		_, err := assemble(t, files)
		assert.ErrorContains(t, err, want)
	}
}

func TestCallsThatWerePairedWrongly(t *testing.T) {
	// Each of these ranks broadcasts at one number, and otherwise reduces.
	calls := func(broadcastAt, finished, issued int) dict {
		var lines []string
		for seq := 1; seq <= issued; seq++ {
			name := map[bool]string{true: "broadcast", false: "all_reduce"}[seq == broadcastAt]
			lines = append(lines, fmt.Sprint("0 ", name, " ", seq, map[bool]string{true: " completed", false: " scheduled"}[seq <= finished]))
		}
		return script(3, lines...)
	}
	for name, odd := range map[string]dict{"the odd rank is behind": calls(40, 140, 140), "it is stuck": calls(40, 130, 151), "it is level": calls(40, 150, 151)} {
		job, err := assemble(t, numbered(calls(135, 150, 151), odd, calls(135, 150, 151)))
		require.NoError(t, err)
		v := report.Verdict(diagnose.Diagnose(job.Inputs))
		assert.Empty(t, job.Skipped, name)
		assert.Equal(t, []any{diagnose.Mismatch, []int{1}}, []any{v.Kind, named(v)}, name)
		assert.Contains(t, v.Summary, "#40", name)
	}
	job, err := assemble(t, numbered(calls(135, 150, 151), calls(40, 150, 151), calls(135, 140, 140)))
	require.NoError(t, err)
	assert.Len(t, job.Skipped, 1, "a dump that agrees with one that is further on is still early")
}
