package diagnose

import (
	"maps"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// finishedMismatch returns nil if every group's digests agree. With listed, it takes the calls' word too, which
// threads may have reported out of order.
func (j *job) finishedMismatch(listed bool) *Finding {
	for _, id := range slices.Sorted(maps.Keys(j.groups)) {
		g := j.groups[id]
		d := g.compareDigests(0)
		if d != nil {
			if call := g.firstDifference(d.Seq()); call != nil && call.Seq() >= d.From {
				d = call
			}
		} else if listed {
			d = g.firstDifference(g.indexCollectives().slowest)
		}
		if d != nil {
			return &Finding{Operation: g.Present[0].newOperation(&snapshot.Work{}, d.Sides[0].Op), Difference: d, finished: true}
		}
	}
	return nil
}

// isAtRest reports whether all that the member has issued is counted, and nothing is on its way.
func (s *Member) isAtRest() bool {
	p := s.Owner.Process
	return s.isDone() || (s.Finished == s.Issued || p.Stall != nil) && p.SinceProgressMs >= momentMs
}

// isDone says that its last calls have finished, even if the watchdog has not seen that.
func (s *Member) isDone() bool {
	p := s.Owner.Process
	return p.ExitedCleanly() || s.Left && !p.IsTroubled() && p.State != snapshot.Ended
}

// sumAt is the sum over the member's first n collectives, if it has that and they are settled.
func (s *Member) sumAt(n uint64) (sum uint32, known bool) {
	switch {
	case n == s.Issued && s.isAtRest() && (s.isDone() || s.Finished == n || s.Digest.Count == n): // else it lacks queued replays
		return s.Digest.Issued, true
	case n > s.Finished && !s.isAtRest():
		return 0, false
	}
	return s.Digest.At(n)
}

// stuckAt is the number of the collective past which the group cannot come, although no running member is late for it; or 0.
func (g *Group) stuckAt() uint64 {
	slowest := g.indexCollectives().slowest
	isInIt := func(s *Member) bool { return s.Finished < slowest && s.Owner.Process.Stall != nil }
	isLate := func(s *Member) bool { return s.reached() == slowest && !s.Owner.finishedCleanly() }
	if slices.ContainsFunc(g.Present, isLate) && !slices.ContainsFunc(g.Present, isInIt) {
		return 0
	}
	return slowest
}

// compareDigests returns the sides at the first checkpoint from which members differ, or nil. With
// stuckAt, any difference from there on counts, since nothing else explains the stall.
func (g *Group) compareDigests(stuckAt uint64) *Difference {
	members := slices.DeleteFunc(slices.Clone(g.Present), func(s *Member) bool { return s.Digest == nil })
	if g.unwatched || len(members) < 2 {
		return nil
	}
	checkpoints := []uint64{members[0].Issued}
	for n := range snapshot.Checkpoints(members[0].Digest.Count) {
		if n < members[0].Issued {
			checkpoints = append(checkpoints, n)
		}
	}
	var first *Difference
	from, differing := uint64(1), 0
	for _, n := range checkpoints {
		sides := sidesAt(members, n)
		if len(sides) == 1 && (stuckAt == 0 || n < stuckAt || first != nil) {
			from = n + 1
			break
		}
		if len(sides) > 1 {
			first, differing = &Difference{Sides: sides, undecided: g.Size - len(members)}, differing+1
		}
	}
	// Threads may report their calls in another order than they made them. That shows at one checkpoint, and then evens out.
	moving := func(s *Member) bool { return !s.isAtRest() || s.Issued != first.Seq() }
	if differing == 0 || differing == 1 && stuckAt == 0 && slices.ContainsFunc(members, moving) {
		return nil
	}
	first.From = from
	return first.sorted()
}

// sidesAt sorts the members by their sums. It returns nil unless all have one.
func sidesAt(members []*Member, n uint64) (sides []Version) {
	sideOf := map[uint32]int{}
	for _, s := range members {
		sum, known := s.sumAt(n)
		if !known {
			return nil
		}
		if _, seen := sideOf[sum]; !seen {
			sideOf[sum], sides = len(sides), append(sides, Version{Op: snapshot.Op{Seq: n}})
		}
		sides[sideOf[sum]].Members = append(sides[sideOf[sum]].Members, s)
	}
	return sides
}
