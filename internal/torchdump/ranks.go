package torchdump

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unique"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// roster is a group's global ranks.
type roster struct {
	ranks  []int
	index  map[int]int
	packed snapshot.Ranks
}

func newRoster(ranks []int) *roster {
	r := &roster{ranks: ranks, index: make(map[int]int, len(ranks)), packed: snapshot.PackRanks(ranks)}
	for i, rank := range ranks {
		r.index[rank] = i
	}
	return r
}

func (r *roster) has(rank int) bool {
	_, found := r.index[rank]
	return found
}

// rosters parses each distinct list of ranks once. A list that cannot be read maps to nil.
type rosters map[unique.Handle[string]]*roster

func (all rosters) of(list unique.Handle[string]) *roster {
	r, known := all[list]
	if !known {
		r = parseRoster(list.Value())
		all[list] = r
	}
	return r
}

func parseRoster(list string) *roster {
	var ranks []int
	for field := range strings.FieldsFuncSeq(list, func(r rune) bool { return strings.ContainsRune("[], \t\r\n", r) }) {
		rank, err := strconv.Atoi(field)
		if err != nil || rank < 0 || rank >= MaxRanks || len(ranks) == MaxRanks {
			return nil
		}
		ranks = append(ranks, rank)
	}
	return newRoster(ranks)
}

var (
	labelledRank = regexp.MustCompile(`(?i)^(.*rank[_=-]?)(\d+)`)
	lastNumber   = regexp.MustCompile(`^(.*?)(\d+)\D*$`)
)

// splitName finds the digits that hold the rank: after "rank", or else the last in the file's
// name, or else in its folder's.
func splitName(path string) (prefix, digits string) {
	for _, name := range []string{filepath.Base(path), filepath.Base(filepath.Dir(path))} {
		for _, pattern := range []*regexp.Regexp{labelledRank, lastNumber} {
			if match := pattern.FindStringSubmatch(name); match != nil {
				return match[1], match[2]
			}
		}
	}
	return "", ""
}

// accepts checks a rank against the groups that the dump says it belongs to.
func (d *Dump) accepts(digits string, all rosters) error {
	rank, err := strconv.Atoi(digits)
	if err != nil || rank >= MaxRanks {
		return errors.New("its name does not end in a rank")
	}
	for name, c := range d.configs {
		r := all.of(c.ranks)
		if r == nil {
			return fmt.Errorf("the ranks of group %q cannot be read", name)
		}
		if len(r.ranks) > 0 && !r.has(rank) {
			return fmt.Errorf("its name says rank %d, which is not in all of its groups; name it by its global rank", rank)
		}
	}
	d.rank = rank
	return nil
}

// assignRanks returns the dumps whose rank is known.
func (j *Job) assignRanks(dumps []*Dump) []*Dump {
	families := map[string][]*Dump{}
	for _, d := range dumps {
		prefix, _ := splitName(d.path)
		families[prefix] = append(families[prefix], d)
	}
	cuts := map[string]int{}
	for prefix, family := range families {
		cuts[prefix] = j.prefixDigits(family)
	}
	return slices.DeleteFunc(slices.Clone(dumps), func(d *Dump) bool {
		prefix, digits := splitName(d.path)
		err := d.accepts(digits[cuts[prefix]:], j.rosters)
		if err != nil {
			j.skip(d, err.Error())
		}
		return err != nil
	})
}

// prefixDigits counts the leading digits that belong to the prefix, as the job id does in
// "trace_8812" + "3": the fewest common to all names that make every rank fit its groups.
func (j *Job) prefixDigits(family []*Dump) int {
	_, first := splitName(family[0].path)
	for cut := range len(first) {
		fits := !slices.ContainsFunc(family, func(d *Dump) bool {
			_, digits := splitName(d.path)
			return !strings.HasPrefix(digits, first[:cut]) || d.accepts(digits[cut:], j.rosters) != nil
		})
		if fits {
			return cut
		}
	}
	return 0
}
