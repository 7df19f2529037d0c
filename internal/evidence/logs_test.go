package evidence

import (
	"encoding/csv"
	"encoding/json"
	"flag"
	"fmt"
	"html"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/evidence/torchdump"
	"github.com/collwatch/collwatch/internal/testing/jobgen"
)

const tracebackLog = `[rank2]: Traceback (most recent call last):
[rank2]:   File "/work/fit.py", line 12, in <module>
[rank2]: ZeroDivisionError: division by zero
`

func eachLine(change func(line string) string) func(string) string {
	return func(log string) (changed string) {
		for line := range strings.Lines(log) {
			changed += change(strings.TrimSuffix(line, "\n")) + "\n"
		}
		return changed
	}
}

func replacing(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }

func toJSON(value any, indent string) string {
	text, _ := json.MarshalIndent(value, "", indent)
	if indent == "" {
		text, _ = json.Marshal(value)
	}
	return string(text)
}

func entries(log string) (all []map[string]any) {
	for line := range strings.Lines(log) {
		all = append(all, map[string]any{"at": "2026-12-25T22:25:07Z", "message": strings.TrimSuffix(line, "\n"), "resource": map[string]string{"pod": "7"}})
	}
	return all
}

func TestALogInEveryForm(t *testing.T) {
	for name, form := range map[string]func(string) string{
		"colours":             replacing("NCCL", "\x1b[01;31m\x1b[KNCCL\x1b[m\x1b[K", "rank", "\x1b[1mrank\x1b[0m"),
		"colours through cat": replacing("NCCL", "^[[01;31mNCCL^[[m"),
		"holes": func(log string) string {
			return strings.Repeat("\x00", 3<<20) + strings.Replace(log, "\n", "\n\x00\x00\x00", 1)
		},
		"UTF-16 with no mark": func(log string) string { return strings.Join(strings.Split(log, ""), "\x00") + "\x00" },
		"carriage returns":    replacing("\n", "\r"),
		"a web page's text":   replacing(" ", "\u00a0", "Work", "Work\u200b", `"/`, "“/", `",`, "”,"),
		"a web page": func(log string) string {
			return "<pre>" + replacing("\n", "<br>", "Rank", `<span class="k">Rank</span>`)(html.EscapeString(log))
		},
		"Markdown":           replacing("[", `\[`, "]", `\]`, "_", `\_`),
		"labels and times":   eachLine(func(line string) string { return "[pod/w-1/main] 2026-12-25T22:25:07.1Z 3: " + line }),
		"torchrun's tee":     eachLine(func(line string) string { return "[rank0]:" + line }),
		"a line of JSON":     func(log string) string { return toJSON(entries(log), "") },
		"indented JSON":      func(log string) string { return toJSON(map[string]any{"events": entries(log)}, "  ") },
		"JSON that is cut":   func(log string) string { return strings.TrimSuffix(toJSON(entries(log), ""), `"7"}}]`) },
		"one string of JSON": func(log string) string { return toJSON(map[string]string{"output": log}, "") },
		"JSON in JSON lines": eachLine(func(line string) string {
			return toJSON([]string{"17", toJSON(map[string]string{"log": line + "\n"}, "")}, "")
		}),
		"CSV": eachLine(func(line string) string {
			var row strings.Builder
			require.NoError(t, csv.NewWriter(&row).WriteAll([][]string{{"Dec 25, 2026", line}}))
			return strings.TrimSpace(row.String())
		}),
	} {
		for log, want := range map[string]string{timeoutLog: "rank 2 never issued all_reduce #5", tracebackLog + timeoutLog: "/work/fit.py:12: ZeroDivisionError: division by zero"} {
			v, _ := files{"log": []byte(form(log))}.read(t).Judge()
			assert.Equal(t, []int{absentRank}, culprits(v), name)
			assert.Contains(t, v.Summary, want, name)
		}
	}
}

func TestALogThatWasWrappedOrReversed(t *testing.T) {
	lines := slices.Collect(strings.Lines(timeoutLog))
	slices.Reverse(lines)
	logs := []string{strings.Join(lines, ""), strings.ReplaceAll(timeoutLog, "\n", " ")}
	for width := 40; width < 240; width++ {
		anywhere, atASpace := regexp.MustCompile(fmt.Sprintf(`(.{%d})`, width)), regexp.MustCompile(fmt.Sprintf(`(.{1,%d})(?: |\n)`, width))
		logs = append(logs, strings.ReplaceAll(anywhere.ReplaceAllString(timeoutLog, "$1\n"), " \n", "\n"), atASpace.ReplaceAllString(timeoutLog, "$1\n  "))
	}
	for _, log := range logs {
		found, err := Read([]string{"-"}, Options{Stdin: strings.NewReader(log + "7% done\n")})
		require.NoError(t, err)
		v, _ := found.Judge()
		require.Equal(t, `rank 2 never issued all_reduce #5 in group "default_pg"`, v.Summary, log)
	}
}

func TestALogThatSaysTooLittleIsRefusedForItsOwnReason(t *testing.T) {
	for log, reason := range map[string]string{
		timeoutLog[:110]:   "cut short",
		tracebackLog:       "no rank waiting",
		"Communicators...": "RAS report is cut off",
	} {
		found := files{"log": []byte(log)}.read(t)
		require.Len(t, found.Skipped, 1)
		assert.Contains(t, found.Skipped[0].Reason, reason)
	}
}

func TestALogOfPyTorch216PointsToItsDumps(t *testing.T) {
	line := "[rank%d]:[E1231 03:42:18.916385226 WorkNCCL.cpp:379] [TC][rank=%[1]d][name=0] Operation timed out after 3533 ms\n"
	v, _ := files{"log": []byte(fmt.Sprintf(line, 2) + fmt.Sprintf(line, 0))}.read(t).Judge()
	assert.Contains(t, v.Summary, "rank 1 has logged no timeout")
	assert.Contains(t, report.Text(v), "Flight Recorder")
}

const rasReport = `Job summary
  Nodes  Processes         GPUs  Processes     GPUs
(total)   per node  per process    (total)  (total)
      1          3            1          3        3
Communicators... (0.00s)
    0         1         1         3         3         3   RUNNING  MISMATCH
Warnings
#0-0 (0123456789abcdef) MISMATCH
  Communicator ranks have different AllReduce operation counts
  2 ranks have launched up to operation 5
  Rank 2 has launched up to operation 4 -- GPU 2 managed by process 812 on node 10.0.0.5
`

func TestARASReport(t *testing.T) {
	inJSON := `$ ncclras -f json
{"communicators_count": 1, "communicators": [{"hash": "0x1", "size": 3, "ranks": [{"rank": 0, "pid": 810, "collective_counts": {"AllReduce": 5}},
{"rank": 1, "pid": 811, "collective_counts": {"AllReduce": 5}}, {"rank": 2, "pid": 812, "collective_counts": {"AllReduce": 4}}]}]}`
	for _, text := range []string{rasReport, inJSON, strings.Repeat("step\n", 300_000) + rasReport + "done\n", toJSON(entries(rasReport), " "), strings.ReplaceAll(inJSON, " ", "\u00a0")} {
		found := files{"ras": []byte(text)}.read(t)
		v, _ := found.Judge()
		require.Equal(t, Reports, found.Source, found.Skipped)
		require.Len(t, v.Suspects, 1)
		assert.Equal(t, []any{diagnose.Unknown, 2, 812}, []any{v.Kind, *v.Suspects[0].Rank, v.Suspects[0].PID})
	}
	silent := strings.Split(rasReport, "MISMATCH")[0] + "INCOMPLETE\n#0-0 (0123456789abcdef) INCOMPLETE\n  Missing communicator data from 1 rank\n  The missing rank: 1\n"
	v, _ := files{"ras": []byte(silent)}.read(t).Judge()
	assert.Equal(t, "RAS gets no answer from rank 1", v.Summary)
	assert.NotContains(t, report.Text(v), "wait")
	v, _ = files{"log": []byte(rasReport + timeoutLog)}.read(t).Judge()
	assert.Equal(t, []int{absentRank}, culprits(v))
	assert.Contains(t, report.Text(v), "rank 2 launched 4 of AllReduce")
}

// logOf has, for each rank, what PyTorch's watchdog would print of the job's dumps: a timeout for each group's first unfinished work, and the world's counters.
func logOf(t *testing.T, job *jobgen.Job, batched bool) (byRank []string) {
	t.Helper()
	dumps := job.Dumps(jobgen.Recorder{ActiveOnly: true, Batched: batched})
	for _, rank := range slices.Sorted(maps.Keys(dumps)) {
		dump, err := torchdump.Decode(dumps[rank])
		require.NoError(t, err)
		start, log, seen := fmt.Sprintf("[rank%d]:[E301 04:05:06.7 ProcessGroupNCCL.cpp:8] ", rank), "", map[torchdump.Name]bool{}
		for i, e := range dump.Entries {
			call, status := e.Call(), dump.Status[fmt.Sprint(e.LocalID)]
			inBatch := call.Op.Kind.IsTransfer() && (batched || i+1 < len(dump.Entries) && dump.Entries[i+1].TransferSeq == e.TransferSeq && dump.Entries[i+1].Group == e.Group && dump.Entries[i+1].CollectiveSeq == e.CollectiveSeq)
			if seen[e.Group[0]] || inBatch {
				continue
			}
			var members []int
			require.NoError(t, json.Unmarshal([]byte(dump.Config[string(e.Group[0])].Ranks), &members))
			seq, in, out := e.CollectiveSeq, call.Op.Count, call.Op.Count
			if seen[e.Group[0]] = true; call.Op.Kind.IsTransfer() || call.ClosesBatch {
				seq = e.TransferSeq
			}
			name := strings.ToUpper(strings.ReplaceAll(strings.Fields(string(e.Name))[0][len("nccl:"):], "_", ""))
			switch name {
			case "ALLGATHER":
				name, out = "_ALLGATHER_BASE", in*uint64(len(members))
			case "REDUCESCATTER":
				name, in = "_REDUCE_SCATTER_BASE", out*uint64(len(members))
			}
			log += fmt.Sprintf("%s[Rank %d] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=%d, OpType=%s, NumelIn=%d, NumelOut=%d, Timeout(ms)=600000) ran for 600001 milliseconds\n"+
				"%[1]s[PG ID %[7]d PG GUID %[8]s(%[9]s) Rank %[2]d]  failure detected by watchdog at work sequence id: %[3]d PG status: last enqueued work: %[10]d, last completed work: %[11]d\n",
				start, slices.Index(members, rank), seq, name, in, out, e.LocalID, e.Group[0], strings.Replace(string(e.Group[1]), "world", "default_pg", 1), status.Enqueued, status.Completed)
		}
		byRank = append(byRank, log+fmt.Sprintf("%s[PG ID 0 PG GUID 0(default_pg) Rank %d] Received a dump signal. Last enqueued NCCL work: %d, last completed NCCL work: %d.\n",
			start, rank, dump.Status["0"].Enqueued, dump.Status["0"].Completed))
	}
	return byRank
}

var logs = flag.Uint64("logs", 100, "how many seeds TestGeneratedLogsNameNoInnocentRank tries")

func TestGeneratedLogsNameNoInnocentRank(t *testing.T) {
	var hung, first, wronglyFirst int
	for seed := range *logs {
		if jobgen.RandomLayout(seed).Size() > 16 {
			continue
		}
		job := jobgen.Random(seed)
		byRank, random := logOf(t, job, seed%2 == 0), rand.New(rand.NewPCG(seed, 0))
		random.Shuffle(len(byRank), func(i, k int) { byRank[i], byRank[k] = byRank[k], byRank[i] })
		whole := strings.Join(byRank, "")
		mixed := slices.Collect(strings.Lines(whole))
		random.Shuffle(len(mixed), func(i, k int) { mixed[i], mixed[k] = mixed[k], mixed[i] })
		unprefixed := regexp.MustCompile(`\[rank\d+\]:`).ReplaceAllString(whole, "")
		for i, part := range [][]string{byRank, byRank[:len(byRank)*3/4], byRank[:len(byRank)/2], mixed, mixed[:len(mixed)*3/4], {unprefixed}} {
			found, err := Read([]string{"-"}, Options{Stdin: strings.NewReader(strings.Join(part, ""))})
			require.NoError(t, err)
			v, _ := found.Judge()
			assert.Empty(t, job.Innocents(v), "seed %d, form %d: %v\n%s", seed, i, job.Faults, report.Text(v))
			if named := jobgen.Named(v); i == 0 && len(job.Culprits()) > 0 {
				if hung++; len(named) > 0 && job.HasStruck(named[0]) {
					first++
				} else if len(named) > 0 {
					wronglyFirst++
				}
			}
		}
	}
	t.Logf("of %d hangs, the first rank named is at fault in %d, and an innocent suspect in %d", hung, first, wronglyFirst)
	assert.Greater(t, 3*first, hung)
}

func TestATracebackInAnotherAttemptsFileIsNotThisHangs(t *testing.T) {
	v, _ := files{"attempt_0/stderr.log": []byte(tracebackLog), "attempt_1/stderr.log": []byte(timeoutLog)}.read(t).Judge()
	assert.Equal(t, diagnose.Absent, v.Kind)
}
