package diagnose_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Snapshots that make no sense together must still get a verdict.
func TestArbitrarySnapshots(t *testing.T) {
	small := rapid.IntRange(-1, 3)
	ops := rapid.Custom(func(t *rapid.T) snapshot.Op {
		kinds := []snapshot.OpKind{snapshot.AllReduce, snapshot.Broadcast, snapshot.Send, snapshot.Recv}
		return op(rapid.SampledFrom(kinds).Draw(t, "kind"), rapid.Uint64Range(0, 2).Draw(t, "count"), "", small.Draw(t, "peer"))
	})
	states := []snapshot.WorkState{snapshot.Launching, snapshot.Queued, snapshot.Started, snapshot.Reached, snapshot.Replaying, "new"}
	facts := rapid.Custom(func(t *rapid.T) fact {
		group, value := rapid.SampledFrom([]string{"a", "b"}).Draw(t, "group"), small.Draw(t, "value")
		work := pending(group, rapid.SampledFrom(states).Draw(t, "state"), rapid.SliceOfN(ops, 0, 3).Draw(t, "ops")...)
		return rapid.SampledFrom([]fact{
			work, work, work, work, inA, inB, dead, exited(value), aged(5), phase(1), phase(1e6), noTimeout, inHostCall,
			faulted(snapshot.NCCLError), faulted(snapshot.DeviceFault), finished(group, sum), liveness(diagnose.Unobserved, 0),
			view(func(s *snapshot.Snapshot) { s.State = snapshot.Off }),
			view(func(s *snapshot.Snapshot) { s.Replays = []snapshot.Replay{{Graph: "g"}} }),
			inGroup(group, func(g *snapshot.Group) { g.Rank = value }),
			inGroup(group, func(g *snapshot.Group) { g.Size = value }),
			inGroup(group, func(g *snapshot.Group) { g.GlobalRank = value }),
			inGroup(group, func(g *snapshot.Group) { g.Device = value }),
			inGroup(group, func(g *snapshot.Group) { g.ID = "a" }),
			inGroup(group, func(g *snapshot.Group) { g.Left = true }),
			inGroup(group, func(g *snapshot.Group) { g.Unwatched = "x" }),
			inGroup(group, func(g *snapshot.Group) { g.Issued = uint64(max(value, 0)) }),
		}).Draw(t, "fact")
	})
	rapid.Check(t, func(t *rapid.T) {
		ranks := make([]rank, rapid.IntRange(1, 4).Draw(t, "size"))
		for i := range ranks {
			ranks[i] = rapid.SliceOfN(facts, 0, 5).Draw(t, "facts")
		}
		found := diagnose.Explain(job(ranks...))
		require.NotEmpty(t, report.Draw(found).Ranks)
		v := report.Verdict(found)
		require.NotEmpty(t, v.Summary)
	})
}
