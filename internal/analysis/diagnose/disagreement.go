package diagnose

import (
	"fmt"
	"maps"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Disagreement finds collectives that have finished although the ranks' versions differ. It
// returns a key that stands for their group in this run, and a verdict; or "".
func Disagreement(inputs []Input) (key string, v Verdict) {
	return newJob(inputs).findDisagreement()
}

func (j *job) findDisagreement() (string, Verdict) {
	for _, id := range slices.Sorted(maps.Keys(j.groups)) {
		g := j.groups[id]
		if found, from := g.compareDigests(); found != nil {
			return g.members[0].worker.process.Process.ID + " " + g.Name, g.describeDisagreement(found, from)
		}
	}
	return "", Verdict{}
}

// isAtRest reports whether all that the member has issued is counted, and nothing is on its way.
func (s *member) isAtRest() bool {
	p := s.worker.process
	return s.isDone() || s.Finished == s.Issued && p.SinceProgressMs >= momentMs
}

// isDone says that its last calls have finished, even if the watchdog has not seen that.
func (s *member) isDone() bool {
	p := s.worker.process
	return p.ExitedCleanly() || s.Left && !p.IsTroubled() && p.State != snapshot.Ended
}

// checkpoints gives the sum over its first n collectives, for some n that have finished.
func (s *member) checkpoints() map[uint64]uint32 {
	sums := s.Digest.ByCheckpoint()
	maps.DeleteFunc(sums, func(n uint64, _ uint32) bool { return n > s.Finished && !s.isDone() })
	if s.isAtRest() {
		sums[s.Issued] = s.Digest.Issued
	}
	return sums
}

// compareDigests returns the sides at the first checkpoint from which members differ, and the
// first collective after the checkpoint before it.
func (g *group) compareDigests() (found *mismatch, from uint64) {
	members := slices.DeleteFunc(slices.Clone(g.members), func(s *member) bool { return s.Digest == nil })
	if g.unwatched || len(members) < 2 {
		return nil, 0
	}
	sums := make([]map[uint64]uint32, len(members))
	for i, s := range members {
		sums[i] = s.checkpoints()
	}
	common := slices.DeleteFunc(slices.Sorted(maps.Keys(sums[0])), func(n uint64) bool {
		return slices.ContainsFunc(sums, func(of map[uint64]uint32) bool { _, has := of[n]; return !has })
	})
	first := len(common)
	for first > 0 && slices.ContainsFunc(sums, func(of map[uint64]uint32) bool { return of[common[first-1]] != sums[0][common[first-1]] }) {
		first--
	}
	// Threads may report their calls in another order than they made them. That shows at one checkpoint, and then evens out.
	moving := func(s *member) bool { return !s.isAtRest() || s.Issued != common[first] }
	if differing := len(common) - first; differing == 0 || differing == 1 && slices.ContainsFunc(members, moving) {
		return nil, 0
	}
	if from = 1; first > 0 {
		from = common[first-1] + 1
	}
	found = &mismatch{undecided: g.Size - len(members)}
	sideOf := map[uint32]int{}
	for i, s := range members {
		at, known := sideOf[sums[i][common[first]]]
		if !known {
			at, sideOf[sums[i][common[first]]] = len(found.sides), len(found.sides)
			found.sides = append(found.sides, side{op: snapshot.Op{Seq: common[first]}})
		}
		found.sides[at].members = append(found.sides[at].members, s)
	}
	return found.sortSides(), from
}

func (g *group) describeDisagreement(found *mismatch, from uint64) Verdict {
	v := Verdict{Kind: Mismatch, Group: g.Name, Culprits: []Culprit{}, Evidence: []string{}, Advice: []string{advice[Mismatch]}, Remedy: &Remedy{Action: Stop}}
	g.tally()
	about := "operation, count, type or root"
	if call := g.collectives.earliest; call != nil && from <= call.seq() && call.seq() <= found.seq() {
		found, from, about = call, call.seq(), call.about
		for _, s := range found.sides {
			v.Sides = append(v.Sides, Side{s.description, setOf(workersOf(s.members)), s.callSite()})
		}
	}
	if v.Operation = fmt.Sprintf("collective #%d", from); from < found.seq() {
		v.Operation = fmt.Sprintf("a collective from #%d to #%d", from, found.seq())
	}
	var odd []*worker
	for _, s := range found.oddSides() {
		why := "issued another version of " + v.Operation
		if s.description != "" {
			why = "issued " + s.description
		}
		for _, member := range s.members {
			c := blame{worker: member.worker, why: why}.culprit(Mismatch)
			c.Group, c.GroupRank, c.Operation = g.Name, known(member.Rank), v.Operation
			odd, v.Culprits = append(odd, member.worker), append(v.Culprits, c)
		}
	}
	slices.SortStableFunc(v.Culprits, byRank)
	v.Summary = fmt.Sprintf("%s on the %s of %s in %s, which has finished, probably with wrong numbers", whoDisagrees(odd), about, v.Operation, g.title())
	return v
}
