package diagnose

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxRunsInWords bounds the ranges of ranks that a sentence lists.
const maxRunsInWords = 8

func duration(ms int64) string {
	return (time.Duration(ms) * time.Millisecond).Round(100 * time.Millisecond).String()
}

// rankRuns writes the known ranks as "0-8", "10" and so on, and counts them.
func rankRuns(ranks []int) (runs []string, known int) {
	ranks = slices.DeleteFunc(slices.Clone(ranks), func(rank int) bool { return rank < 0 })
	slices.Sort(ranks)
	ranks = slices.Compact(ranks)
	for start := 0; start < len(ranks); {
		end := start
		for end+1 < len(ranks) && ranks[end+1] == ranks[end]+1 {
			end++
		}
		if end < start+2 {
			end = start
			runs = append(runs, strconv.Itoa(ranks[start]))
		} else {
			runs = append(runs, fmt.Sprintf("%d-%d", ranks[start], ranks[end]))
		}
		start = end + 1
	}
	return runs, len(ranks)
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

func ranksOf(workers []*worker) []int {
	ranks := make([]int, len(workers))
	for i, n := range workers {
		ranks[i] = n.rank
	}
	return ranks
}

func setOf(workers []*worker) RankSet { return NewRankSet(ranksOf(workers)) }

// NewRankSet counts all the ranks, and lists those that are known.
func NewRankSet(ranks []int) RankSet {
	runs, _ := rankRuns(ranks)
	return RankSet{len(ranks), strings.Join(runs, ",")}
}

// String names the ranks in words, and cuts a long list short.
func (s RankSet) String() string {
	if s.Ranks == "" {
		return plural(s.Count, "unnumbered rank")
	}
	if s.Count == 1 {
		return "rank " + s.Ranks
	}
	runs := strings.SplitN(s.Ranks, ",", maxRunsInWords+1)
	if len(runs) > maxRunsInWords {
		return fmt.Sprintf("ranks %s, ... (%d in all)", strings.Join(runs[:maxRunsInWords], ", "), s.Count)
	}
	return "ranks " + strings.Join(runs, ", ")
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// nameRanks names count ranks, some of which are listed.
func nameRanks(ranks []int, count int) string {
	runs, known := rankRuns(ranks)
	if known == 0 {
		return plural(count, "member")
	}
	words := RankSet{known, strings.Join(runs, ",")}.String()
	if known < count {
		words += fmt.Sprintf(" and %d more", count-known)
	}
	return words
}

func nameAll(workers []*worker) string {
	if len(workers) > 4 || !slices.ContainsFunc(workers, func(n *worker) bool { return n.rank < 0 }) {
		return nameRanks(ranksOf(workers), len(workers))
	}
	names := make([]string, len(workers))
	for i, n := range workers {
		names[i] = n.name()
	}
	return strings.Join(names, ", ")
}

func (n *worker) name() string {
	if n.rank >= 0 {
		return "rank " + strconv.Itoa(n.rank)
	}
	name := fmt.Sprintf("pid %d on %s", n.process.Process.PID, n.process.Process.Host)
	if len(n.process.workers) > 1 {
		name = fmt.Sprintf("GPU %d of %s", n.device, name)
	}
	return name
}

func (g *group) title() string { return "group " + strconv.Quote(g.Name) }

// describe names an operation as the member s sees it.
func (s *member) describe(op snapshot.Op) string {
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
	if other := s.group.byRank[op.Peer]; other != nil && other.worker.rank >= 0 {
		peer = other.worker.name()
	} else if global := s.group.Members.At(op.Peer); global >= 0 {
		peer = "rank " + strconv.Itoa(global)
	}
	if op.Kind == snapshot.Send {
		return words + " to " + peer
	}
	return words + " from " + peer
}

func amount(op snapshot.Op) string {
	switch {
	case op.Type == "":
		return fmt.Sprintf("%d elements", op.Count)
	case op.Count == 0 && !op.Kind.IsTransfer():
		return op.Type
	}
	return fmt.Sprintf("%d x %s", op.Count, op.Type)
}

// describeFully gives what members must agree on.
func describeFully(op snapshot.Op) string {
	words := string(op.Kind)
	if op.Count != 0 || op.Type != "" {
		words += " of " + amount(op)
	}
	if op.Kind.HasRoot() && op.Peer >= 0 {
		words += fmt.Sprintf(" with root %d", op.Peer)
	}
	return words
}

// describeFor names the operation as s takes part in it: one rank's send is another's receive.
func (m *operation) describeFor(s *member) string {
	op := m.op
	if op.Kind.IsTransfer() && s != m.member {
		op.Kind, op.Peer = op.Kind.Opposite(), m.member.Rank
	}
	return s.describe(op)
}

func (m *operation) placeFor(s *member) string {
	words := m.describeFor(s) + " in " + s.group.title()
	if m.work.Graph != "" {
		words += fmt.Sprintf(" (graph %q, replay %d)", m.work.Graph, m.work.Replay)
	}
	return words
}

func (m *operation) place() string { return m.placeFor(m.member) }
func (a *absence) place() string   { return a.operation.placeFor(a.member) }

func workersOf(members []*member) []*worker {
	workers := make([]*worker, len(members))
	for i, s := range members {
		workers[i] = s.worker
	}
	return workers
}

func (m *operation) waiters() []*worker { return workersOf(m.inside) }

func (m *operation) missing() []*worker {
	workers := make([]*worker, len(m.absences))
	for i, a := range m.absences {
		workers[i] = a.member.worker
	}
	return workers
}

// describeWait says who is in the operation, since when, and whom it lacks.
func (m *operation) describeWait() string {
	verb := "have waited"
	if len(m.inside) == 1 {
		verb = "has waited"
	}
	if age := m.member.age(m.work); age > 0 {
		verb += " " + duration(age)
	}
	words := fmt.Sprintf("%s %s in %s", nameAll(m.waiters()), verb, m.place())
	if len(m.absences) > 0 {
		words += " for " + nameAll(m.missing())
	}
	return words
}

// lastWork is the last thing that the rank is known to have done, preferably at s.
func (n *worker) lastWork(s *member) string {
	if len(n.waits) > 0 {
		w := n.waits[0]
		return "began " + w.operation.placeFor(w.member)
	}
	if recent := n.process.Recent; len(recent) > 0 {
		last := recent[len(recent)-1]
		if at := slices.IndexFunc(n.members, func(own *member) bool { return own.ID == last.Group }); at >= 0 {
			// Recent holds no replayed work, which the group's count does.
			if s = n.members[at]; last.Op.Kind.IsTransfer() || last.Op.Seq >= s.Finished {
				return "finished " + s.describe(last.Op) + " in " + s.group.title()
			}
		}
	}
	if s != nil && s.Finished > 0 {
		return fmt.Sprintf("finished collective #%d in %s", s.Finished, s.group.title())
	}
	return ""
}
