package straggler_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/straggler"
	"github.com/collwatch/collwatch/internal/process/timing"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// The intervals at the default thresholds, in seconds as all times here are.
const tick, heartbeat = 0.1, 10.0

// lateWaking is the most by which a sample comes after its time.
const lateWaking = 0.001

type span struct{ begin, end float64 }

type launch struct {
	span
	member             *member
	call               uint32
	blocking, replayed bool
}

type member struct {
	snapshot.Group
	timing timing.Group
	// launches are those that have yet to be seen finished, in order.
	launches []launch
}

// history is all that one rank has done.
type history struct {
	rank     int
	members  []*member
	launches []launch
	onHost   []span
	inPhase  []span
	inStep   bool
}

func (h *history) join(name string, id, rank, size int, peers ...int) *member {
	m := &member{Group: snapshot.Group{ID: fmt.Sprint(name, id), Name: name, Rank: rank, Size: size, GlobalRank: h.rank}}
	for _, peer := range peers {
		if peer >= 0 && peer < size {
			m.Links = append(m.Links, snapshot.Link{Peer: peer, SendsFinished: 100, RecvsFinished: 100})
		}
	}
	h.members = append(h.members, m)
	return m
}

func duration(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

func covers(spans *[]span, now float64) bool {
	for len(*spans) > 0 && (*spans)[0].end < now {
		*spans = (*spans)[1:]
	}
	return len(*spans) > 0 && (*spans)[0].begin <= now
}

// look retires the launches that have ended, as a poller does, and reports whether the next has begun.
func (m *member) look(now float64, clock time.Duration) (inside bool) {
	for ; len(m.launches) > 0 && m.launches[0].end <= now; m.launches = m.launches[1:] {
		if l := m.launches[0]; l.replayed {
			m.timing.AddReplays(clock, duration(l.end-l.begin), true)
		} else {
			m.timing.Finish(timing.Launch{Call: l.call, Blocking: l.blocking})
		}
	}
	return len(m.launches) > 0 && m.launches[0].begin <= now && !m.launches[0].replayed
}

// publish returns the rank's heartbeats. Its clock has an origin and a rate of its own, and the store dates each up to 0.2 s late.
func (h *history) publish(random *rand.Rand, until float64) (published []*snapshot.Snapshot) {
	slices.SortStableFunc(h.launches, func(a, b launch) int { return cmp.Compare(a.end, b.end) })
	var process timing.Process
	var sampler timing.Sampler
	for _, m := range h.members {
		m.launches = nil
	}
	for _, l := range h.launches {
		l.member.launches = append(l.member.launches, l)
	}
	origin, rate, next := 5*random.Float64(), 1+1e-4*random.NormFloat64(), heartbeat*random.Float64()
	phase := tick * random.Float64()
	if h.inStep {
		phase /= 100
	}
	due := math.Inf(1)
	sample := func(now float64) {
		clock := duration(origin + now*rate)
		for _, m := range h.members {
			sampler.Sample(&m.timing, clock, m.look(now, clock))
		}
		due = math.Inf(1)
		if interval := sampler.Next(clock, len(h.members), random.Float64()); interval > 0 {
			due = now + interval.Seconds() + lateWaking*random.Float64()
		}
	}
	for now := phase; now < until; now += tick {
		for due < now {
			sample(due)
		}
		if math.IsInf(due, 1) {
			sample(now)
		}
		clock := duration(origin + now*rate)
		process.Observe(clock, covers(&h.onHost, now), covers(&h.inPhase, now))
		if now < next {
			continue
		}
		next += heartbeat
		settled := clock
		for _, m := range h.members {
			if len(m.launches) > 0 {
				settled = min(settled, clock-duration(max(now-m.launches[0].begin, 0)))
			}
		}
		snap := &snapshot.Snapshot{
			Process: snapshot.Process{ID: fmt.Sprint("p", h.rank), Rank: h.rank}, State: snapshot.Running,
			TakenAt: duration(now + 0.2*random.Float64()).Milliseconds(), Timing: process.View(clock, settled),
		}
		for _, m := range h.members {
			m.Waits = m.timing.View(clock)
			snap.Groups = append(snap.Groups, m.Group)
		}
		published = append(published, snap)
	}
	return published
}

type review struct {
	at    float64
	found []snapshot.Straggler
}

func reviews(random *rand.Rand, histories []*history, until float64) (all []review) {
	var published [][]*snapshot.Snapshot
	for _, h := range histories {
		published = append(published, h.publish(random, until))
	}
	var known []snapshot.Straggler
	for now := heartbeat * (1 + random.Float64()); now < until; now += heartbeat {
		var inputs []diagnose.Input
		for i := range published {
			for len(published[i]) > 1 && published[i][1].TakenAt <= duration(now).Milliseconds() {
				published[i] = published[i][1:]
			}
			inputs = append(inputs, diagnose.Input{Snapshot: published[i][0], Liveness: diagnose.Alive})
		}
		known = straggler.Find(diagnose.Timed(inputs), known)
		all = append(all, review{now, known})
	}
	return all
}

// everNamed lists the ranks that any review has named as kind.
func everNamed(all []review, kind snapshot.SlowKind) (ranks []int) {
	for _, r := range all {
		for _, s := range r.found {
			if s.Kind == kind {
				ranks = append(ranks, s.Rank)
			}
		}
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}
