package torchlog

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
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

// bare is all that PyTorch 2.1 prints.
func bare(rank, seq int, operation string) string {
	return "[E ProcessGroupNCCL.cpp:475] " + work(rank, seq, operation, 1024)
}

func ranksOf(culprits []diagnose.Culprit) (ranks []int) {
	for _, c := range culprits {
		ranks = append(ranks, *c.Rank)
	}
	return ranks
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
		"a late rank waits too": {log: waits(0, 1) + isTold(2, 4, 4) + isTold(3, 4, 4) + timesOut(2, "PG ID 1 PG GUID 2", 0, 9, "ALLREDUCE", 8),
			kind: diagnose.Unknown, suspects: []int{3}},
		"one waits for all the others":             {log: waits(1) + isTold(0, 4, 4) + isTold(2, 4, 4), kind: diagnose.Unknown, suspects: []int{0, 2}},
		"a counter of transfers":                   {log: waits(0, 1) + isTold(2, 2, 2), kind: diagnose.Unknown},
		"ranks disagree":                           {log: waits(0, 2) + timesOut(1, world, 1, 5, "BROADCAST", 1024), kind: diagnose.Mismatch, culprits: []int{1}},
		"a third does not say which side it is on": {log: waits(0) + timesOut(1, world, 1, 5, "ALLREDUCE", 7) + isTold(2, 7, 4), kind: diagnose.Mismatch, suspects: []int{0, 1}},
		"other groups may differ":                  {log: waits(0, 1) + timesOut(2, "PG ID 1 PG GUID 2", 0, 5, "BROADCAST", 8), kind: diagnose.Unknown},
		"a receive":                                {log: timesOut(0, world, 0, 5, "RECV", 8) + isTold(1, 4, 4), kind: diagnose.Unknown},
		"no group is named": {log: bare(0, 5, "ALLREDUCE") + bare(1, 5, "ALLREDUCE") + bare(2, 5, "BROADCAST"), kind: diagnose.Unknown,
			says: "rank 2 timed out in BROADCAST #5 of 1024 elements"},
		"no group, and a gap": {log: bare(0, 5, "ALLREDUCE") + bare(2, 5, "ALLREDUCE"), kind: diagnose.Unknown, suspects: []int{1}},
		"a restart": {log: earlier(timesOut(1, world, 1, 3, "BROADCAST", 8)+isTold(0, 2, 2)) + waits(0, 1) + isTold(2, 4, 4),
			kind: diagnose.Absent, culprits: []int{2}, says: "earlier timeouts"},
	} {
		t.Run(name, func(t *testing.T) {
			lines, err := Scan(bufio.NewReader(strings.NewReader("step 1 loss 2.3\n" + c.log)))
			require.NoError(t, err)
			inputs, notes := Assemble(lines)
			v := report.Verdict(diagnose.Diagnose(inputs))
			text := report.Text(v) + strings.Join(notes, "\n")
			assert.Equal(t, c.kind, v.Kind, text)
			assert.Equal(t, c.culprits, ranksOf(v.Culprits), text)
			assert.Equal(t, c.suspects, ranksOf(v.Suspects), text)
			assert.Contains(t, text, c.says)
		})
	}
}

func FuzzLog(f *testing.F) {
	f.Add(waits(0) + isTold(1, 4, 4) + bare(2, 5, "SEND"))
	f.Fuzz(func(t *testing.T, log string) {
		lines, err := Scan(bufio.NewReader(strings.NewReader(log)))
		require.NoError(t, err)
		inputs, _ := Assemble(lines)
		v := report.Verdict(diagnose.Explain(inputs))
		assert.NotEqual(t, diagnose.Healthy, v.Kind)
	})
}
