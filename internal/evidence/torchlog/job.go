package torchlog

import (
	"cmp"
	"maps"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// job is what the lines of one hang say.
type job struct {
	ranks map[int]*rank
	// groups has under "" the positions whose group the log does not name.
	groups map[string]*group
	// size is the least that the job can have.
	size int
	// folded counts the timeouts that Ray has dropped.
	folded int
	// thinned says that ranks which have timed out may have lost their lines to Ray.
	thinned bool
}

type rank struct {
	number    int
	positions []*position
	// alarmed says that it has had a timeout or an error, which its positions may not show.
	alarmed bool
	// crash is an error of its own, and echo one that may be a peer's doing.
	crash, echo *Crash
}

// position is where one rank stands in one group.
type position struct {
	rank *rank
	// groupRank may be Unknown in a group with no name.
	groupRank int
	timeout   *timeout
	stack     snapshot.Stack
	status    *status
	report    *desyncReport
	// reported is what a desync report says of it, or nil.
	reported *state
	// repeated says that it timed out more than once, and that the log does not say when.
	repeated bool
	// unprefixed says that the number of its rank may be only that in the group, and guessed that it may be no member.
	unprefixed, guessed bool
	// inFold says that it is taken for one whose timeout Ray has dropped.
	inFold bool
}

func newJob(lines []*Line) *job {
	j := &job{ranks: map[int]*rank{}, groups: map[string]*group{}}
	lines = nameGroups(lines)
	isTimeout := func(l *Line) bool { return l.timeout != nil && !l.repeat }
	for _, line := range lines {
		j.size = max(j.size, line.rank+1, line.groupRank+1, line.alarm+1)
		if isTimeout(line) {
			j.folded += line.folded
		}
		if line.alarm >= 0 {
			j.rank(line.alarm).alarmed = true
		}
		switch {
		case line.timeout != nil:
			j.size = max(j.size, line.timeout.groupSize())
			j.position(line.likelyRank(), line.group, line.groupRank).take(line)
		case line.status == nil || line.rank < 0:
		case line.group != "":
			j.position(line.rank, line.group, line.groupRank).take(line)
		case line.status.failed != 0:
			j.rank(line.rank).alarmed = true
		}
	}
	j.thinned = j.folded > 0 || !slices.ContainsFunc(lines, isTimeout) && slices.ContainsFunc(lines, func(l *Line) bool { return l.folded > 0 })
	j.takeCrashes(lines)
	return j
}

// takeCrashes leaves out the errors that came too late to be the cause, and those of an earlier start.
func (j *job) takeCrashes(lines []*Line) {
	type writer struct {
		rank int
		log  *byte
	}
	inHang, wrote, alarmed := map[*Line]bool{}, map[writer]bool{}, map[int]bool{}
	for _, line := range lines {
		if line.IsFromWatchdog() {
			inHang[line], wrote[writer{line.rank, line.log}], alarmed[line.rank] = true, true, true
		}
	}
	for _, line := range lines {
		// One process writes to one log.
		if line.crash == nil || inHang[line.crash.follows] || alarmed[line.rank] && !wrote[writer{line.rank, line.log}] {
			continue
		}
		switch r := j.rank(line.rank); {
		case line.crash.isEcho:
			r.echo, r.alarmed = line.crash, true
		case line.crash.onDevice || !slices.ContainsFunc(r.positions, (*position).waits):
			r.crash = line.crash
		}
	}
}

func (j *job) rank(number int) *rank {
	if j.ranks[number] == nil {
		j.ranks[number], j.size = &rank{number: number}, max(j.size, number+1)
	}
	return j.ranks[number]
}

func (j *job) position(number int, name string, groupRank int) *position {
	if j.groups[name] == nil {
		j.groups[name] = &group{name: name, members: map[int]*position{}}
	}
	members := j.groups[name].members
	if members[number] == nil {
		r := j.rank(number)
		members[number] = &position{rank: r, groupRank: groupRank}
		r.positions = append(r.positions, members[number])
	}
	members[number].groupRank = max(members[number].groupRank, groupRank)
	return members[number]
}

// take keeps the first work that timed out, and the latest counters.
func (p *position) take(line *Line) {
	t := line.timeout
	if t == nil {
		if p.status == nil || line.status.enqueued > p.status.enqueued || line.status.enqueued == p.status.enqueued && line.status.failed != 0 {
			p.status = line.status
		}
		return
	}
	p.unprefixed, p.report = p.unprefixed || line.rank < 0, cmp.Or(p.report, line.report)
	if p.timeout != nil && line.at.IsZero() && line.report == nil && p.timeout.ageMs != 0 && *p.timeout != *t {
		p.repeated = true
	}
	if p.timeout == nil || t.seq < p.timeout.seq || t.seq == p.timeout.seq && t.ageMs > p.timeout.ageMs {
		p.timeout = t
	}
	if t.seq == p.timeout.seq && line.stack != nil {
		p.stack = line.stack.Trim()
	}
}

func inOrder[K cmp.Ordered, V any](all map[K]V) []V {
	values := make([]V, 0, len(all))
	for _, key := range slices.Sorted(maps.Keys(all)) {
		values = append(values, all[key])
	}
	return values
}
