package diagnose

import (
	"cmp"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Jobs repeat themselves. So where two ranks disagree and nothing else tells them apart, the
// likelier one is that whose last calls are not a repetition of its own earlier ones.

const (
	// maxPatterns bounds the ranks whose histories are compared.
	maxPatterns = 1024
	// habit is how many steps must repeat for a call to count as part of a pattern.
	habit = 8
)

// step is a call without its number.
type step struct {
	group string
	op    snapshot.Op
}

// steps returns the rank's calls in the order of issue, up to and with the member's op; or, if
// that is not among them, the last that it has begun.
func (s *Member) steps(op snapshot.Op) []step {
	p := s.Owner.Process
	var entries []snapshot.Entry
	if len(p.Ranks) == 1 {
		entries = slices.Clone(p.Recent)
	}
	ordered := !slices.ContainsFunc(entries, func(e snapshot.Entry) bool { return e.Order == 0 })
	for _, own := range s.Owner.Members {
		for i := range own.Pending {
			work := &own.Pending[i]
			for _, op := range work.Ops {
				if work.Graph == "" && !own.OnHost && (work.Order != 0 || work.State != snapshot.Queued) {
					entries = append(entries, snapshot.Entry{Group: own.ID, Op: op, Order: work.Order})
				}
			}
		}
	}
	unordered := entries
	if !ordered {
		unordered = entries[min(len(p.Recent), len(entries)):]
	}
	slices.SortStableFunc(unordered, func(a, b snapshot.Entry) int { return cmp.Compare(a.Order-1, b.Order-1) })
	if at := slices.IndexFunc(entries, func(e snapshot.Entry) bool { return e.Group == s.ID && isSameCall(e.Op, op) }); at >= 0 {
		entries = entries[:at+1]
	}
	return withoutVaryingCounts(entries)
}

func isSameCall(a, b snapshot.Op) bool {
	return a.Seq == b.Seq && (!a.Kind.IsTransfer() && !b.Kind.IsTransfer() || a.Kind == b.Kind && a.Peer == b.Peer)
}

// withoutVaryingCounts leaves out the counts of calls whose size depends on the input.
func withoutVaryingCounts(entries []snapshot.Entry) []step {
	steps := make([]step, len(entries))
	calls, sizes, seen := map[step]int{}, map[step]int{}, map[step]bool{}
	sizeless := func(s step) step { s.op.Count = 0; return s }
	for i, e := range entries {
		steps[i] = step{e.Group, e.Op}
		steps[i].op.Seq = 0
		if calls[sizeless(steps[i])]++; !seen[steps[i]] {
			seen[steps[i]] = true
			sizes[sizeless(steps[i])]++
		}
	}
	for i, s := range steps {
		if kind := sizeless(s); sizes[kind] > 3 && 3*sizes[kind] > 2*calls[kind] {
			steps[i] = kind
		}
	}
	return steps
}

// repeated is the length of the longest run of steps that ends the list, and occurs earlier in it too.
func repeated(steps []step) (longest int) {
	last := len(steps) - 1
	for end := range last {
		length := 0
		for length <= end && steps[end-length] == steps[last-length] {
			length++
		}
		longest = max(longest, length)
	}
	return longest
}

// repetition is how far back the member's calls up to op repeat earlier ones. Replays are not listed, but they are counted.
func (s *Member) repetition(op snapshot.Op) int {
	if len(s.Pending) > 0 && s.Pending[0].Graph != "" && s.Pending[0].Replay == 1 {
		return 0
	}
	return repeated(s.steps(op))
}

// strayCall returns a collective that one rank has made alone, against its habit, while a stuck rank
// has kept to its own. That one's kernel may only be waiting for the caller.
func strayCall(component []*vertex) *Operation {
	for _, v := range component {
		m := v.operation
		if m == nil || len(m.Inside) != 1 || m.Op.Kind.IsTransfer() || m.Work.Graph != "" {
			continue
		}
		at := slices.IndexFunc(m.Absences, func(a *Absence) bool {
			r := a.Member.Owner
			return (r.Stuck.Where != Nowhere || r.Failure == DeviceFault) && !a.Issued()
		})
		if at >= 0 && standsOut(m.Inside[0].repetition(m.Op), m.Absences[at].Member.repetition(m.Op)) {
			return m
		}
	}
	return nil
}

func standsOut(repetition, others int) bool { return 2*repetition+2 < others }

// byPattern orders suspects, each at its Op, by how little they repeat themselves. It marks the first if that stands out.
func byPattern(suspects []Blame) []Blame {
	if len(suspects) < 2 || len(suspects) > maxPatterns {
		return suspects
	}
	runs := map[*Rank]int{}
	for _, b := range suspects {
		runs[b.Rank] = b.Member.repetition(b.Op)
	}
	slices.SortStableFunc(suspects, func(a, b Blame) int { return cmp.Compare(runs[a.Rank], runs[b.Rank]) })
	least, next := runs[suspects[0].Rank], runs[suspects[1].Rank]
	suspects[0].leads, suspects[0].LeftPattern = least < next, standsOut(least, next)
	return suspects
}
