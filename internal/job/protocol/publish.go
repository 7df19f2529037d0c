package protocol

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// culpritsInFull bounds what every rank reads of a verdict with thousands of culprits.
const culpritsInFull = 16

// publish puts the verdict in the finding, and says who shows it.
func (j *judgement) publish(v diagnose.Verdict) {
	j.Text, j.NeedsDumps = report.Text(v), v.NeedsDumps
	for _, c := range slices.Concat(v.Culprits, v.Suspects) {
		j.give(Named, c.Process)
	}
	for i := culpritsInFull; i < len(v.Culprits); i++ {
		c := &v.Culprits[i]
		*c = diagnose.Culprit{Rank: c.Rank, Host: c.Host, PID: c.PID, GPU: c.GPU, Kind: c.Kind}
	}
	j.JSON, _ = json.Marshal(v)

	printers := map[string]*membership.Member{}
	for _, m := range j.run.Members {
		if m.Reports() && m.IsTroubled() {
			j.give(Troubled, m.Process.ID)
		}
		answers := m.Reports() || j.Dumped && m.GPUDump != nil
		if rival := printers[m.Process.Host]; answers && (rival == nil || comparePrinters(m, rival) < 0) {
			printers[m.Process.Host] = m
		}
	}
	for _, m := range printers {
		j.give(Prints, m.Process.ID)
	}
}

// comparePrinters prefers a rank that waits, since it can tell whether the stall is over. Then it prefers the lowest.
func comparePrinters(a, b *membership.Member) int {
	waits := func(m *membership.Member) int {
		if waiting, _ := m.LongestWait(); waiting != nil || m.IsTroubled() || len(m.HostCalls) > 0 {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(waits(a), waits(b)), cmp.Compare(a.Process.Rank, b.Process.Rank), byID(a, b))
}

func (j *judgement) everyoneHasDumped() bool {
	hasDumped := func(m *membership.Member) bool { return m.GPUDump != nil }
	mayYet := func(m *membership.Member) bool {
		return !hasDumped(m) && (m.Reports() || m.State == snapshot.Ended && m.Presence != membership.Gone)
	}
	return slices.ContainsFunc(j.run.Members, hasDumped) && !slices.ContainsFunc(j.run.Members, mayYet)
}
