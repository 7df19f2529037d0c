package inspected

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/snapshot"
)

type fact func(*Process)

func line(number int) snapshot.Stack {
	return snapshot.Stack{{Function: "main", File: "/job/train.py", Line: number}}
}

func at(number int, libraries ...string) fact {
	return func(p *Process) { p.Inspection.Stack, p.Libraries = line(number), libraries }
}

func all(facts ...fact) fact {
	return func(p *Process) {
		for _, f := range facts {
			f(p)
		}
	}
}

func cameFrom(number int) fact {
	return func(p *Process) { p.Earlier = []snapshot.Stack{line(number)} }
}

func stuckTo(rank int) fact {
	return func(p *Process) {
		p.Inspection.Network = &snapshot.Network{Stuck: []snapshot.StuckData{{Peer: fmt.Sprint("10.0.0.", rank), Bytes: 8, Retries: 5}}}
	}
}

var (
	onGPU, asleep = at(20, "libcuda.so.580"), at(10, "python3.12")

	inBarrier fact = func(p *Process) {
		p.Inspection.Stack = append(snapshot.Stack{{Function: "barrier", File: "/site-packages/torch/distributed/distributed_c10d.py", Line: 1}}, line(30)...)
	}
	woke       fact = func(p *Process) { p.Woke = true }
	stopped    fact = func(p *Process) { p.Stopped = true }
	unnumbered fact = func(p *Process) { p.Rank, p.WorldSize = snapshot.Unknown, 0 }
	forbidden  fact = func(p *Process) { p.Inspection.NoStack, p.ToAllow = "it may not be read", "Use sudo." }
)

// hostsOf has one for each rank that is not nil.
func hostsOf(ranks ...fact) (hosts []*Host) {
	for rank, facts := range ranks {
		p := Process{Process: snapshot.Process{Host: fmt.Sprint("node", rank), PID: 100 + rank, Rank: rank, WorldSize: len(ranks)}, OwnPID: 100 + rank}
		if p.Addresses = []string{fmt.Sprint("10.0.0.", rank)}; facts != nil {
			facts(&p)
			hosts = append(hosts, &Host{Version: Version, Job: "train", SpanMs: 5000, Processes: []Process{p}})
		}
	}
	return hosts
}

// answer is RAS's, in which a rank with a negative count is unreachable.
func answer(counts ...int) []byte {
	var present, missing []string
	for rank, count := range counts {
		member := fmt.Sprintf(`{"rank": %d, "host": "10.0.0.%[1]d", "pid": %d, `, rank, 100+rank)
		if count < 0 {
			missing = append(missing, member+`"status": {"unresponsive": true}}`)
		} else {
			present = append(present, member+fmt.Sprintf(`"collective_counts": {"AllReduce": %d}}`, count))
		}
	}
	return fmt.Appendf(nil, `{"communicators_count": 1, "communicators": [{"hash": "0xabc", "size": %d, "ranks": [%s], "missing_ranks": [%s]}]}`,
		len(counts), strings.Join(present, ","), strings.Join(missing, ","))
}

func twice(counts ...int) [][]byte { return [][]byte{answer(counts...), answer(counts...)} }

func pids(named []diagnose.Culprit) (pids []int) {
	for _, c := range named {
		pids = append(pids, c.PID)
	}
	return pids
}

func TestVerdicts(t *testing.T) {
	for name, c := range map[string]struct {
		hosts              []*Host
		ras                [][]byte
		culprits, suspects []int
		text               string
	}{
		"stacks alone":              {hosts: hostsOf(onGPU, asleep), suspects: []int{101}, text: "unknown: rank 1 is not seen to wait, and may be what the others wait for; the wait in CUDA does not end on rank 0"},
		"most are late":             {hosts: hostsOf(asleep, inBarrier, asleep), suspects: []int{100, 102}, text: "the wait in barrier does not end on rank 1"},
		"no launcher numbered them": {hosts: hostsOf(all(onGPU, unnumbered), all(asleep, unnumbered)), suspects: []int{101}, text: "pid 101 on node1 is not seen to wait"},
		"the late one is slow":      {hosts: hostsOf(inBarrier, all(asleep, cameFrom(11))), suspects: []int{101}, text: "rank 1 went on meanwhile"},
		"all wait":                  {hosts: hostsOf(inBarrier, inBarrier), text: "although every rank that was seen has called it"},
		"one waits elsewhere":       {hosts: hostsOf(onGPU, onGPU, inBarrier), suspects: []int{102}, text: "has a stack unlike the others'"},
		"none waits":                {hosts: hostsOf(asleep, at(5), at(5)), suspects: []int{100}, text: "ranks 0-2 stood still for 5s, and none is seen to wait"},
		"one host of two":           {hosts: hostsOf(onGPU, nil), text: "on each host of the job"},
		"stopped":                   {hosts: hostsOf(onGPU, all(onGPU, stopped)), culprits: []int{101}, text: "silent: rank 1 got stopped"},
		"all are stopped":           {hosts: hostsOf(all(onGPU, stopped), all(onGPU, stopped)), text: "has stopped ranks 0, 1"},
		"none may be read":          {hosts: hostsOf(forbidden, forbidden), text: "Use sudo."},

		"gloo comes back to one line":       {hosts: hostsOf(all(at(20, "libtorch_cpu.so"), woke), all(at(20, "libtorch_cpu.so"), woke)), text: "the job is moving"},
		"one is caught outside the wait":    {hosts: hostsOf(onGPU, all(asleep, cameFrom(20))), text: "the job is moving"},
		"the counts grow":                   {hosts: hostsOf(onGPU, asleep), ras: [][]byte{answer(5, 4), answer(9, 8)}, text: "the job is moving: RAS's counts grew"},
		"counts and stack agree":            {hosts: hostsOf(onGPU, asleep), ras: twice(5, 4), culprits: []int{101}, text: "absent: rank 1 never issued all_reduce #5"},
		"RAS numbers them":                  {hosts: hostsOf(all(onGPU, unnumbered), all(asleep, unnumbered)), ras: twice(5, 4), culprits: []int{101}, text: "absent: rank 1"},
		"RAS answered once":                 {hosts: hostsOf(onGPU, asleep), ras: twice(5, 4)[:1], suspects: []int{101}, text: "rank 1 never reached"},
		"the one behind may be in CUDA":     {hosts: hostsOf(onGPU, at(10)), ras: twice(5, 4), suspects: []int{101}, text: "cannot be seen from outside"},
		"the one behind is on another host": {hosts: hostsOf(onGPU, nil), ras: twice(5, 4), suspects: []int{101}, text: "it was not inspected"},
		"the one behind waits for a third":  {hosts: hostsOf(onGPU, at(15, "libcuda.so.1"), asleep), ras: twice(5, 4, 4), culprits: []int{102}, text: "absent: rank 2"},
		"equal counts prove nothing":        {hosts: hostsOf(onGPU, asleep, nil), ras: twice(5, 5, 5), suspects: []int{101}, text: "RAS counts no replays"},
		"a stopped rank does not answer":    {hosts: hostsOf(onGPU, all(onGPU, stopped, unnumbered)), ras: twice(5, -1), culprits: []int{101}, text: "silent: rank 1 got stopped"},

		"a dead link":                {hosts: hostsOf(all(onGPU, stuckTo(1)), all(onGPU, stuckTo(2)), onGPU), text: "Take out of service: node1"},
		"a dead link, with RAS":      {hosts: hostsOf(all(onGPU, stuckTo(1)), all(onGPU, stuckTo(2)), onGPU), ras: twice(5, -1, 4), text: "Take out of service: node1"},
		"a dead link, from one host": {hosts: hostsOf(all(onGPU, stuckTo(1)), nil, nil), ras: twice(5, -1, 4), suspects: []int{0}, text: "data is stuck from node0 to 10.0.0.1"},
	} {
		t.Run(name, func(t *testing.T) {
			var err error
			if c.ras != nil {
				c.hosts[0].RAS, err = NewRAS(c.ras...)
				require.NoError(t, err)
			}
			j, err := Assemble(c.hosts)
			require.NoError(t, err)
			v := report.Verdict(diagnose.Explain(j.Inputs))
			j.AddWords(&v)
			text := report.Text(v)
			assert.Equal(t, [][]int{c.culprits, c.suspects}, [][]int{pids(v.Culprits), pids(v.Suspects)}, text)
			assert.Contains(t, text, c.text)
			assert.NotRegexp(t, "watched|the files|mislaid", text)
		})
	}
}

func TestSavedOutputsAreReadAmongOtherLinesOrRefused(t *testing.T) {
	hosts, text := hostsOf(onGPU, asleep), ""
	for _, h := range hosts {
		saved, _ := json.MarshalIndent(map[string]any{"inspected": h}, "", " ")
		text += "srun: a note\r\n" + string(saved)
	}
	read, err := Parse([]byte(text + text))
	require.NoError(t, err)
	j, err := Assemble(read)
	require.NoError(t, err)
	assert.Len(t, j.Inputs, 2, "a second look replaces the first")

	_, err = Parse([]byte(text[:len(text)-40]))
	require.ErrorContains(t, err, "cut off")
	hosts[1].Processes[0].Rank = 0
	_, err = Assemble(hosts)
	require.ErrorContains(t, err, "both rank 0")
	hosts[1].Job = "other"
	_, err = Assemble(hosts)
	require.ErrorContains(t, err, "two jobs")
}
