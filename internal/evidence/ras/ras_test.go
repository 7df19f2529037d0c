package ras_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/evidence/ras"
)

// text is a report on one communicator of six ranks.
func text(trouble, errors, warnings string) string {
	return `NCCL version 2.27.5 compiled with CUDA 12.9
CUDA runtime version 12090, driver version 12080

Job summary
===========

  Nodes  Processes         GPUs  Processes     GPUs
(total)   per node  per process    (total)  (total)
      2          3            1          6        6

Communicators... (0.01s)
=============

Group     Comms     Nodes     Ranks     Ranks     Ranks    Status  Errors
    #  in group  per comm  per node  per comm  in group
    0         1         2         3         6         6   RUNNING  ` + trouble + "\n\nErrors\n======\n\n" + errors + "Warnings\n========\n\n" + warnings
}

const (
	mismatch  = "#0-0 (00c0ffee00c0ffee) MISMATCH\n"
	oneBehind = mismatch + `  Communicator ranks have different AllGather operation counts
  5 ranks have launched up to operation 73
  Rank 4 has launched up to operation 72 -- GPU 1 (NVML 5) managed by process 9104 on node 10.1.0.2

`
)

// inJSON takes each communicator as its members, such as "3:7,1" for global rank 3 with 7 all-reduces and 1 broadcast, or "3:gone".
func inJSON(communicators ...string) string {
	var all []string
	for hash, members := range communicators {
		var present, missing []string
		for rank, member := range strings.Fields(members) {
			global, counts, _ := strings.Cut(member, ":")
			reduces, broadcasts, _ := strings.Cut(counts, ",")
			who := fmt.Sprintf(`{"rank": %d, "host": "10.1.0.1", "pid": 910%s, "cuda_dev": %[2]s, "nvml_dev": %[2]s, `, rank, global)
			if counts == "gone" {
				missing = append(missing, who+`"status": {"unresponsive": true, "considered_dead": false}}`)
			} else {
				present = append(present, who+`"status": {"init_state": 0, "async_error": 0}, "collective_counts": {"Broadcast": `+broadcasts+`, "AllReduce": `+reduces+`}}`)
			}
		}
		all = append(all, fmt.Sprintf(`{"hash": "0xa%d", "size": %d, "ranks": [%s], "missing_ranks": [%s]}`,
			hash, len(present)+len(missing), strings.Join(present, ","), strings.Join(missing, ",")))
	}
	return fmt.Sprintf(`{"nccl_version": "2.29.2", "communicators_count": %d, "communicators": [%s], "ras": {"timeouts_count": 0}}`, len(all), strings.Join(all, ","))
}

func ranksOf(named []diagnose.Culprit) (ranks []int) {
	for _, c := range named {
		ranks = append(ranks, *c.Rank)
	}
	return ranks
}

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		report             string
		culprits, suspects []int
		note               string
	}{
		"in step":                    {text("OK", "", ""), nil, nil, "launched the same"},
		"one behind":                 {text("MISMATCH", "", oneBehind), nil, []int{4}, "rank 4 launched 72 of AllGather"},
		"under srun's labels":        {strings.ReplaceAll(text("MISMATCH", "", oneBehind), "\n", "\r\n0: "), nil, []int{4}, "ranks 0-3, 5 launched 73"},
		"the last of two":            {text("MISMATCH", "", strings.ReplaceAll(oneBehind, "Rank 4", "Rank 1")) + text("MISMATCH", "", oneBehind), nil, []int{4}, "rank 4 launched 72"},
		"counts of any collective":   {text("MISMATCH", "", strings.ReplaceAll(oneBehind, "AllGather", "collective")), nil, []int{4}, "72 of collective"},
		"halves, which go unnamed":   {text("MISMATCH", "", mismatch+"  Communicator ranks have different Reduce operation counts\n  3 ranks have launched up to operation 2\n  3 ranks have not launched any operations\n"), nil, nil, "3 ranks have launched 0 of Reduce"},
		"an error":                   {text("ERROR", "#0-0 (00c0ffee00c0ffee) ERROR\n  Asynchronous error on 1 rank\n  Rank 1 reported Remote process error -- GPU 1 managed by process 9101 on node 10.1.0.1\n\n", ""), nil, nil, "rank 1 reported: Remote process error"},
		"a list of missing ranks":    {text("INCOMPLETE", "#0-0 (00c0ffee00c0ffee) INCOMPLETE\n  Missing communicator data from 2 ranks\n  The missing ranks: 0,3\n\n", ""), nil, []int{0, 3}, "INCOMPLETE"},
		"cut off, and its victim":    {text("INCOMPLETE,MISMATCH", "DEAD\n  1 job process is considered dead (unreachable via the RAS network)\n  Process 9102 on node 10.1.0.1 managing GPU 2\n\n#0-0 (00c0ffee00c0ffee) INCOMPLETE\n  Missing communicator data from 1 rank\n  Rank 2 -- GPU 2 managed by process 9102 on node 10.1.0.1\n\n", strings.ReplaceAll(oneBehind, "5 ranks", "4 ranks")), nil, []int{2}, "pid 9102 on 10.1.0.1 does not answer"},
		"JSON, in step":              {inJSON("0:5,1 1:5,1"), nil, nil, "launched the same"},
		"JSON, after the answer OK":  {"OK\n" + inJSON("0:5,1 1:4,1 2:6,2"), nil, []int{1}, "rank 1 launched 4 of AllReduce"},
		"JSON, with its keys sorted": {strings.Replace(strings.Replace(inJSON("0:5,1 1:4,1"), `"communicators_count": 1, `, "", 1), `"ras"`, `"communicators_count": 1, "ras"`, 1), nil, []int{1}, "rank 1 launched 4"},
		"a log goes on after it":     {text("MISMATCH", "", oneBehind) + "[Rank 0] saving\n", nil, []int{4}, "rank 4 launched 72"},
		"JSON, through a subgroup":   {inJSON("0:9,0 1:9,0 2:8,0 3:8,0", "2:4,0 3:3,0"), nil, []int{3}, "communicator a1"},
		"JSON, another call instead": {inJSON("0:5,1 1:4,2 2:5,1"), []int{1}, nil, "rank 1 launched 2 of Broadcast"},
		"JSON, one does not answer":  {inJSON("0:5,0 1:4,0 2:gone"), nil, []int{2}, "pid 9102"},
	} {
		t.Run(name, func(t *testing.T) {
			r, err := ras.Parse([]byte(c.report))
			require.NoError(t, err)
			v := report.Verdict(diagnose.Diagnose(r.Inputs()))
			require.NotEqual(t, diagnose.Healthy, v.Kind)
			require.Equal(t, c.culprits, ranksOf(v.Culprits), v.Summary)
			require.Equal(t, c.suspects, ranksOf(v.Suspects), v.Summary)
			require.Contains(t, strings.Join(r.Notes(), "\n"), c.note)
		})
	}
}

func TestAnExcerptNamesTheProcessAndNoGlobalRank(t *testing.T) {
	r, err := ras.Parse([]byte(oneBehind))
	require.NoError(t, err)
	require.Equal(t, []ras.Process{{Host: "10.1.0.2", PID: 9104}}, r.Processes())
	suspects := report.Verdict(diagnose.Diagnose(r.Inputs())).Suspects
	require.Len(t, suspects, 1)
	require.Equal(t, []any{(*int)(nil), 4, 9104, 1}, []any{suspects[0].Rank, *suspects[0].GroupRank, suspects[0].PID, *suspects[0].GPU})
}

func TestRefusals(t *testing.T) {
	whole := text("MISMATCH", "", oneBehind)
	for input, reason := range map[string]string{
		"step 4 loss 0.1":                        "not a report",
		whole[:strings.Index(whole, "Warnings")]: "cut off",
		inJSON("0:5,1 1:5,1")[:120]:              "cut off",
		strings.Replace(inJSON("0:5,1 1:5,1"), `"size": 2`, `"size": 1`, 1): "has the rank 1",
		strings.Replace(whole, "Rank 4", "Rank 99999999", 1):                "more ranks",
	} {
		_, err := ras.Parse([]byte(input))
		require.ErrorContains(t, err, reason)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(text("MISMATCH", "", oneBehind))
	f.Add(inJSON("0:5,0 1:4,0 2:gone", "0:1,1 1:1,2"))
	f.Fuzz(func(t *testing.T, input string) {
		if r, err := ras.Parse([]byte(input)); err == nil {
			require.NotEmpty(t, r.Notes())
			require.NotEqual(t, diagnose.Healthy, report.Verdict(diagnose.Diagnose(r.Inputs())).Kind)
		}
	})
}

func TestTheJSONOfNCCL228LacksAComma(t *testing.T) {
	r, err := ras.Parse([]byte(`{"communicators_count": 1, "communicators": [{"hash": "0xa", "size": 1, "ranks": [], "missing_ranks": [
		{"rank": 0, "host": "10.0.0.3", "pid": 7, "cuda_dev": 0, "nvml_dev": 0
		"status": {"unresponsive": true, "considered_dead": false}}]}]}`))
	require.NoError(t, err)
	require.Equal(t, []ras.Process{{Host: "10.0.0.3", PID: 7}}, r.Unreachable)
}
