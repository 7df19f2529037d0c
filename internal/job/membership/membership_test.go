package membership

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const epoch = 1_700_000_000_000

func seconds(s int) int64 { return epoch + 1000*int64(s) }

// ran is a rank of three, on a host of its own, that ran between two times.
func ran(rank, from, until int) *Member {
	return &Member{Snapshot: &snapshot.Snapshot{
		State: snapshot.Running, TakenAt: seconds(until), IntervalMs: 10_000,
		Process: snapshot.Process{
			ID: fmt.Sprintf("%d@%d", rank, from), Host: fmt.Sprint("host", rank), PID: from, Rank: rank, WorldSize: 3, StartedAt: seconds(from),
		},
	}}
}

func (m *Member) reporting() *Member { m.Heard = true; return m }

// joins makes the world group once more, and finishes some all-reduces in it.
func (m *Member) joins(at int, finished uint64) *Member {
	for i := range m.Groups {
		m.Groups[i].Left = true
	}
	m.Groups = append(m.Groups, snapshot.Group{
		ID: snapshot.GroupID("world", len(m.Groups)+1), Name: "world", Size: 3, Rank: m.Process.Rank, GlobalRank: m.Process.Rank,
		Members: snapshot.Ranks{{Step: 1, Count: 3}}, TimeoutMs: 540_000, JoinedAt: seconds(at), Finished: finished, Issued: finished,
	})
	return m
}

// waits has the process in its next all-reduce since a time.
func (m *Member) waits(since int) *Member {
	g, age := &m.Groups[len(m.Groups)-1], m.TakenAt-seconds(since)
	m.Recent = []snapshot.Entry{{Group: g.ID, Op: snapshot.Op{Kind: snapshot.AllReduce, Seq: g.Finished}, FinishedAt: seconds(since)}}
	g.Issued++
	g.Pending = []snapshot.Work{{State: snapshot.Started, Ops: []snapshot.Op{{Kind: snapshot.AllReduce, Seq: g.Issued}}, AgeMs: age}}
	m.Stall = &snapshot.Stall{Group: g.ID, AgeMs: age}
	return m
}

func ids(run Run) (ids []string) {
	for _, m := range run.Members {
		ids = append(ids, m.Process.ID)
	}
	slices.Sort(ids)
	return ids
}

func assertVerdict(t *testing.T, run Run, kind diagnose.Kind, culprits ...string) diagnose.Verdict {
	t.Helper()
	v := run.Diagnose()
	var named []string
	for _, c := range v.Culprits {
		named = append(named, c.Process)
	}
	assert.Equal(t, []any{kind, culprits}, []any{v.Kind, named}, v.Summary)
	return v
}

func TestAReplacementIsInItsPeersGeneration(t *testing.T) {
	for _, sort := range []func([]*Member) []Run{Running, Recorded} {
		for _, leftATrace := range []bool{true, false} {
			members := []*Member{
				ran(0, 0, 300).joins(1, 5).joins(100, 5).waits(200).reporting(),
				ran(1, 0, 300).joins(1, 5).joins(100, 5).reporting(),
				ran(2, 110, 300).joins(130, 5).waits(200).reporting(),
			}
			if leftATrace {
				members = append(members, ran(2, 0, 90).joins(1, 5))
			}
			runs := sort(members)
			require.Len(t, runs, 1)
			assert.Equal(t, []string{"0@0", "1@0", "2@110"}, ids(runs[0]))
			assertVerdict(t, runs[0], diagnose.Absent, "1@0")
		}
	}
}

func TestARankThatHasNotMadeItsGroupAgainIsNoReplacement(t *testing.T) {
	late := ran(2, 0, 300).joins(2, 500).reporting()
	runs := Running([]*Member{
		ran(0, 0, 300).joins(1, 500).joins(100, 0).waits(100).reporting(),
		ran(1, 0, 300).joins(1, 500).joins(100, 0).waits(100).reporting(),
		late,
	})
	require.Len(t, runs, 1)
	assert.Equal(t, "world", late.Groups[0].ID)
	assertVerdict(t, runs[0], diagnose.Absent, "2@0")
}

func TestARankWithoutARecordInOneRunStartsFirstInTheNext(t *testing.T) {
	for name, change := range map[string]func(*Member){
		"named groups":   func(*Member) {},
		"records of 1.0": func(m *Member) { m.Groups[0].JoinedAt = 0 },
		"groups with a hash": func(m *Member) {
			m.RenameGroups(func(string) string { return fmt.Sprint(m.Process.StartedAt > seconds(500)) })
		},
		"it has no group yet": func(m *Member) { m.Groups = m.Groups[:min(1, 2-m.Process.Rank)] },
	} {
		members := []*Member{
			ran(0, 0, 100).joins(1, 7), ran(1, 0, 100).joins(1, 7),
			ran(2, 1000, 1100).joins(1002, 3), ran(0, 1001, 1100).joins(1002, 3), ran(1, 1001, 1100).joins(1002, 3),
		}
		for _, m := range members {
			change(m)
		}
		runs := Recorded(members)
		require.Len(t, runs, 2, name)
		assert.Equal(t, [][]string{{"0@0", "1@0"}, {"0@1001", "1@1001", "2@1000"}}, [][]string{ids(runs[0]), ids(runs[1])}, name)
	}
}

func TestRecordsOfHostsWhoseClocksAreHoursApartAreOneRun(t *testing.T) {
	runs := Recorded([]*Member{ran(0, 0, 100).joins(1, 7), ran(1, 20_000, 20_100).joins(20_001, 7), ran(2, 0, 100).joins(1, 7)})
	require.Len(t, runs, 1)
	assert.Len(t, runs[0].Members, 3)
}

func TestSilence(t *testing.T) {
	waiter := func(rank int) *Member { return ran(rank, 0, 300).joins(1, 900).waits(200).reporting() }
	absent := func(rank int) *Member { return ran(rank, 0, 300).joins(1, 900).reporting() }
	silent := func(rank, since int) *Member { return ran(rank, 0, since).joins(1, 800) }
	inPhase := func(m *Member, budget int64) *Member {
		m.Phase = &snapshot.Phase{Name: "checkpoint", BudgetMs: 1000 * budget}
		return m
	}
	run := func(members ...*Member) Run { return Run{Members: members} }

	t.Run("a host that fell silent as the stall began is named", func(t *testing.T) {
		assertVerdict(t, run(waiter(0), waiter(1), silent(2, 191)), diagnose.SilentRank, "2@0")
		assertVerdict(t, run(waiter(0), waiter(1), silent(2, 191).waits(100)), diagnose.SilentRank, "2@0")
	})
	t.Run("one that ran on is not", func(t *testing.T) {
		assertVerdict(t, run(waiter(0), waiter(1), silent(2, 100)), diagnose.Unknown)
		assertVerdict(t, run(waiter(0), absent(1), silent(2, 100)), diagnose.Absent, "1@0")
	})
	t.Run("nor where there is another explanation", func(t *testing.T) {
		assertVerdict(t, run(waiter(0), absent(1), silent(2, 191)), diagnose.Absent, "1@0")
		assert.Len(t, assertVerdict(t, run(waiter(0), silent(1, 191), silent(2, 191)), diagnose.SilentRank).Suspects, 2)
	})
	t.Run("a budget stands until it ends", func(t *testing.T) {
		v := assertVerdict(t, run(waiter(0), waiter(1), inPhase(silent(2, 199), 1000)), diagnose.InPhase)
		assert.Equal(t, int64(899_000), v.HoldMs)
		assertVerdict(t, run(waiter(0), waiter(1), inPhase(silent(2, 199), 100)), diagnose.SilentRank, "2@0")
		assert.Equal(t, []string{"0@0"}, assertVerdict(t, run(waiter(0), inPhase(absent(1), 1000)), diagnose.Unknown).Held)
	})
}
