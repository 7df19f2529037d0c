package diagnose

import (
	"cmp"
	"slices"
)

// These are whom a rule names. A culprit is a rank that nothing else could explain; anything less is a suspect.

func nobody(*Finding) {}

func (f *Finding) subject() Blame {
	if a := cmp.Or(f.Absence, f.Rank.Stuck.Next); a != nil {
		return f.blame(a.Member, a.Operation)
	}
	return Blame{Rank: f.Rank, Finding: f}
}

// suspectTheRank leaves out one that another finding explains, unless ranks do wait for it.
func suspectTheRank(f *Finding) {
	if f.Standing != Explained || f.Absence != nil {
		f.Suspects = []Blame{f.subject()}
	}
}

func suspectIfAwaited(f *Finding) {
	if f.Absence != nil {
		suspectTheRank(f)
	}
}

func theRank(f *Finding) {
	if f.Standing == Sole {
		f.Culprits = []Blame{f.subject()}
	} else {
		suspectTheRank(f)
	}
}

// theLateRank is for a rank that has not failed, and is at fault only if it has been waited for long.
func theLateRank(f *Finding) {
	if f.graph.overdue {
		theRank(f)
	} else {
		suspectTheRank(f)
	}
}

func theAbsentee(f *Finding) { f.Culprits = []Blame{f.blame(f.Absence.Member, f.Operation)} }
func theCaller(f *Finding)   { f.Culprits = []Blame{f.blame(f.Operation.Inside[0], f.Operation)} }

func suspectTheCaller(f *Finding) {
	f.Suspects = []Blame{f.blame(f.Operation.Inside[0], f.Operation)}
	f.Suspects[0].LeftPattern = true
}

// suspectCallerAndPeers puts the caller last if it has only done what it always did.
func suspectCallerAndPeers(f *Finding) {
	for _, a := range f.Operation.Absences {
		f.Suspects = append(f.Suspects, f.blame(a.Member, f.Operation))
	}
	caller, at := f.blame(f.Operation.Inside[0], f.Operation), 0
	if caller.Member.repetition(caller.Op) >= habit {
		at = len(f.Suspects)
	}
	f.Suspects = slices.Insert(f.Suspects, at, caller)
}

// theRankOutsideNCCL names one only: several may be waiting for each other in an all-reduce of the program's own.
func theRankOutsideNCCL(f *Finding) {
	members, complete := f.Operation.outsideNCCL()
	for _, s := range members {
		f.Suspects = append(f.Suspects, f.blame(s, f.Operation))
	}
	if complete && len(members) == 1 && f.Standing == Sole {
		f.Culprits, f.Suspects = f.Suspects, nil
	}
}

func smallerSide(f *Finding) {
	d := f.Difference
	for i := len(d.Sides) - 1; i >= 0; i-- {
		side := &d.Sides[i]
		for _, s := range side.Members {
			if b := (Blame{Rank: s.Owner, Finding: f, Member: s, Op: side.Op, Version: side}); d.isOutnumbered(*side) {
				f.Culprits = append(f.Culprits, b)
			} else if len(f.Culprits) == 0 {
				f.Suspects = append(f.Suspects, b)
			}
		}
	}
	slices.SortStableFunc(f.Suspects, compareRanks)
	f.Suspects = byPattern(f.Suspects)
	slices.SortStableFunc(f.Suspects, func(a, b Blame) int { return cmp.Compare(len(a.Version.Members), len(b.Version.Members)) })
}

func (f *Finding) inTheirWaits(ranks []*Rank) (blames []Blame) {
	for _, r := range ranks {
		if w := r.LastWait(); w.Work != nil {
			blames = append(blames, f.blame(w.Member, w.Operation))
		}
	}
	return blames
}

func suspectLoop(f *Finding) {
	if f.Suspects = f.inTheirWaits(f.loop.ranks); f.loop.throughReplays {
		// A replay makes the calls that it always did.
		slices.SortStableFunc(f.Suspects, trueFirst(func(b Blame) bool { return b.Rank.LastWait().Work.Graph == "" }))
		return
	}
	if f.Suspects = byPattern(f.Suspects); len(f.Suspects) > 0 && !f.Suspects[0].LeftPattern {
		slices.SortStableFunc(f.Suspects, trueFirst(func(b Blame) bool { return f.loop.mayBeIdle(b.Rank) }))
		slices.SortStableFunc(f.Suspects, trueFirst(func(b Blame) bool { return b.Rank.mayOnlyListen() }))
	}
}

func outnumberedInLoop(f *Finding) {
	if f.Culprits = f.inTheirWaits(f.loop.odd); len(f.Culprits) == 0 {
		suspectLoop(f)
	}
}

func theSkipper(f *Finding) {
	f.Absence = f.loop.unissued(f.loop.odd[0])
	f.Operation = f.Absence.Operation
	theAbsentee(f)
}

func trueFirst[T any](is func(T) bool) func(a, b T) int {
	return func(a, b T) int {
		if first := is(a); first == is(b) {
			return 0
		} else if first {
			return -1
		}
		return 1
	}
}

// compareRanks puts unnumbered ones last.
func compareRanks(a, b Blame) int { return cmp.Compare(uint(a.Rank.Number), uint(b.Rank.Number)) }
