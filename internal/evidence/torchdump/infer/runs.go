package infer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// MixedRunsError says that the dumps cannot all come from one run.
type MixedRunsError struct {
	// First and Second are a file from each run.
	First, Second string
	Reason        string
}

func (e *MixedRunsError) Error() string {
	return fmt.Sprintf("the dumps of two runs are mixed: %s and %s %s; name the folder or the files of one run", e.First, e.Second, e.Reason)
}

// onePerRank keeps each rank's newest dump. PyTorch has a recorder for each backend, so the
// dumps of other backends are returned apart.
func (j *Job) onePerRank(dumps []*Digest) (kept, otherBackends []*Digest, err error) {
	byRank := map[int]*Digest{}
	for _, d := range dumps {
		rival := byRank[d.rank]
		switch {
		case rival == nil:
			byRank[d.rank] = d
		case d.backend() != rival.backend() && d.backend() != "" && rival.backend() != "":
			if rival.backend() == "gloo" {
				d, rival = rival, d
			}
			byRank[d.rank], otherBackends = rival, append(otherBackends, d)
		case !d.sameRunAs(rival):
			return nil, nil, &MixedRunsError{rival.path, d.path, fmt.Sprintf("are both from rank %d, with different histories", d.rank)}
		default:
			if d.newerThan(rival) {
				d, rival = rival, d
			}
			byRank[d.rank] = rival
			j.skip(d, "the same rank as "+rival.path+", and no newer")
		}
	}
	kept = slices.SortedFunc(maps.Values(byRank), func(a, b *Digest) int { return cmp.Compare(a.rank, b.rank) })
	return kept, otherBackends, nil
}

func (d *Digest) backend() string {
	if d.last == nil {
		return ""
	}
	return d.last.member.backend
}

func (d *Digest) sameRunAs(other *Digest) bool {
	if d.last == nil || other.last == nil {
		return maps.Equal(d.statuses, other.statuses)
	}
	// Overlapping spans of time cannot come from two runs of one rank. A little slack allows
	// for a copy whose times were rounded.
	const slack = int64(time.Microsecond)
	if a, b := d.last, other.last; a.lastRecord == b.lastRecord {
		return max(a.createdNs-b.createdNs, b.createdNs-a.createdNs) <= slack
	}
	return d.firstNs <= other.lastNs+slack && other.firstNs <= d.lastNs+slack
}

func (d *Digest) newerThan(other *Digest) bool {
	if d.last == nil || other.last == nil {
		return false
	}
	return cmp.Or(cmp.Compare(d.last.lastRecord, other.last.lastRecord), cmp.Compare(len(other.unfinished), len(d.unfinished))) > 0
}

// checkGroups finds ranks that disagree about a group which both belong to.
func (j *Job) checkGroups(dumps []*Digest, byRank map[int]*Digest) error {
	checked := map[groupKey]bool{}
	for _, d := range dumps {
		for name, c := range d.configs {
			r := j.rankLists.of(c.ranks)
			key := groupKey{groupName{name: name}, r}
			if checked[key] {
				continue
			}
			checked[key] = true
			for _, rank := range r.ranks {
				other := byRank[rank]
				if other == nil {
					continue
				}
				theirs, known := other.configs[name]
				if known && theirs.ranks != c.ranks && len(j.rankLists.of(theirs.ranks).ranks) > 0 && !slices.Equal(r.ranks, j.rankLists.of(theirs.ranks).ranks) {
					return &MixedRunsError{d.path, other.path, fmt.Sprintf("disagree on the members of group %q", name)}
				}
			}
		}
	}
	return nil
}

// checkTimes finds ranks that were at work long after others must have timed out.
func checkTimes(dumps []*Digest, outdated map[*Digest]*Digest) error {
	const leastGap = 5 * time.Minute
	dated := slices.DeleteFunc(slices.Clone(dumps), func(d *Digest) bool { return d.lastNs <= 0 })
	slices.SortStableFunc(dated, func(a, b *Digest) int { return cmp.Compare(a.lastNs, b.lastNs) })
	mixed := func(earlier, later *Digest) error {
		gap := time.Duration(later.lastNs - earlier.lastNs).Round(time.Second)
		return &MixedRunsError{earlier.path, later.path, fmt.Sprintf("end %s apart", gap)}
	}
	var over *Digest // the latest so far that would not have lasted
	for i, d := range dated {
		if over != nil && d.lastNs-dated[i-1].lastNs > int64(max(3*time.Duration(over.timeout())*time.Millisecond, leastGap)) {
			return mixed(over, d)
		}
		if len(d.unfinished) > 0 && !d.frozen() || outdated[d] != nil {
			over = d
		}
		// A rank cannot have finished, earlier, what this one had not issued later.
		if ahead := outdated[d]; ahead != nil && ahead.lastNs > 0 && d.lastNs-ahead.lastNs > int64(time.Minute) {
			return mixed(ahead, d)
		}
	}
	return nil
}

func (d *Digest) timeout() int64 {
	const torchDefaultMs = 600_000
	return min(cmp.Or(d.timeoutMs, torchDefaultMs), (365 * 24 * time.Hour).Milliseconds())
}
