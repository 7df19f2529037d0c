package diagnose

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxRunsInWords bounds the ranges of ranks that a sentence lists.
const maxRunsInWords = 8

// RankSet is a set of ranks in a few bytes.
type RankSet struct {
	// Count includes ranks whose global rank is not known.
	Count int `json:"count"`
	// Ranks lists the known global ranks, as in "0-8,10,12-15".
	Ranks string `json:"ranks"`
}

// NewRankSet counts all the ranks, and lists those that are known.
func NewRankSet(ranks []int) RankSet {
	known := KnownRanks(ranks)
	var runs []string
	for start := 0; start < len(known); {
		end := start
		for end+1 < len(known) && known[end+1] == known[end]+1 {
			end++
		}
		if end < start+2 {
			end, runs = start, append(runs, strconv.Itoa(known[start]))
		} else {
			runs = append(runs, fmt.Sprintf("%d-%d", known[start], known[end]))
		}
		start = end + 1
	}
	return RankSet{len(ranks), strings.Join(runs, ",")}
}

// KnownRanks returns those that are not snapshot.Unknown, once each and in order.
func KnownRanks(ranks []int) []int {
	known := slices.DeleteFunc(slices.Clone(ranks), func(rank int) bool { return rank < 0 })
	slices.Sort(known)
	return slices.Compact(known)
}

// Numbers returns the global ranks.
func Numbers(ranks []*Rank) []int {
	numbers := make([]int, len(ranks))
	for i, r := range ranks {
		numbers[i] = r.Number
	}
	return numbers
}

// Owners returns the members' ranks.
func Owners(members []*Member) []*Rank {
	ranks := make([]*Rank, len(members))
	for i, s := range members {
		ranks[i] = s.Owner
	}
	return ranks
}

// String names the ranks in words, and cuts a long list short.
func (s RankSet) String() string {
	runs := strings.SplitN(s.Ranks, ",", maxRunsInWords+1)
	switch {
	case s.Ranks == "" && s.Count == 1:
		return "1 unnumbered rank"
	case s.Ranks == "":
		return fmt.Sprintf("%d unnumbered ranks", s.Count)
	case s.Count == 1:
		return "rank " + s.Ranks
	case len(runs) > maxRunsInWords:
		return fmt.Sprintf("ranks %s, ... (%d in all)", strings.Join(runs[:maxRunsInWords], ", "), s.Count)
	}
	return "ranks " + strings.Join(runs, ", ")
}
