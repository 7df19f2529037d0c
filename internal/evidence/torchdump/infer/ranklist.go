package infer

import (
	"strconv"
	"strings"
	"unique"

	"github.com/collwatch/collwatch/internal/evidence/torchdump"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// rankList is a group's global ranks.
type rankList struct {
	ranks  []int
	index  map[int]int
	packed snapshot.Ranks
}

func newRankList(ranks []int) *rankList {
	r := &rankList{ranks: ranks, index: make(map[int]int, len(ranks)), packed: snapshot.PackRanks(ranks)}
	for i, rank := range ranks {
		r.index[rank] = i
	}
	return r
}

func (r *rankList) has(rank int) bool {
	_, found := r.index[rank]
	return found
}

// rankLists parses each distinct list of ranks once. A list that cannot be read maps to nil.
type rankLists map[unique.Handle[string]]*rankList

func (all rankLists) of(list unique.Handle[string]) *rankList {
	r, known := all[list]
	if !known {
		r = parseRankList(list.Value())
		all[list] = r
	}
	return r
}

func parseRankList(list string) *rankList {
	var ranks []int
	for field := range strings.FieldsFuncSeq(list, func(r rune) bool { return strings.ContainsRune("[], \t\r\n", r) }) {
		rank, err := strconv.Atoi(field)
		if err != nil || rank < 0 || rank >= torchdump.MaxRanks || len(ranks) == torchdump.MaxRanks {
			return nil
		}
		ranks = append(ranks, rank)
	}
	return newRankList(ranks)
}
