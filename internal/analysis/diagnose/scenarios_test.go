package diagnose_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	stallMs = 60_000
	takenAt = 1_700_000_000_000
)

// fact is something that is true of a rank.
type fact func(*diagnose.Input)

type rank []fact

// job puts every rank in two groups, "a" and "b", each with four collectives finished.
func job(ranks ...rank) []diagnose.Input {
	var inputs []diagnose.Input
	for number, facts := range ranks {
		view := &snapshot.Snapshot{
			Job: "train", State: snapshot.Running, TakenAt: takenAt, IntervalMs: 5000,
			Process: snapshot.Process{ID: fmt.Sprint("p", number), Host: "node", PID: 100 + number, Rank: number, WorldSize: len(ranks)},
		}
		for _, name := range []string{"a", "b"} {
			view.Groups = append(view.Groups, snapshot.Group{
				ID: name, Name: name, Size: len(ranks), Rank: number, GlobalRank: number, Device: number,
				Members: snapshot.Ranks{{Step: 1, Count: len(ranks)}}, TimeoutMs: 9 * stallMs, Finished: 4, Issued: 4,
			})
		}
		input := diagnose.Input{Snapshot: view, Liveness: diagnose.Alive}
		for _, f := range facts {
			f(&input)
		}
		if input.Snapshot != nil {
			inputs = append(inputs, input)
		}
	}
	return inputs
}

func inGroup(name string, change func(*snapshot.Group)) fact {
	return func(in *diagnose.Input) { change(&in.Snapshot.Groups[name[0]-'a']) }
}

func view(change func(*snapshot.Snapshot)) fact {
	return func(in *diagnose.Input) { change(in.Snapshot) }
}

// pending issues ops as one stalled work.
func pending(group string, state snapshot.WorkState, ops ...snapshot.Op) fact {
	return func(in *diagnose.Input) {
		g := &in.Snapshot.Groups[group[0]-'a']
		work := snapshot.Work{State: state}
		for _, op := range ops {
			switch {
			case !op.Kind.IsTransfer():
				g.Issued++
				op.Seq = g.Issued
			case op.Peer >= 0:
				op.Seq = 1
			}
			work.Ops = append(work.Ops, op)
		}
		if len(g.Pending) == 0 {
			work.AgeMs = stallMs
		}
		if state == snapshot.Replaying || state == snapshot.Reached {
			work.Graph, work.Replay = "decode", 10
		}
		g.Pending = append(g.Pending, work)
		if in.Snapshot.Stall == nil {
			in.Snapshot.Stall = &snapshot.Stall{Group: group, AgeMs: stallMs}
		}
	}
}

func liveness(l diagnose.Liveness, lastSeenMsAgo int64) fact {
	return func(in *diagnose.Input) { in.Liveness, in.Snapshot.TakenAt = l, takenAt-lastSeenMsAgo }
}

func exited(code int) fact {
	return view(func(s *snapshot.Snapshot) { s.State, s.ExitCode, s.TakenAt = snapshot.Exited, &code, takenAt-500 })
}

// aged makes the rank's work younger than warn.
func aged(ms int64) fact {
	return view(func(s *snapshot.Snapshot) {
		s.Stall = nil
		for _, g := range s.Groups {
			for i := range g.Pending {
				g.Pending[i].AgeMs = ms
			}
		}
	})
}

// meeting is a stalled call that makes group "a", or with a number one that splits it.
func meeting(seq uint64) fact {
	return func(in *diagnose.Input) {
		inHostCall(in)
		in.Snapshot.Groups[0].Meetings = []snapshot.Meeting{{Seq: seq, Name: "init", Open: true, AgeMs: stallMs}}
	}
}

func phase(elapsedMs int64) fact {
	return view(func(s *snapshot.Snapshot) {
		s.Phase = &snapshot.Phase{Name: "compiling", BudgetMs: 100_000, ElapsedMs: elapsedMs}
	})
}

func faulted(kind snapshot.FaultKind) fact {
	return view(func(s *snapshot.Snapshot) { s.Faults = []snapshot.Fault{{Kind: kind, Group: "a", Message: "oops"}} })
}

func finished(group string, op snapshot.Op) fact {
	return func(in *diagnose.Input) {
		g := &in.Snapshot.Groups[group[0]-'a']
		g.Finished, g.Issued, op.Seq = g.Finished+1, g.Issued+1, g.Finished+1
		in.Snapshot.Recent = append(in.Snapshot.Recent, snapshot.Entry{Group: group, Op: op})
	}
}

func op(kind snapshot.OpKind, count uint64, dataType string, peer int) snapshot.Op {
	return snapshot.Op{Kind: kind, Count: count, Type: dataType, Peer: peer}
}

func send(peer int) snapshot.Op { return op(snapshot.Send, 8, "float32", peer) }
func recv(peer int) snapshot.Op { return op(snapshot.Recv, 8, "float32", peer) }

func running(ops ...snapshot.Op) fact { return pending("a", snapshot.Started, ops...) }

var (
	sum        = op(snapshot.AllReduce, 8, "float32", -1)
	inA        = running(sum)
	inB        = pending("b", snapshot.Started, sum)
	queuedA    = pending("a", snapshot.Queued, sum)
	queuedB    = pending("b", snapshot.Queued, sum)
	replaying  = pending("a", snapshot.Replaying, sum, sum, sum)
	connecting = pending("a", snapshot.Launching, sum)

	unseen     fact = func(in *diagnose.Input) { in.Snapshot = nil }
	dead            = liveness(diagnose.Dead, 20_000)
	noTimeout       = inGroup("a", func(g *snapshot.Group) { g.TimeoutMs = 0 })
	inHostCall      = view(func(s *snapshot.Snapshot) {
		s.HostCalls, s.Stall = []snapshot.HostCall{{Name: "init", AgeMs: stallMs}}, &snapshot.Stall{AgeMs: stallMs}
	})
)

var (
	inOwnKernel = view(func(s *snapshot.Snapshot) {
		s.GPUWait, s.Stall = &snapshot.HostCall{Name: "cuStreamSynchronize", AgeMs: stallMs}, &snapshot.Stall{AgeMs: stallMs}
	})
	raised = view(func(s *snapshot.Snapshot) {
		s.HostCalls, s.Stall = []snapshot.HostCall{{Name: "destroy_process_group, holding up MemoryError at /job/train.py:12", AgeMs: stallMs}}, &snapshot.Stall{AgeMs: stallMs}
	})
	brokenGPU = view(func(s *snapshot.Snapshot) {
		s.Inspection = &snapshot.Inspection{GPUs: []snapshot.GPU{{Device: s.Process.Rank, BusID: "0000:2A:00.0", Troubles: []string{"Xid 79"}, Broken: true}}}
	})
	// alternating is a history of calls in "a" and "b" in turn.
	alternating fact = func(in *diagnose.Input) {
		for range 8 {
			finished("a", sum)(in)
			finished("b", sum)(in)
		}
	}
	listening fact = func(in *diagnose.Input) {
		pending("b", snapshot.Blocked, recv(0))(in)
		in.Snapshot.Groups[1].Pending[0].Background = true
	}
)

// faultAfter is a device fault that came when the rank's work had stood still for ms.
func faultAfter(ms int64) fact {
	return func(in *diagnose.Input) {
		aged(ms)(in)
		faulted(snapshot.DeviceFault)(in)
	}
}

func quietIn(function string) fact {
	return view(func(s *snapshot.Snapshot) {
		s.Quiet, s.SinceProgressMs = true, stallMs
		s.Inspection = &snapshot.Inspection{Stack: snapshot.Stack{{Function: function, File: "/job/train.py", Line: 7}}}
	})
}

// disputed has the framework record the third collective of "a" as op, made at a line, between two that agree.
func disputed(op snapshot.Op, line int) fact {
	at := func(line int) snapshot.Stack {
		return snapshot.Stack{{Function: "forward", File: "/job/model.py", Line: line}}
	}
	return view(func(s *snapshot.Snapshot) {
		s.Disputed = &snapshot.Disputed{Group: "a", From: 2, Calls: []snapshot.Call{{Op: sum, Seqs: []uint64{2, 4}, Stack: at(5)}, {Op: op, Seqs: []uint64{3}, Stack: at(line)}}}
	})
}

func doing(activity snapshot.Activity) fact {
	return view(func(s *snapshot.Snapshot) { s.Inspection = &snapshot.Inspection{Activity: &activity} })
}

func dumped(kernel string) fact {
	return view(func(s *snapshot.Snapshot) { s.GPUDump = &snapshot.GPUDump{Kernels: []string{kernel}} })
}

func recorded(ops uint64, latest bool) fact {
	return inGroup("a", func(g *snapshot.Group) { g.Recorded, g.Captured = ops, latest })
}

// summed gives the four finished collectives of "a" a digest, which is off from the third.
func summed(off uint32) fact {
	return inGroup("a", func(g *snapshot.Group) {
		g.Digest = &snapshot.Digest{Count: 4}
		for _, sum := range []uint32{4 + off, 3 + off, 2, 1} {
			g.Digest.Append(sum)
		}
	})
}

// calledFrom has PyTorch record the call, made at a line of a library. Before it comes gloo's call of the same size.
func calledFrom(op snapshot.Op, line int) fact {
	stack := func(line int) snapshot.Stack {
		return snapshot.Stack{
			{Function: "wrapper", File: "/site-packages/collwatch/pytorch/_calls.py", Line: 5},
			{Function: "step", File: "/site-packages/trainer/loop.py", Line: line},
			{Function: "main", File: "/job/train.py", Line: 40},
		}
	}
	return view(func(s *snapshot.Snapshot) {
		s.Inspection = &snapshot.Inspection{Calls: []snapshot.Call{{Op: op, OnHost: true, Pending: true, Stack: stack(99)}, {Op: op, Pending: true, Stack: stack(line)}}}
	})
}

func TestScenarios(t *testing.T) {
	exchange := []snapshot.Op{send(0), recv(0), send(1), recv(1), send(2), recv(2)}
	uneven := slices.Clone(exchange)
	uneven[3].Count = 32
	odd := op(snapshot.AllReduce, 7, "float32", -1)
	tearingDown := view(func(s *snapshot.Snapshot) {
		s.HostCalls, s.Stall = []snapshot.HostCall{{Name: "ncclCommDestroy", AgeMs: stallMs, Graphs: []string{"decode"}}}, &snapshot.Stall{AgeMs: stallMs}
	})
	seesLatecomer := view(func(s *snapshot.Snapshot) { s.Latecomers = []snapshot.Process{{Rank: 1, PID: 77, WorldSize: 2}} })
	inOwnGraph := view(func(s *snapshot.Snapshot) { s.Replays = []snapshot.Replay{{Graph: "layer", Number: 3, AgeMs: stallMs}} })
	for name, c := range map[string]struct {
		job      []diagnose.Input
		kind     diagnose.Kind
		culprits []int
		suspects []int
		proven   bool
	}{
		"absent":                 {job: job(rank{inA}, rank{}, rank{inA}), kind: diagnose.Absent, culprits: []int{1}},
		"the majority is absent": {job: job(rank{}, rank{inA}, rank{}), kind: diagnose.Absent, culprits: []int{0, 2}},
		"peers are connecting":   {job: job(rank{connecting}, rank{}), kind: diagnose.Absent, culprits: []int{1}},
		"never registered": {job: job(rank{inA}, rank{view(func(s *snapshot.Snapshot) { s.Groups = nil })}),
			kind: diagnose.Absent, culprits: []int{1}},
		"skipped a call":   {job: job(rank{inA, queuedB}, rank{inB}, rank{inA, queuedB}), kind: diagnose.Absent, culprits: []int{1}},
		"in a host call":   {job: job(rank{inA}, rank{inHostCall}), kind: diagnose.Absent, culprits: []int{1}},
		"host call waits":  {job: job(rank{inA}, rank{inHostCall}, rank{}), kind: diagnose.Absent, culprits: []int{2}},
		"device stall":     {job: job(rank{inA}, rank{queuedA}), kind: diagnose.DeviceStall, culprits: []int{1}},
		"launch is held":   {job: job(rank{inA}, rank{connecting}, rank{inA}), kind: diagnose.DeviceStall, culprits: []int{1}},
		"dead":             {job: job(rank{inA}, rank{finished("b", sum), dead}), kind: diagnose.DeadRank, culprits: []int{1}, proven: true},
		"dead in the call": {job: job(rank{inA}, rank{inA, aged(3), dead}), kind: diagnose.DeadRank, culprits: []int{1}, proven: true},
		"dead before warn": {job: job(rank{inA, aged(1500)}, rank{dead}), kind: diagnose.DeadRank, culprits: []int{1}, proven: true},
		"stopped":          {job: job(rank{inA}, rank{liveness(diagnose.Stopped, 70_000)}), kind: diagnose.SilentRank, culprits: []int{1}},
		"crashed":          {job: job(rank{inA, aged(0)}, rank{exited(1)}), kind: diagnose.ExitedRank, culprits: []int{1}, proven: true},
		"died waiting":     {job: job(rank{inA}, rank{inA, dead}, rank{}), kind: diagnose.Absent, culprits: []int{2}},
		"an NCCL error is an echo": {job: job(rank{faulted(snapshot.NCCLError), exited(1)}, rank{dead}, rank{inA}),
			kind: diagnose.DeadRank, culprits: []int{1}, proven: true},
		"all killed during the stall": {job: job(rank{inA, liveness(diagnose.Dead, 0)}, rank{liveness(diagnose.Dead, 1000)}),
			kind: diagnose.Absent, culprits: []int{1}},
		"a view from before the death": {job: job(rank{inA, aged(1500)}, rank{liveness(diagnose.Dead, 100)}), kind: diagnose.Unknown, suspects: []int{1}},
		"count": {job: job(rank{inA}, rank{running(op(snapshot.AllReduce, 9, "float32", -1))}, rank{inA}),
			kind: diagnose.Mismatch, culprits: []int{1}, proven: true},
		"type, a tie": {job: job(rank{inA}, rank{running(op(snapshot.AllReduce, 8, "float16", -1))}), kind: diagnose.Mismatch, suspects: []int{0, 1}, proven: true},
		"root": {job: job(rank{running(op(snapshot.Broadcast, 8, "", 0))}, rank{running(op(snapshot.Broadcast, 8, "", 0))}, rank{running(op(snapshot.Broadcast, 8, "", 2))}),
			kind: diagnose.Mismatch, culprits: []int{2}, proven: true},
		"the odd one finished": {job: job(rank{inA}, rank{inA}, rank{finished("a", op(snapshot.Broadcast, 8, "float32", 2))}),
			kind: diagnose.Mismatch, culprits: []int{2}, proven: true},
		"a tie that an unseen rank would break": {job: job(rank{inA}, rank{running(op(snapshot.Barrier, 0, "", -1))}, rank{unseen}), kind: diagnose.Mismatch, suspects: []int{0, 1, 2}},
		"against a batch":                       {job: job(rank{inA}, rank{inA}, rank{running(exchange...)}), kind: diagnose.Mismatch, culprits: []int{2}},
		"transfer":                              {job: job(rank{running(send(1))}, rank{running(op(snapshot.Recv, 9, "", 0))}), kind: diagnose.Mismatch, suspects: []int{0, 1}, proven: true},
		"uneven all_to_all": {job: job(rank{running(op(snapshot.AllToAll, 8, "", -1))}, rank{running(op(snapshot.AllToAll, 9, "", -1))}),
			kind: diagnose.Transport},
		"count not stated": {job: job(rank{inA}, rank{running(op(snapshot.AllReduce, 0, "", -1))}), kind: diagnose.Transport},
		"both send first": {job: job(rank{running(send(1)), pending("a", snapshot.Queued, recv(1))}, rank{running(send(0)), pending("a", snapshot.Queued, recv(0))}),
			kind: diagnose.Cycle, suspects: []int{0, 1}, proven: true},
		"both connect first": {job: job(rank{pending("a", snapshot.Launching, send(-1))}, rank{pending("a", snapshot.Launching, send(-1))}),
			kind: diagnose.Cycle, suspects: []int{0, 1}, proven: true},
		"opposite orders":          {job: job(rank{inA, queuedB}, rank{inB, queuedA}), kind: diagnose.Cycle, suspects: []int{0, 1}},
		"the hosts could break it": {job: job(rank{inA}, rank{inB}), kind: diagnose.Cycle, suspects: []int{0, 1}},
		"one has not passed warn":  {job: job(rank{inA, queuedB}, rank{inB, queuedA, aged(40_000)}), kind: diagnose.Cycle, suspects: []int{0, 1}},
		"a bystander": {job: job(rank{running(send(1))}, rank{running(send(0))}, rank{running(recv(1))}),
			kind: diagnose.Cycle, suspects: []int{0, 1}},
		"a receive posted early":               {job: job(rank{running(recv(1))}, rank{running(recv(0))}), kind: diagnose.Unknown, suspects: []int{0, 1}},
		"a receive posted before a collective": {job: job(rank{running(recv(1))}, rank{inB}), kind: diagnose.Unknown, suspects: []int{0, 1}},
		"unseen beside a culprit":              {job: job(rank{inA}, rank{}, rank{unseen}), kind: diagnose.Absent, culprits: []int{1}},
		"chain":                                {job: job(rank{running(recv(1)), queuedB}, rank{running(recv(2)), queuedB}, rank{}, rank{inB}), kind: diagnose.Absent, culprits: []int{2}},
		"a link is only slow":                  {job: job(rank{running(recv(1))}, rank{running(recv(2)), aged(5)}, rank{}), kind: diagnose.Unknown},
		"a link is unwatched":                  {job: job(rank{inA}, rank{inGroup("b", func(g *snapshot.Group) { g.Unwatched = "full" })}), kind: diagnose.Unknown, suspects: []int{1}},
		"a peer is not known":                  {job: job(rank{running(recv(-1))}, rank{}, rank{}), kind: diagnose.Unknown},
		"a batch lacks one":                    {job: job(rank{running(exchange...)}, rank{}, rank{running(exchange...)}), kind: diagnose.Absent, culprits: []int{1}},
		"capturing":                            {job: job(rank{inA}, rank{inGroup("a", func(g *snapshot.Group) { g.Captured = true })}), kind: diagnose.Capturing, culprits: []int{1}},
		"transport":                            {job: job(rank{inA, queuedB}, rank{inA, queuedB}), kind: diagnose.Transport},
		"the last only arrived":                {job: job(rank{inA}, rank{inA, aged(5)}), kind: diagnose.Unknown},
		"one more barrier":                     {job: job(rank{exited(0)}, rank{inA, aged(1000)}, rank{exited(0)}), kind: diagnose.ExtraCall, culprits: []int{1}, proven: true},
		"a peer is still going":                {job: job(rank{exited(0)}, rank{inA, aged(1000)}, rank{}), kind: diagnose.Healthy},
		"one left early":                       {job: job(rank{exited(0)}, rank{inA, aged(1000)}, rank{inA, aged(1000)}), kind: diagnose.ExitedRank, culprits: []int{0}, proven: true},
		"the peer did its part":                {job: job(rank{finished("a", sum), exited(0)}, rank{inA, aged(2000)}), kind: diagnose.Healthy},
		"device fault":                         {job: job(rank{inA}, rank{inA, faulted(snapshot.DeviceFault)}), kind: diagnose.DeviceFault, culprits: []int{1}},
		"unseen":                               {job: job(rank{inA}, rank{unseen}), kind: diagnose.Unknown, suspects: []int{1}},
		"turned off":                           {job: job(rank{inA}, rank{view(func(s *snapshot.Snapshot) { s.State = snapshot.Off }), dead}), kind: diagnose.Unknown},
		"creation":                             {job: job(rank{inHostCall}, rank{inHostCall}, rank{}), kind: diagnose.Unknown, suspects: []int{2}},
		"within budget":                        {job: job(rank{inA}, rank{phase(70_000)}), kind: diagnose.InPhase},
		"overrun":                              {job: job(rank{inA}, rank{phase(100_001)}), kind: diagnose.PhaseOverrun, culprits: []int{1}},
		"and a real culprit":                   {job: job(rank{inA}, rank{phase(70_000)}, rank{}), kind: diagnose.Absent, culprits: []int{2}},
		"no timeout":                           {job: job(rank{running(recv(1)), aged(1e7), noTimeout}, rank{exited(0)}), kind: diagnose.Healthy},
		"skipped a replay": {job: job(rank{replaying}, rank{inGroup("a", func(g *snapshot.Group) { g.Captured = true })}),
			kind: diagnose.Absent, culprits: []int{1}},
		"last work was replayed": {job: job(rank{inB}, rank{finished("a", sum), inGroup("a", func(g *snapshot.Group) { g.Finished, g.Issued = 9, 9 })}),
			kind: diagnose.Absent, culprits: []int{1}},
		"eager against a replay": {job: job(rank{replaying}, rank{finished("a", sum), inA}), kind: diagnose.Unknown},
		"the idle rank's progress timeout comes first": {job: job(rank{inA, view(func(s *snapshot.Snapshot) { s.Stall = nil })}, rank{view(func(s *snapshot.Snapshot) {
			s.Idleness, s.Stall = &snapshot.Idleness{AgeMs: stallMs, TimeoutMs: stallMs}, &snapshot.Stall{AgeMs: stallMs, TimedOut: true}
		})}), kind: diagnose.Absent, culprits: []int{1}},
		"an eager stage in a ring of replays": {job: job(
			rank{pending("a", snapshot.Replaying, send(1), recv(2))},
			rank{running(recv(0)), pending("a", snapshot.Queued, send(2)), inGroup("a", func(g *snapshot.Group) {
				g.Pending[0].Ops[0].Seq, g.Links = 2, []snapshot.Link{{Peer: 0, RecvsFinished: 1, RecvsIssued: 2}}
			})},
			rank{pending("a", snapshot.Replaying, recv(1), send(0))}), kind: diagnose.Unknown, suspects: []int{1, 2}},
		"an extra call, some calls ago": {job: job(
			rank{finished("a", sum), finished("a", sum)}, rank{finished("a", odd), finished("a", sum), inA}, rank{finished("a", sum), finished("a", sum)}),
			kind: diagnose.Mismatch, culprits: []int{1}},
		"equal bytes are no mismatch": {job: job(rank{running(op(snapshot.AllGather, 8, "float32", -1))}, rank{running(op(snapshot.AllGather, 32, "uint8", -1))}),
			kind: diagnose.Transport},
		"splits differ": {job: job(rank{running(exchange...)}, rank{running(exchange...)}, rank{running(uneven...)}),
			kind: diagnose.Mismatch, suspects: []int{1, 2}, proven: true},
		"the launcher ended its peers": {job: job(rank{inA, aged(100), liveness(diagnose.Dead, 400)}, rank{exited(1)}, rank{inA, aged(100), liveness(diagnose.Dead, 400)}),
			kind: diagnose.ExitedRank, culprits: []int{1}, proven: true},
		"a crash that nobody waited for": {job: job(rank{dead}, rank{exited(1)}), kind: diagnose.Unknown, suspects: []int{1}},
		"a graph holds the communicator": {job: job(rank{tearingDown}, rank{tearingDown}), kind: diagnose.Unknown},
		"every rank is silent":           {job: job(rank{liveness(diagnose.Silent, 90_000)}, rank{liveness(diagnose.Silent, 90_000)}), kind: diagnose.Unknown},
		"a rank is missing":              {job: job(rank{}, rank{unseen}), kind: diagnose.Unknown},
		"one of two finished first":      {job: job(rank{inA}, rank{exited(0)}), kind: diagnose.Unknown, suspects: []int{0, 1}, proven: true},
		"a group is unwatched": {job: job(rank{}, rank{inGroup("b", func(g *snapshot.Group) { g.Unwatched = "GPU 1 cannot be polled" })}),
			kind: diagnose.Unknown},
		"late for creation":                  {job: job(rank{meeting(0)}, rank{view(func(s *snapshot.Snapshot) { s.Groups = nil })}), kind: diagnose.Absent, culprits: []int{1}},
		"late on another host":               {job: job(rank{meeting(0)}, rank{unseen}), kind: diagnose.Unknown, suspects: []int{1}},
		"late with no watchdog":              {job: job(rank{meeting(0), seesLatecomer}, rank{unseen}), kind: diagnose.Absent, culprits: []int{1}},
		"slow, and then launching":           {job: job(rank{inA, aged(100), inHostCall}, rank{connecting, aged(100), inHostCall}), kind: diagnose.Unknown},
		"late for a split":                   {job: job(rank{meeting(1)}, rank{}, rank{meeting(1)}), kind: diagnose.Absent, culprits: []int{1}},
		"stuck in a graph, with work queued": {job: job(rank{queuedA, inOwnGraph}, rank{}), kind: diagnose.Absent, culprits: []int{1}},
		"counts may be too low for transport": {job: job(rank{inA}, rank{inA, inGroup("a", func(g *snapshot.Group) { g.Unwatched = "a new call" })}),
			kind: diagnose.Unknown},
		"kernels of the program's own wait for a sleeper": {job: job(rank{queuedA}, rank{}, rank{queuedA}), kind: diagnose.Absent, culprits: []int{1}},
		"the same, with nothing queued":                   {job: job(rank{inOwnKernel}, rank{}, rank{inOwnKernel}), kind: diagnose.Unknown, suspects: []int{1}},
		"the same, for a rank in a phase":                 {job: job(rank{queuedA}, rank{phase(70_000)}), kind: diagnose.InPhase},
		"the same, for a dead rank":                       {job: job(rank{queuedA}, rank{dead}), kind: diagnose.DeadRank, culprits: []int{1}},
		"a stuck GPU beside an unseen rank":               {job: job(rank{queuedA}, rank{unseen}), kind: diagnose.Unknown, suspects: []int{0}},
		"every GPU is stuck":                              {job: job(rank{queuedA}, rank{queuedA}), kind: diagnose.Unknown, suspects: []int{0, 1}},
		"dumps show which kernel waits": {job: job(rank{inOwnKernel, dumped("cross_device_reduce")}, rank{inOwnKernel, dumped("spin")}),
			kind: diagnose.DeviceStall, culprits: []int{1}},
		"a broken GPU waits for nobody": {job: job(rank{queuedA, brokenGPU}, rank{queuedA}), kind: diagnose.DeviceStall, culprits: []int{0}},
		"peers fault after a death": {job: job(rank{inA, faultAfter(100)}, rank{liveness(diagnose.Dead, 300)}, rank{inA, faultAfter(100)}),
			kind: diagnose.DeadRank, culprits: []int{1}},
		"peers give up on a sleeper":                             {job: job(rank{queuedA, faultAfter(30_000)}, rank{}, rank{queuedA, faultAfter(30_000)}), kind: diagnose.Absent, culprits: []int{1}},
		"a fault beside a rank that is a little late":            {job: job(rank{queuedA, faultAfter(200)}, rank{}), kind: diagnose.DeviceFault, culprits: []int{0}},
		"faults at one moment":                                   {job: job(rank{inA, faultAfter(100)}, rank{inA, faultAfter(100)}), kind: diagnose.DeviceFault, suspects: []int{0, 1}},
		"one takes two groups in another order":                  {job: job(rank{inA, queuedB}, rank{inB, queuedA}, rank{inA, queuedB}), kind: diagnose.Cycle, culprits: []int{1}},
		"one skips its backward pass":                            {job: job(rank{inA}, rank{inA}, rank{inB}), kind: diagnose.Cycle, culprits: []int{2}},
		"on a tie, one has left its pattern":                     {job: job(rank{alternating, inA, queuedB}, rank{alternating, inB, queuedA}), kind: diagnose.Cycle, suspects: []int{1, 0}},
		"on a tie, one count is new":                             {job: job(rank{alternating, inA}, rank{alternating, running(odd)}), kind: diagnose.Mismatch, suspects: []int{1, 0}, proven: true},
		"one leaves out its transfers":                           {job: job(rank{running(exchange...), queuedB}, rank{running(exchange...), queuedB}, rank{inB}), kind: diagnose.Absent, culprits: []int{2}},
		"a call of its own, beside a kernel that waits":          {job: job(rank{alternating, inOwnKernel}, rank{alternating, running(odd)}), kind: diagnose.Unknown, suspects: []int{1, 0}},
		"a mismatch, and then a hang in a replay":                {job: job(rank{summed(0), replaying}, rank{summed(1), replaying}, rank{summed(0), replaying}), kind: diagnose.Mismatch, culprits: []int{1}},
		"a loader hangs after all have captured":                 {job: job(rank{inA, recorded(3, false)}, rank{recorded(3, true)}), kind: diagnose.Absent, culprits: []int{1}},
		"only one has captured":                                  {job: job(rank{inA, recorded(3, false)}, rank{recorded(4, true)}), kind: diagnose.Capturing, culprits: []int{1}},
		"a sleeper has a listener":                               {job: job(rank{inA}, rank{listening}), kind: diagnose.Absent, culprits: []int{1}},
		"only a listener waits":                                  {job: job(rank{}, rank{listening}), kind: diagnose.Unknown},
		"a host falls silent":                                    {job: job(rank{inA}, rank{liveness(diagnose.Silent, 60_000)}, rank{liveness(diagnose.Silent, 60_000)}), kind: diagnose.SilentRank, suspects: []int{1, 2}},
		"lines differ in a library":                              {job: job(rank{inA, calledFrom(sum, 10)}, rank{running(odd), calledFrom(odd, 12)}, rank{inA, calledFrom(sum, 10)}), kind: diagnose.Mismatch, culprits: []int{1}, proven: true},
		"lines of a cycle":                                       {job: job(rank{inA, calledFrom(sum, 10)}, rank{inB, calledFrom(sum, 12)}), kind: diagnose.Cycle, suspects: []int{0, 1}},
		"an exception is held up by the teardown":                {job: job(rank{inA}, rank{raised}), kind: diagnose.ExitedRank, culprits: []int{1}},
		"every rank is quiet":                                    {job: job(rank{quietIn("load")}, rank{quietIn("save")}, rank{quietIn("load")}), kind: diagnose.Unknown, suspects: []int{1}},
		"quiet in two places":                                    {job: job(rank{quietIn("load")}, rank{quietIn("save")}), kind: diagnose.Unknown},
		"a slow last save":                                       {job: job(rank{quietIn("save")}, rank{exited(0)}), kind: diagnose.Healthy},
		"one rank is quiet":                                      {job: job(rank{quietIn("load")}, rank{}), kind: diagnose.Healthy},
		"the lines of calls that digests tell apart":             {job: job(rank{summed(0), replaying, disputed(sum, 10)}, rank{summed(1), replaying, disputed(odd, 12)}, rank{summed(0), replaying}), kind: diagnose.Mismatch, culprits: []int{1}},
		"a kernel gives up on a peer that is past the same mark": {job: job(rank{pending("a", snapshot.Reached, sum), faultAfter(30_000)}, rank{pending("a", snapshot.Reached, sum)}), kind: diagnose.Unknown, suspects: []int{1, 0}},
		"two sleepers have listeners from the start":             {job: job(rank{inA}, rank{pending("b", snapshot.Blocked, recv(0))}, rank{pending("b", snapshot.Blocked, recv(0))}), kind: diagnose.Cycle, suspects: []int{1, 2, 0}},
		"a kernel waits for a sleeper that has a listener":       {job: job(rank{inOwnKernel}, rank{pending("b", snapshot.Blocked, recv(0))}), kind: diagnose.Unknown, suspects: []int{0}},
		"only the store's own host reports":                      {job: onHosts(rank{inA, view(func(s *snapshot.Snapshot) { s.JobStore = &snapshot.JobStore{Host: "node0"} })}, rank{liveness(diagnose.Silent, 60_000)}), kind: diagnose.SilentRank, suspects: []int{1}},
		"a late rank is saving":                                  {job: job(rank{inA}, rank{doing(snapshot.Activity{Own: snapshot.Writing, File: "/data/step9.pt"})}), kind: diagnose.Absent, culprits: []int{1}},
		"a late rank's child computes":                           {job: job(rank{inA}, rank{doing(snapshot.Activity{Children: 2, Child: 7, ChildDoes: snapshot.Computing})}), kind: diagnose.Absent, culprits: []int{1}},
		"a late rank does nothing":                               {job: job(rank{inA}, rank{doing(snapshot.Activity{Children: 2})}), kind: diagnose.Absent, culprits: []int{1}},
		"default marks":                                          {job: job(rank{replaying}, rank{replaying}), kind: diagnose.Unknown},
		"exact marks": {job: job(rank{finished("a", sum), pending("a", snapshot.Reached, sum)}, rank{pending("a", snapshot.Reached, sum), queuedA}),
			kind: diagnose.DeviceStall, culprits: []int{1}},
	} {
		t.Run(name, func(t *testing.T) {
			v := verdictOn(c.job)
			text := report.Text(v)
			assert.Equal(t, c.kind, v.Kind, text)
			assert.ElementsMatch(t, c.culprits, culpritRanks(v), text)
			assert.Equal(t, c.suspects, suspectRanks(v), text)
			assert.Equal(t, c.proven, v.Proven, text)
			assertGolden(t, name, v)
		})
	}
}

func TestOnlyThoseWhoWaitForAPhaseAreHeld(t *testing.T) {
	v := verdictOn(job(rank{running(recv(1))}, rank{running(recv(2))}, rank{phase(70_000)}))
	assert.Equal(t, int64(30_000), v.HoldMs)
	assert.Equal(t, []string{"p0", "p1"}, v.Held)

	v = verdictOn(job(rank{running(recv(1))}, rank{phase(70_000)}, rank{running(recv(3))}, rank{}))
	assert.Zero(t, v.HoldMs)
	assert.Equal(t, []string{"p0"}, v.Held)
	assert.Equal(t, []string{"p0", "p2"}, v.Stalled)
}

func TestTwoRanksInOneProcessWithoutGlobalRanks(t *testing.T) {
	inputs := job(rank{inA}, rank{queuedA})
	both := inputs[0].Snapshot
	both.Process.Rank, both.Groups = snapshot.Unknown, append(both.Groups, inputs[1].Snapshot.Groups...)
	for i := range both.Groups {
		both.Groups[i].GlobalRank, both.Groups[i].Members = snapshot.Unknown, nil
	}
	v := verdictOn(inputs[:1])
	require.Len(t, v.Culprits, 1)
	assert.Contains(t, report.Text(v), `member 1 of group "a" (host node, pid 100, GPU 1)`)
	encoded, err := json.Marshal(v)
	require.NoError(t, err)
	assert.Contains(t, string(encoded), `"culprits":[{"rank":null,`)
}

// FuzzDiagnose feeds the engine damaged snapshots: it runs inside users' processes.
func FuzzDiagnose(f *testing.F) {
	for _, inputs := range [][]diagnose.Input{
		job(rank{inA, queuedB}, rank{inB, queuedA}),
		job(rank{running(send(1), recv(1))}, rank{replaying, dead}, rank{faulted(snapshot.NCCLError), exited(1)}),
	} {
		seed, err := json.Marshal(inputs)
		require.NoError(f, err)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var inputs []diagnose.Input
		if json.Unmarshal(data, &inputs) == nil {
			found := diagnose.Explain(inputs)
			report.Draw(found)
			v := report.Verdict(found)
			assert.NotEmpty(t, v.Summary)
		}
	})
}
