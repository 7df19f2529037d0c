package infer

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/collwatch/collwatch/internal/evidence/torchdump"
)

var (
	// numberInPath is a number and the text before it.
	numberInPath = regexp.MustCompile(`(\D*)(\d+)`)
	label        = regexp.MustCompile(`(?i)(local|node)?[_ -]?rank[_=. -]?$`)

	errNoRank    = errors.New("its name holds no rank")
	errAmbiguous = errors.New(`its rank is ambiguous: more than one number in its path could be it; put "rank" before the right one`)
)

// candidate is a number in a path, which may be the rank.
type candidate struct {
	digits           string
	labelled, inName bool
}

// family is the dumps that are named alike.
type family struct {
	dumps []*Digest
	// candidates are each dump's, from the end of its path.
	candidates [][]candidate
}

func candidates(path string) (shape string, found []candidate) {
	folder, name := filepath.Split(path)
	for _, part := range []string{name, folder} {
		for _, match := range slices.Backward(numberInPath.FindAllStringSubmatch(part, -1)) {
			word := label.FindStringSubmatch(match[1])
			found = append(found, candidate{match[2], word != nil && word[1] == "", part == name})
			if part == name && len(found) == 1 {
				shape = match[1]
			}
		}
		if part == name {
			shape += strconv.Itoa(len(found))
		}
	}
	return shape, found
}

// assignRanks returns the dumps whose rank is known.
func (j *Job) assignRanks(dumps []*Digest) []*Digest {
	families := map[string]*family{}
	for _, d := range dumps {
		shape, found := candidates(d.path)
		if families[shape] == nil {
			families[shape] = &family{}
		}
		f := families[shape]
		f.dumps, f.candidates = append(f.dumps, d), append(f.candidates, found)
	}
	var known []*Digest
	for _, shape := range slices.Sorted(maps.Keys(families)) {
		f := families[shape]
		best, err := j.bestReading(f)
		for i, d := range f.dumps {
			refusal := err
			if err == nil {
				d.rank, refusal = j.checkRank(d, best[i])
			}
			if refusal != nil {
				j.skip(d, refusal.Error())
			} else {
				known = append(known, d)
			}
		}
	}
	return known
}

// bestReading picks the place in the family's paths whose numbers tell most dumps apart, and fit
// the groups that they list. Among equals, "rank" in front wins, then a whole number, then the file's name.
func (j *Job) bestReading(f *family) ([]string, error) {
	var best []string
	var bestScore []int
	err := errNoRank
	for at, c := range f.candidates[0] {
		whole := make([]string, len(f.dumps))
		for i, found := range f.candidates {
			if at < len(found) {
				whole[i] = found[at].digits
			}
		}
		reading := whole
		if c.inName && at == 0 {
			reading = j.withoutPrefix(f, whole)
		}
		score := []int{j.countRanks(f, reading), point(c.labelled), point(reading[0] == whole[0]), point(c.inName)}
		switch order := slices.Compare(score, bestScore); {
		case !c.inName && !c.labelled && score[0] < 2: // any folder may have a number in its name
		case order > 0:
			best, bestScore, err = reading, score, nil
		case order == 0 && score[0] > 0 && !slices.EqualFunc(best, reading, sameNumber):
			err = errAmbiguous
		}
	}
	return best, err
}

func point(earned bool) int {
	if earned {
		return 1
	}
	return 0
}

func sameNumber(a, b string) bool { return strings.TrimLeft(a, "0") == strings.TrimLeft(b, "0") }

func (j *Job) countRanks(f *family, reading []string) int {
	ranks := map[int]bool{}
	for i, d := range f.dumps {
		if rank, err := j.checkRank(d, reading[i]); err == nil {
			ranks[rank] = true
		}
	}
	return len(ranks)
}

// withoutPrefix drops leading digits that belong to the prefix, as the job id does in
// "trace_8812" + "3": the fewest common to all names that make every rank fit its groups.
func (j *Job) withoutPrefix(f *family, reading []string) []string {
	shorter := slices.Clone(reading)
	for {
		fits := true
		for i, d := range f.dumps {
			_, err := j.checkRank(d, shorter[i])
			fits = fits && err == nil
		}
		if fits {
			return shorter
		}
		for i, first := 0, shorter[0][0]; i < len(shorter); i++ {
			if len(shorter[i]) == 1 || shorter[i][0] != first {
				return reading
			}
			shorter[i] = shorter[i][1:]
		}
	}
}

// checkRank checks a number against the groups that the dump says it belongs to.
func (j *Job) checkRank(d *Digest, number string) (int, error) {
	rank, err := strconv.Atoi(number)
	if err != nil || rank >= torchdump.MaxRanks {
		return 0, errNoRank
	}
	for name, c := range d.configs {
		list := j.rankLists.of(c.ranks)
		if list == nil {
			return 0, fmt.Errorf("the ranks of group %q cannot be read", name)
		}
		if len(list.ranks) > 0 && !list.has(rank) {
			return 0, fmt.Errorf("its name says rank %d, which is not in all of its groups; name it by its global rank", rank)
		}
	}
	return rank, nil
}
