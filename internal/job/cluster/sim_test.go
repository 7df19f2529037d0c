package cluster

import (
	"flag"
	"fmt"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

var (
	schedules = flag.Uint64("schedules", 100, "how many schedules TestSchedules runs")
	firstSeed = flag.Uint64("seed", 0, "the first of their seeds")
)

type faultKind string

const (
	noFault   faultKind = "none"
	hang      faultKind = "hang"
	death     faultKind = "death"
	hostDeath faultKind = "host death"
	overrun   faultKind = "overrun"
)

const forEver = 1000 * time.Hour

// schedule is a world with a plot: perhaps an earlier run, a replaced rank and a long phase, and then a fault.
type schedule struct {
	*world
	fault   faultKind
	faultAt time.Duration
	// culprits are the fault's. excusable has, by rank, the time from which one has really held the job up.
	culprits  []int
	excusable map[int]time.Duration
	// began is when the run did. The last phase lasted until phaseEnd, and could have until budgetEnd.
	began, phaseEnd, budgetEnd time.Duration
	// quiet are the times in which the plot allows no disturbance.
	quiet [][2]time.Duration
}

func newSchedule(w *world) *schedule {
	return &schedule{world: w, fault: noFault, excusable: map[int]time.Duration{}}
}

func randomSchedule(seed uint64) *schedule {
	s := newSchedule(newWorld(seed, 2+int(seed%3), 1+int(seed/3%2)))
	oneIn := func(n int) bool { return s.random.IntN(n) == 0 }
	s.paired = s.perHost == 2 && oneIn(2)
	if seed%5 < 2 {
		s.useTCPStore()
	}
	at := time.Duration(0)
	if oneIn(5) {
		at = s.planEarlierRun()
	}
	s.began = at
	s.at(at, s.launch)
	at += s.between(10*time.Second, 90*time.Second)
	if oneIn(4) {
		at = s.planReplacement(at, s.random.IntN(s.size))
	}
	for range s.random.IntN(4) - 1 {
		lasts := s.between(70*time.Second, 14*time.Minute)
		at = s.planPhase(at, s.random.IntN(s.size), lasts, lasts+s.between(time.Second, 10*time.Minute)>>s.random.IntN(8))
		at += s.between(50*time.Second, 2*time.Minute)
	}
	faults := []faultKind{noFault, hang, hang, death, hostDeath, overrun}
	s.planFault(at, faults[s.random.IntN(len(faults))], s.random.IntN(s.size))

	kinds := []disturbanceKind{partition, partition, partition, freeze, lostWrites, lateWrites, restart, storeClock, hostClock}
	for range s.random.IntN(6) {
		d := disturbance{kind: kinds[s.random.IntN(len(kinds))], from: s.between(0, at+simTimeout), hosts: 1 + s.random.IntN(allHosts)}
		if oneIn(3) {
			d.from = max(0, at+s.between(-20*time.Second, 80*time.Second))
		}
		switch d.to = d.from + s.between(time.Second, 30*time.Minute)>>s.random.IntN(6); d.kind {
		case restart, storeClock:
			d.to, d.hosts = d.from+s.between(0, 20*time.Second), allHosts
		case partition, freeze:
			d.hosts = []int{d.hosts, 1 << s.random.IntN(len(s.hosts))}[s.random.IntN(2)]
		default:
		}
		if !slices.ContainsFunc(s.quiet, func(q [2]time.Duration) bool { return d.disturbs(allHosts, q[0], q[1]) }) {
			s.disturb(d)
		}
	}
	return s
}

// planEarlierRun leaves the entries of a killed run under the job's key.
func (s *schedule) planEarlierRun() (over time.Duration) {
	over = s.between(2*time.Second, 40*time.Second)
	s.at(0, s.launch)
	s.at(over, func() {
		for _, p := range s.ranks {
			p.kill()
		}
	})
	return over + s.between(time.Second, 20*time.Second)
}

// planReplacement kills a rank of a fault-tolerant job, whose peers then make their groups again with a new one.
func (s *schedule) planReplacement(at time.Duration, rank int) (over time.Duration) {
	s.tolerant, s.excusable[rank] = true, at
	s.at(at, func() {
		s.logf("rank %d dies, to be replaced", rank)
		s.ranks[rank].kill()
	})
	communicators, at := s.communicators(), at+s.between(time.Second, 40*time.Second)
	for r := range s.size {
		s.at(at+s.between(0, 10*time.Second), func() {
			if r == rank {
				s.start(r)
			}
			s.ranks[r].joinGroups(communicators)
		})
	}
	return at + s.between(20*time.Second, 2*time.Minute)
}

// planPhase keeps the store calm until the peers can have heard of a phase that outlasts their timeout.
func (s *schedule) planPhase(at time.Duration, rank int, lasts, budget time.Duration) (over time.Duration) {
	s.at(at, func() { s.ranks[rank].beginPhase(lasts, budget) })
	if lasts > simTimeout-time.Minute {
		s.quiet = append(s.quiet, [2]time.Duration{at - 5*time.Second, at + simWarn + 20*time.Second})
	}
	if _, known := s.excusable[rank]; !known {
		s.excusable[rank] = at // were its budget not heard, it would be rightly named
	}
	s.phaseEnd, s.budgetEnd = at+lasts, max(s.budgetEnd, at+budget)
	return s.phaseEnd
}

func (s *schedule) planFault(at time.Duration, fault faultKind, rank int) {
	s.fault, s.faultAt = fault, at
	for r := range s.size {
		if r == rank && fault != noFault || fault == hostDeath && r/s.perHost == rank/s.perHost {
			s.culprits = append(s.culprits, r)
		}
	}
	if fault == overrun {
		budget := s.between(10*time.Second, 12*time.Minute)
		s.planPhase(at, rank, forEver, budget)
	}
	for _, r := range s.culprits {
		s.at(at, func() {
			s.logf("%s of rank %d", fault, r)
			if s.ranks[r].busyUntil = forEver; fault == death || fault == hostDeath {
				s.ranks[r].kill()
			}
			if fault == hostDeath && s.ranks[r].host == 0 {
				s.endTCPStore()
			}
		})
	}
}

var culpritLine, suspectLine = regexp.MustCompile(`culprit: +rank (\d+)`), regexp.MustCompile(`suspect: +rank (\d+)`)

func ranksIn(verdict string, line *regexp.Regexp) (ranks []int) {
	for _, match := range line.FindAllStringSubmatch(verdict, -1) {
		rank, _ := strconv.Atoi(match[1])
		ranks = append(ranks, rank)
	}
	return ranks
}

func culpritsIn(verdict string) []int { return ranksIn(verdict, culpritLine) }

// tally counts how often each check applied, so that none can pass for want of cases.
type tally map[string]int

// check runs the schedule, and returns what went wrong.
func (s *schedule) check(count tally) (wrong []string) {
	complain := func(format string, args ...any) { wrong = append(wrong, fmt.Sprintf(format, args...)) }
	count["fault: "+string(s.fault)]++
	if s.tcpStore != nil {
		count["in the job's TCPStore"]++
	}
	if s.fault == noFault {
		s.runUntil(s.faultAt + simTimeout + time.Minute)
	} else {
		waits := func(p *process) bool { return !p.gone && !slices.Contains(s.culprits, p.Rank) }
		for s.runUntil(s.faultAt); slices.ContainsFunc(s.ranks, waits) && s.now < s.faultAt+2*time.Hour; {
			s.runUntil(s.now + time.Second)
		}
		s.runUntil(s.now + 20*time.Second)
	}
	wrong = s.broken
	for _, p := range s.processes {
		if p.ended && p.died < s.earliestEnd() {
			complain("rank %d was ended while the job was healthy", p.Rank)
		}
		for _, v := range p.verdicts {
			for _, rank := range culpritsIn(v.text) {
				if since, known := s.excusable[rank]; known && since <= v.at || slices.Contains(s.culprits, rank) && s.faultAt <= v.at {
					continue
				}
				complain("rank %d was named at %.2f, and is innocent", rank, v.at.Seconds())
			}
		}
	}
	if s.fault != noFault {
		s.checkEnding(count, complain)
		s.checkNaming(count, complain)
	}
	return wrong
}

func (s *schedule) earliestEnd() time.Duration {
	switch s.fault {
	case noFault:
		return forEver
	case death, hostDeath:
		return s.faultAt
	default:
		return s.faultAt + simTimeout - 5*time.Second
	}
}

func (s *schedule) checkEnding(count tally, complain func(string, ...any)) {
	const slack = 5 * time.Second
	first, stranded := forEver, false
	for _, p := range s.ranks {
		if slices.Contains(s.culprits, p.Rank) {
			continue
		}
		deadline := p.waitBegan + simTimeout
		switch {
		case s.fault == overrun && s.isCalm(allHosts, s.faultAt, s.budgetEnd+time.Minute):
			deadline = max(deadline, s.budgetEnd+slack)
		case s.fault == overrun || s.phaseEnd > 0 && !s.isCalm(allHosts, s.began, s.faultAt):
			// A budget that was heard stands. It counts from when it was, which a partition can put off.
			deadline = max(deadline, s.budgetEnd+simTimeout+s.longestDisturbance())
			count["deadlines after a budget that stood"]++
		default:
			count["deadlines of one timeout"]++
		}
		if !p.ended || p.died > deadline+slack {
			complain("rank %d had not ended by %.2f", p.Rank, deadline.Seconds())
		}
		first, stranded = min(first, p.died), stranded || p.stranded
	}
	culprit := s.ranks[s.culprits[0]]
	if s.fault == death || s.fault == hostDeath {
		return
	}
	// The end of the job's own store is no excuse, since the job brings it about.
	outside := world{disturbances: slices.DeleteFunc(slices.Clone(s.disturbances), func(d disturbance) bool { return d.kind == ending })}
	switch calm := outside.isCalm(allHosts, first-2*time.Minute, first+slack); {
	case calm && (!culprit.ended || culprit.died > first+2*time.Second || stranded):
		complain("the culprit did not end at once by order")
	case !culprit.ended && stranded:
		count["the culprit was left to the scheduler"]++
	case !culprit.ended:
		count["the culprit lived on unnoticed"]++
	}
}

func (s *schedule) longestDisturbance() (longest time.Duration) {
	for _, d := range s.disturbances {
		longest = max(longest, d.to-d.from+longestHang)
	}
	return longest
}

// checkNaming wants exactly the culprits from each waiter that reaches the store, as long as they do.
func (s *schedule) checkNaming(count tally, complain func(string, ...any)) {
	from, to := s.faultAt-time.Minute, s.faultAt+simWarn+time.Minute
	if s.fault == overrun {
		to = max(to, s.budgetEnd+time.Minute)
	}
	// Once the store's clock has been set, a dead process cannot be told from the one that it replaced.
	if s.fault != hang && len(s.processes) > s.size && slices.ContainsFunc(s.disturbances, func(d disturbance) bool { return d.kind == storeClock }) {
		return
	}
	needed := 1 << (s.culprits[0] / s.perHost)
	if s.fault != hang || s.paired {
		needed = allHosts
	}
	// A silent rank that was last seen in a phase may still be in it.
	if s.phaseEnd > 0 && s.fault != overrun {
		from, needed = min(from, s.phaseEnd), allHosts
	}
	// A host that dies with several ranks looks like one that has lost the store while one of them hung.
	line := culpritLine
	if len(s.culprits) > 1 {
		line = suspectLine
	}
	for _, p := range s.ranks {
		if slices.Contains(s.culprits, p.Rank) || !s.isCalm(needed|1<<p.host, from, to) {
			continue
		}
		count["verdicts that had to name the "+string(s.fault)]++
		if !slices.ContainsFunc(p.verdicts, func(v heard) bool {
			return v.at > s.faultAt && v.at < to && slices.Equal(ranksIn(v.text, line), s.culprits)
		}) {
			complain("rank %d did not name %v in time", p.Rank, s.culprits)
		}
	}
}

func TestSchedules(t *testing.T) {
	var mu sync.Mutex
	var runs errgroup.Group
	runs.SetLimit(runtime.GOMAXPROCS(0))
	total := tally{}
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		runs.Go(func() error {
			s, count := randomSchedule(seed), tally{}
			wrong := s.check(count)
			mu.Lock()
			defer mu.Unlock()
			for what, n := range count {
				total[what] += n
			}
			if *schedules == 1 {
				t.Log("\n" + strings.Join(s.log, "\n"))
			}
			if len(wrong) > 0 {
				t.Errorf("%s (%s); to see it, add: -v -schedules 1 -seed %d", wrong[0], s.fault, seed)
			}
			return nil
		})
	}
	require.NoError(t, runs.Wait())
	for _, what := range slices.Sorted(maps.Keys(total)) {
		t.Logf("%6d %s", total[what], what)
	}
	for _, fault := range []faultKind{hang, death, hostDeath, overrun} {
		assert.True(t, *schedules < 100 || total["verdicts that had to name the "+string(fault)] > 0, fault)
	}
}

func TestAScheduleIsTheSameEachTime(t *testing.T) {
	for seed := range uint64(6) {
		first, second := randomSchedule(seed), randomSchedule(seed)
		first.check(tally{})
		second.check(tally{})
		assert.Equal(t, first.log, second.log)
	}
}
