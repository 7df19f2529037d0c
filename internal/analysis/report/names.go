package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/snapshot"
)

func duration(ms int64) string {
	return (time.Duration(ms) * time.Millisecond).Round(100 * time.Millisecond).String()
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

func setOf(ranks []*diagnose.Rank) diagnose.RankSet {
	return diagnose.NewRankSet(diagnose.Numbers(ranks))
}

func name(r *diagnose.Rank) string {
	if r.Number >= 0 {
		return "rank " + strconv.Itoa(r.Number)
	}
	if core := nameScheduler(r); core != "" {
		return core
	}
	words := fmt.Sprintf("pid %d on %s", r.Process.Process.PID, r.Process.Process.Host)
	if len(r.Process.Ranks) > 1 {
		words = fmt.Sprintf("GPU %d of %s", r.Device, words)
	}
	return words
}

// nameNumbers names count ranks, some of which are listed.
func nameNumbers(ranks []int, count int) string {
	known := diagnose.KnownRanks(ranks)
	if len(known) == 0 {
		return plural(count, "member")
	}
	words := diagnose.NewRankSet(known).String()
	if len(known) < count {
		words += fmt.Sprintf(" and %d more", count-len(known))
	}
	return words
}

func nameAll(ranks []*diagnose.Rank) string {
	if len(ranks) > 4 || !slices.ContainsFunc(ranks, func(r *diagnose.Rank) bool { return r.Number < 0 }) {
		return nameNumbers(diagnose.Numbers(ranks), len(ranks))
	}
	names := make([]string, len(ranks))
	for i, r := range ranks {
		names[i] = name(r)
	}
	return strings.Join(names, ", ")
}

func waiters(m *diagnose.Operation) string { return nameAll(diagnose.Owners(m.Inside)) }

func absentees(m *diagnose.Operation) []*diagnose.Rank {
	ranks := make([]*diagnose.Rank, len(m.Absences))
	for i, a := range m.Absences {
		ranks[i] = a.Member.Owner
	}
	return ranks
}

func title(g *diagnose.Group) string { return "group " + strconv.Quote(g.Name) }

// describe names an operation of the member s.
func describe(s *diagnose.Member, op snapshot.Op) string {
	if op.Kind == "" {
		return "work"
	}
	words := string(op.Kind)
	if op.Seq != 0 {
		words += " #" + strconv.FormatUint(op.Seq, 10)
	}
	if !op.Kind.IsTransfer() || op.Peer < 0 {
		return words
	}
	peer := "group rank " + strconv.Itoa(op.Peer)
	if other := s.In.At(op.Peer); other != nil && other.Owner.Number >= 0 {
		peer = name(other.Owner)
	} else if global := s.In.Members.At(op.Peer); global >= 0 {
		peer = "rank " + strconv.Itoa(global)
	}
	if op.Kind == snapshot.Send {
		return words + " to " + peer
	}
	return words + " from " + peer
}

func placeFor(s *diagnose.Member, m *diagnose.Operation) string {
	words := describe(s, m.OpOf(s)) + " in " + title(s.In)
	if m.Work.Graph != "" {
		words += fmt.Sprintf(" (graph %q, replay %d)", m.Work.Graph, m.Work.Replay)
	}
	return words
}

func place(m *diagnose.Operation) string     { return placeFor(m.Member, m) }
func missedPlace(a *diagnose.Absence) string { return placeFor(a.Member, a.Operation) }

func amount(op snapshot.Op) string {
	switch {
	case op.Type == "":
		return fmt.Sprintf("%d elements", op.Count)
	case op.Count == 0 && !op.Kind.IsTransfer():
		return op.Type
	}
	return fmt.Sprintf("%d x %s", op.Count, op.Type)
}

// describeVersion gives what members must agree on.
func describeVersion(v diagnose.Version) string {
	words := string(v.Op.Kind)
	switch {
	case v.Rest:
		return "yet other versions"
	case v.Batch:
		return "a batch of sends and receives"
	case len(v.Subgroup) > 0:
		return words + " of " + describeRuns(v.Subgroup)
	case v.Op.Count != 0 || v.Op.Type != "":
		words += " of " + amount(v.Op)
	}
	if v.Op.Kind.HasRoot() && v.Op.Peer >= 0 {
		words += fmt.Sprintf(" with root %d", v.Op.Peer)
	}
	return words
}

// describeRuns does not spell out a long run.
func describeRuns(ranks snapshot.Ranks) string {
	var words []string
	for _, run := range ranks {
		if last := run.First + run.Step*(run.Count-1); run.Count > 3 {
			words = append(words, fmt.Sprintf("%d, %d, ..., %d", run.First, run.First+run.Step, last))
			continue
		}
		for rank := range (snapshot.Ranks{run}).All {
			words = append(words, strconv.Itoa(rank))
		}
	}
	return "ranks " + strings.Join(words, ", ")
}

// differingCall names the call of a mismatch, or the stretch that holds it.
func differingCall(f *diagnose.Finding) string {
	switch d := f.Difference; {
	case d.From != 0 && d.From < d.Seq():
		return fmt.Sprintf("a collective from #%d to #%d", d.From, d.Seq())
	case f.Operation.Meeting:
		return fmt.Sprintf("%s #%d", d.Sides[0].Op.Kind, d.Seq())
	default:
		return fmt.Sprintf("collective #%d", d.Seq())
	}
}

// describeWait says who is in the operation, since when, and whom it lacks.
func describeWait(m *diagnose.Operation) string {
	verb := "have waited"
	if len(m.Inside) == 1 {
		verb = "has waited"
	}
	if age := m.Member.Age(m.Work); age > 0 {
		verb += " " + duration(age)
	}
	words := fmt.Sprintf("%s %s in %s", waiters(m), verb, place(m))
	if len(m.Absences) > 0 {
		words += " for " + nameAll(absentees(m))
	}
	return words
}

// lastWork is the last thing that the rank is known to have done, preferably at s.
func lastWork(r *diagnose.Rank, s *diagnose.Member) string {
	if len(r.Waits) > 0 {
		return "began " + placeFor(r.Waits[0].Member, r.Waits[0].Operation)
	}
	if recent := r.Process.Recent; len(recent) > 0 {
		last := recent[len(recent)-1]
		if at := slices.IndexFunc(r.Members, func(own *diagnose.Member) bool { return own.ID == last.Group }); at >= 0 {
			// Recent holds no replayed work, which the group's count does.
			if s = r.Members[at]; last.Op.Kind.IsTransfer() || last.Op.Seq >= s.Finished {
				return "finished " + describe(s, last.Op) + " in " + title(s.In)
			}
		}
	}
	if s != nil && s.Finished > 0 {
		return fmt.Sprintf("finished collective #%d in %s", s.Finished, title(s.In))
	}
	return ""
}

// position leaves out a transfer's peer, so that ranks at the same step share a line.
func position(s *diagnose.Member) string {
	if len(s.Pending) > 0 && len(s.Pending[0].Ops) > 0 {
		op := s.Pending[0].Ops[0]
		op.Peer = snapshot.Unknown
		return fmt.Sprintf("%s %s", s.Pending[0].State, describe(s, op))
	}
	if at := slices.IndexFunc(s.Meetings, func(m snapshot.Meeting) bool { return m.Open }); at >= 0 {
		return "in " + s.Meetings[at].Name
	}
	switch transfers := s.FinishedTransfers(); {
	case s.Finished == 0 && transfers == 0:
		return "nothing pending"
	case s.Finished == 0:
		return "finished " + plural(int(transfers), "transfer")
	}
	return fmt.Sprintf("finished #%d", s.Finished)
}
