package torchlog

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/evidence/logtext"
)

const world = "PG ID 0 PG GUID 0(default_pg)"

func work(rank, seq int, operation string, count int) string {
	return fmt.Sprintf("[Rank %d] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=%d, OpType=%s, NumelIn=%d, NumelOut=%d, "+
		"Timeout(ms)=600000) ran for %d milliseconds before timing out.\n", rank, seq, operation, count, count, 600_020+rank+seq)
}

func prefix(rank int) string {
	return fmt.Sprintf("[rank%d]:[E1225 22:25:07.000030597 ProcessGroupNCCL.cpp:689] ", rank)
}

// timesOut is what PyTorch 2.11 prints, with the repeats.
func timesOut(rank int, group string, groupRank, seq int, operation string, count int) string {
	label, what := fmt.Sprintf("[%s Rank %d] ", group, groupRank), work(rank, seq, operation, count)
	return prefix(rank) + what +
		prefix(rank) + label + fmt.Sprintf(" failure detected by watchdog at work sequence id: %d PG status: last enqueued work: %d, last completed work: %d\n", seq, seq+2, seq-1) +
		prefix(rank) + label + "Process group watchdog thread terminated with exception: " + what +
		"  what():  " + label + "Process group watchdog thread terminated with exception: " + what
}

func waits(ranks ...int) (log string) {
	for _, rank := range ranks {
		log += timesOut(rank, world, rank, 5, "ALLREDUCE", 1024)
	}
	return log
}

func isTold(rank, enqueued, completed int) string {
	return prefix(rank) + fmt.Sprintf("[%s Rank %d] Received a dump signal due to a collective timeout from  rank 0 and we will try our best to dump "+
		"the debug info. Last enqueued NCCL work: %d, last completed NCCL work: %d.This is most likely caused by incorrect usages\n", world, rank, enqueued, completed)
}

// givesUp is what PyTorch 2.16 prints.
func givesUp(rank int, group string, groupRank int) string {
	label := prefix(rank) + fmt.Sprintf("[TC][rank=%d][name=%s] ", groupRank, group)
	return label + "Operation timed out after 600533 ms\n" + label + "Aborting process on rank 0 due to timeout - timeout watchdog detected operation timeout\n"
}

// bare is all that PyTorch 2.1 prints.
func bare(rank, seq int, operation string) string {
	return "[E ProcessGroupNCCL.cpp:475] " + work(rank, seq, operation, 1024)
}

const (
	subgroup = "PG ID 3 PG GUID 7(mesh_dp)"
	echoed   = "torch.distributed.DistBackendError: NCCL communicator was aborted on rank 1."
)

func on(day, log string) string { return strings.ReplaceAll(log, "E1225", "E"+day) }

func lastLines(log string) string { return log[strings.LastIndex(log, "  what():"):] }

func withoutRanks(log string) string {
	return regexp.MustCompile(`\[rank\d+\]:`).ReplaceAllString(log, "")
}

func folded(times int, log string) string {
	return strings.ReplaceAll(log, "\n", fmt.Sprintf("\x1b[32m [repeated %dx across cluster]\x1b[0m\n", times))
}

// gathers has the ranks, which are the first of a group of that size, time out in an all-gather.
func gathers(size int, group string, ranks ...int) (log string) {
	for groupRank, rank := range ranks {
		log += strings.ReplaceAll(timesOut(rank, group, groupRank, 5, "_ALLGATHER_BASE", 10), "Out=10", fmt.Sprint("Out=", 10*size))
	}
	return log
}

func desync(rank, groupRank int, started, lagging string) string {
	return prefix(rank) + fmt.Sprintf("Rank %d\n\t - [%[1]d] Timeout at collective: ALLREDUCE, #5\n"+
		"\t - To our best knowledge, the lagging/dead/mismatched ranks that caused the desync are:\n\t     [%[3]s] finished collective #4, but didn't join collective #5 (count from 1)\n"+
		"\t - Snapshot of ranks' latest states:\n\t   #4 finished ranks:\n\t     [%[3]s] finished BROADCAST\n\t   #5 started ranks:\n\t     [%[2]s] started ALLREDUCE\n", groupRank, started, lagging)
}

func raises(rank int, exception string) string {
	return fmt.Sprintf("[rank%d]: Traceback (most recent call last):\n[rank%[1]d]:   File \"/work/main.py\", line 5, in <module>\n[rank%[1]d]:     Trainer\n"+
		"[rank%[1]d]:   File \"/work/data.py\", line 18, in load\n[rank%[1]d]:   File \"/env/site-packages/io.py\", line 2, in read\n[rank%[1]d]: %s\n", rank, exception)
}

func chained(rank int) string {
	return fmt.Sprintf("\n[rank%d]: During handling of the above exception, another exception occurred:\n\n", rank)
}

func stack(rank, line int) string {
	return prefix(rank) + fmt.Sprintf("Stack trace of the failed collective: \n#0 wrapper from /env/site-packages/torch/c10d_logger.py:81\n#1 fit from /work/loop.py:%d\n#2 <module> from /work/main.py:5\n\n", line)
}

func ranksOf(culprits []diagnose.Culprit) (ranks []int) {
	for _, c := range culprits {
		ranks = append(ranks, *c.Rank)
	}
	return ranks
}

func assemble(t *testing.T, log string) *Hang {
	t.Helper()
	scanner := NewScanner()
	require.NoError(t, logtext.Lines(strings.NewReader(log), scanner.Take))
	lines, _ := scanner.Lines()
	return Assemble(lines)
}

func TestWhatALogProves(t *testing.T) {
	earlier := func(log string) string { return strings.ReplaceAll(log, "22:25:07", "20:00:00") }
	for name, c := range map[string]struct {
		log                string
		kind               diagnose.Kind
		culprits, suspects []int
		says               string
	}{
		"a rank has not issued it": {log: waits(0, 1, 3) + isTold(2, 4, 4), kind: diagnose.Absent, culprits: []int{2}, says: "never issued all_reduce #5"},
		"only the first timed out": {log: waits(0) + isTold(1, 7, 4) + isTold(2, 4, 4), kind: diagnose.Absent, culprits: []int{2}},
		"nothing was issued yet":   {log: timesOut(0, world, 0, 1, "BROADCAST", 8) + isTold(1, -1, -1), kind: diagnose.Absent, culprits: []int{1}},
		"lines run together":       {log: strings.ReplaceAll(waits(0, 1)+isTold(2, 4, 4), "\n[rank", "\r[rank"), kind: diagnose.Absent, culprits: []int{2}},
		"a rank logged nothing":    {log: waits(0, 1, 3), kind: diagnose.Unknown, suspects: []int{2}},
		"the last may be missing":  {log: waits(0, 1, 2), kind: diagnose.Unknown, says: "whether any other rank is missing"},
		"2.16, and a gap":          {log: givesUp(0, "0", 0) + givesUp(2, "0", 2), kind: diagnose.Unknown, suspects: []int{1}},
		"2.16, with no prefixes":   {log: withoutRanks(givesUp(0, "0", 0) + givesUp(2, "0", 2)), kind: diagnose.Unknown, suspects: []int{1}},
		"2.16, in subgroups":       {log: givesUp(0, "3", 0) + givesUp(1, "3", 1) + givesUp(3, "4", 1), kind: diagnose.Unknown, suspects: []int{2}},
		"2.16, folded by Ray":      {log: givesUp(0, "0", 0) + folded(2, givesUp(2, "0", 2)), kind: diagnose.Unknown},
		"2.16, after a crash":      {log: raises(1, "ValueError: bad") + givesUp(0, "0", 0), kind: diagnose.ExitedRank, culprits: []int{1}},
		"a late rank waits too": {log: waits(0, 1) + isTold(2, 4, 4) + isTold(3, 4, 4) + timesOut(2, "PG ID 1 PG GUID 2", 0, 9, "ALLREDUCE", 8),
			kind: diagnose.Unknown, suspects: []int{3}},
		"one waits for all the others":             {log: waits(0) + isTold(1, 4, 4) + isTold(2, 4, 4), kind: diagnose.Unknown, suspects: []int{1, 2}},
		"a counter of transfers":                   {log: waits(0, 1) + isTold(2, 2, 2), kind: diagnose.Unknown, suspects: []int{2}},
		"ranks disagree":                           {log: waits(0, 2) + timesOut(1, world, 1, 5, "BROADCAST", 1024), kind: diagnose.Mismatch, culprits: []int{1}},
		"a third does not say which side it is on": {log: waits(0) + timesOut(1, world, 1, 5, "ALLREDUCE", 7) + isTold(2, 7, 4), kind: diagnose.Mismatch, suspects: []int{0, 1}},
		"other groups may differ":                  {log: waits(0, 1) + timesOut(2, "PG ID 1 PG GUID 2", 0, 5, "BROADCAST", 8), kind: diagnose.Unknown},
		"a receive":                                {log: timesOut(0, world, 0, 5, "RECV", 8) + isTold(1, 4, 4), kind: diagnose.Unknown, suspects: []int{1}},
		"no group is named": {log: bare(0, 5, "ALLREDUCE") + bare(1, 5, "ALLREDUCE") + bare(2, 5, "BROADCAST"), kind: diagnose.Unknown,
			says: "rank 2 timed out in BROADCAST #5 of 1024 elements"},
		"no group, and a gap": {log: bare(0, 5, "ALLREDUCE") + bare(2, 5, "ALLREDUCE"), kind: diagnose.Unknown, suspects: []int{1}},
		"a restart": {log: earlier(timesOut(1, world, 1, 3, "BROADCAST", 8)+isTold(0, 2, 2)) + waits(0, 1) + isTold(2, 4, 4),
			kind: diagnose.Absent, culprits: []int{2}, says: "earlier timeouts"},
		"across New Year, the newer file first": {log: on("102", waits(0, 2)+isTold(1, 4, 4)) + on("1230", waits(0, 1)+isTold(2, 4, 4)), kind: diagnose.Absent, culprits: []int{1}},
		"one hang across midnight on New Year's Eve": {log: strings.ReplaceAll(waits(0, 1), "1225 22:25:07", "1231 23:59:59") + strings.ReplaceAll(isTold(2, 4, 4), "1225 22:25:07", "101 00:00:01"),
			kind: diagnose.Absent, culprits: []int{2}},
		"of the last hang, only the counters": {log: earlier(waits(0, 1)+isTold(2, 4, 4)) + isTold(0, 9, 7) + isTold(1, 7, 7) + isTold(2, 8, 7), kind: diagnose.Absent, culprits: []int{1}, says: "collective #8"},
		"only the last words of each":         {log: lastLines(waits(0)) + lastLines(waits(1)) + isTold(2, 4, 4), kind: diagnose.Absent, culprits: []int{2}},
		"counters that differ":                {log: isTold(0, 9, 7) + isTold(1, 3, 2) + isTold(2, 7, 7), kind: diagnose.Unknown, suspects: []int{2}},
		"only the signal":                     {log: isTold(1, 4, 4) + isTold(2, 4, 4), kind: diagnose.Unknown, says: "rank 0 raised the alarm"},
		"the idle one raised the alarm":       {log: waits(1, 2) + isTold(0, 4, 4), kind: diagnose.Unknown, suspects: []int{0}},
		"the last rank logged only at first":  {log: earlier(prefix(3)) + "a warning\n" + waits(0, 1, 2), kind: diagnose.Unknown, suspects: []int{3}},
		"the lines of one rank in many":       {log: waits(6), kind: diagnose.Unknown, says: "nothing is known of 6 members"},

		"Ray folds the rest":                   {log: waits(0) + isTold(3, 4, 4) + folded(3, waits(4)), kind: diagnose.Absent, culprits: []int{3}},
		"Ray folds all but one":                {log: waits(0) + folded(3, waits(4)), kind: diagnose.Unknown, says: "Ray has left out 2"},
		"Ray keeps another's counters":         {log: waits(0) + isTold(1, 4, 4) + folded(2, prefix(3)+work(3, 5, "ALLREDUCE", 1024)), kind: diagnose.Absent, culprits: []int{1}},
		"sizes show that all arrived":          {log: gathers(3, world, 0, 1, 2), kind: diagnose.Transport, says: "3 members"},
		"sizes show one more":                  {log: gathers(4, world, 0, 1, 2), kind: diagnose.Unknown, suspects: []int{3}},
		"sizes of a strided group":             {log: gathers(3, subgroup, 1, 5), kind: diagnose.Unknown, suspects: []int{9}},
		"a whole group of a larger job":        {log: gathers(2, subgroup, 2, 3), kind: diagnose.Unknown},
		"one outside a group's timeouts":       {log: timesOut(0, subgroup, 0, 9, "ALLREDUCE", 8) + timesOut(1, subgroup, 1, 9, "ALLREDUCE", 8) + isTold(2, 4, 4), kind: diagnose.Unknown, suspects: []int{2}},
		"a group's ranks with no prefix":       {log: withoutRanks(timesOut(0, subgroup, 0, 9, "ALLREDUCE", 8) + timesOut(1, subgroup, 1, 9, "ALLREDUCE", 8) + timesOut(2, subgroup, 2, 9, "REDUCE", 8)), kind: diagnose.Unknown},
		"a cycle that rests on a missing line": {log: waits(0, 1, 2) + isTold(3, 4, 4) + timesOut(3, subgroup, 3, 9, "ALLREDUCE", 8), kind: diagnose.Unknown},
		"one is far behind":                    {log: waits(1) + timesOut(0, world, 0, 70, "ALLREDUCE", 1024) + timesOut(2, world, 2, 71, "ALLREDUCE", 1024), kind: diagnose.Mismatch, culprits: []int{1}, says: "from #1 to #5"},
		"one is a step behind":                 {log: waits(1) + timesOut(0, world, 0, 6, "ALLREDUCE", 1024) + timesOut(2, world, 2, 6, "ALLREDUCE", 1024), kind: diagnose.Unknown},
		"stages of a pipeline": {log: timesOut(0, world, 0, 30, "COALESCED", 0) + timesOut(1, world, 1, 58, "COALESCED", 0) + timesOut(2, world, 2, 29, "COALESCED", 0),
			kind: diagnose.Unknown, says: "rank 1 timed out in COALESCED #58"},
		"one batch lacks a rank": {log: timesOut(0, world, 0, 30, "COALESCED", 0) + timesOut(2, world, 2, 30, "COALESCED", 0), kind: diagnose.Unknown, suspects: []int{1}},

		"a desync report":             {log: waits(0) + desync(0, 0, "0, 1, 2", "3"), kind: diagnose.Absent, culprits: []int{3}},
		"a desync report that is cut": {log: waits(0) + strings.Split(desync(0, 0, "0, 1, 2", "3"), "Snapshot")[0], kind: diagnose.Unknown, suspects: []int{3}},
		"counters that are cut":       {log: waits(0, 2) + isTold(1, 4, 4)[:160] + "\n", kind: diagnose.Unknown, suspects: []int{1}, says: "cut short"},
		"a desync report alone":       {log: desync(0, 0, "0, 1, 2", "3"), kind: diagnose.Unknown, suspects: []int{3}},
		"a subgroup's desync report":  {log: timesOut(4, subgroup, 1, 5, "ALLREDUCE", 8) + desync(4, 1, "1", "0"), kind: diagnose.Unknown, says: "names rank 0, as counted in group"},
		"a GPU has not begun its own": {log: waits(0, 1, 2) + desync(0, 0, "0, 2", "1"), kind: diagnose.DeviceStall, culprits: []int{1}},

		"a traceback":                      {log: raises(3, "ValueError: no such label") + waits(0, 1, 2), kind: diagnose.ExitedRank, culprits: []int{3}, says: "at /work/data.py:18: ValueError: no such label"},
		"a traceback, and a subgroup":      {log: raises(0, "KeyError: 7") + timesOut(3, subgroup, 1, 9, "ALLREDUCE", 8), kind: diagnose.ExitedRank, culprits: []int{0}},
		"an error in cleaning up":          {log: raises(2, "MemoryError") + chained(2) + raises(2, echoed) + waits(0, 1), kind: diagnose.ExitedRank, culprits: []int{2}, says: "MemoryError"},
		"a victim's traceback":             {log: raises(1, echoed) + chained(1) + raises(1, "OSError: no log") + waits(0, 2), kind: diagnose.Unknown, suspects: []int{1}},
		"a traceback, and only its echoes": {log: raises(0, echoed) + raises(2, "KeyError: 7") + raises(1, echoed), kind: diagnose.ExitedRank, culprits: []int{2}},
		"a traceback between two hangs":    {log: earlier(waits(0, 1, 2)) + raises(2, "KeyError: 7") + waits(0, 1), kind: diagnose.ExitedRank, culprits: []int{2}},
		"an interruption":                  {log: raises(1, "KeyboardInterrupt") + waits(0, 2), kind: diagnose.Unknown, suspects: []int{1}},
		"Ray folds a log's tail":           {log: isTold(0, 5, 4) + folded(2, isTold(3, 5, 4)), kind: diagnose.Unknown},
		"a traceback after the signal":     {log: waits(0, 1) + isTold(2, 4, 4) + raises(2, "OSError: gone"), kind: diagnose.Absent, culprits: []int{2}},
		"a traceback of an earlier start":  {log: raises(2, "KeyError: 7") + earlier("W1225 22:25:07.100000 71 api.py:900] Sending process 80 closing signal SIGTERM\n") + waits(0, 1) + isTold(2, 4, 4), kind: diagnose.Absent, culprits: []int{2}},
		"a traceback before a restart":     {log: raises(1, "KeyError: 7") + "2/3 attempts left; will restart worker group\n" + waits(0, 2), kind: diagnose.Unknown, suspects: []int{1}},
		"a traceback, then a timeout":      {log: raises(1, "KeyError: 7") + waits(0, 1) + isTold(2, 4, 4), kind: diagnose.Absent, culprits: []int{2}},
		"a kernel's fault": {log: prefix(1) + "[" + world + " Rank 1] Process group watchdog thread terminated with exception: CUDA error: misaligned address\n" + waits(0, 2),
			kind: diagnose.DeviceFault, culprits: []int{1}, says: "misaligned address"},

		"the stacks of two sides": {log: waits(0) + stack(0, 30) + waits(1) + stack(1, 30) + timesOut(2, world, 2, 5, "REDUCE", 4) + stack(2, 77),
			kind: diagnose.Mismatch, culprits: []int{2}, says: "on rank 2, called at /work/loop.py:77 in fit"},
	} {
		t.Run(name, func(t *testing.T) {
			hang := assemble(t, "step 1 loss 2.3\n"+c.log)
			v := report.Verdict(diagnose.Explain(hang.Inputs))
			text := report.Text(v) + strings.Join(hang.Notes, "\n")
			assert.Equal(t, c.kind, v.Kind, text)
			assert.Equal(t, c.culprits, ranksOf(v.Culprits), text)
			assert.Equal(t, c.suspects, ranksOf(v.Suspects), text)
			assert.Contains(t, text, c.says)
		})
	}
}

func FuzzLog(f *testing.F) {
	f.Add(waits(0) + isTold(1, 4, 4) + bare(2, 5, "SEND"))
	f.Add(raises(1, "KeyError: 7") + gathers(4, subgroup, 0, 2) + stack(0, 3) + desync(0, 0, "0, 1", "2") + folded(2, waits(3)))
	f.Fuzz(func(t *testing.T, log string) {
		if hang := assemble(t, log); hang != nil {
			assert.NotEqual(t, diagnose.Healthy, report.Verdict(diagnose.Explain(hang.Inputs)).Kind)
		}
	})
}
