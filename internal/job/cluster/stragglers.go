package cluster

import (
	"context"
	"math"
	"slices"
	"sync"

	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
	"github.com/collwatch/collwatch/internal/analysis/straggler"
	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// stragglersOf goes by the ranks' own entries, so that a list which the store has lost is posted again.
func stragglersOf(run membership.Run) []snapshot.Straggler {
	all := []snapshot.Straggler{}
	for _, m := range run.Members {
		if m.Reports() {
			all = append(all, m.Stragglers...)
		}
	}
	straggler.Sort(all)
	return all
}

func timedRanks(run membership.Run) []straggler.Rank {
	var inputs []diagnose.Input
	for _, m := range run.Members {
		if m.Reports() {
			inputs = append(inputs, diagnose.Input{Snapshot: m.Snapshot, Liveness: diagnose.Alive})
		}
	}
	return diagnose.Timed(inputs)
}

// untimed counts the processes that work with peers on a GPU, and hold no rank that is timed.
func untimed(run membership.Run) (n int) {
	timed := map[string]bool{}
	for _, r := range timedRanks(run) {
		timed[r.Process.ID] = true
	}
	works := func(g snapshot.Group) bool { return g.Size > 1 && !g.OnHost && !g.Left }
	for _, m := range run.Members {
		if m.Reports() && !timed[m.Process.ID] && slices.ContainsFunc(m.Groups, works) {
			n++
		}
	}
	return n
}

// reviewTiming posts the run's stragglers, if that is news.
func (c client) reviewTiming(ctx context.Context, run membership.Run) error {
	known := stragglersOf(run)
	found := straggler.Find(timedRanks(run), known)
	isNews := func(s snapshot.Straggler) bool {
		was := counterpart(s, known)
		return was == nil || was.Side != s.Side || was.WindowMs < s.WindowMs || math.Abs(was.Cost-s.Cost) > s.Cost/10
	}
	if len(found) == len(known) && !slices.ContainsFunc(found, isNews) {
		return nil
	}
	l, err := c.listing(ctx)
	if err == nil {
		_, err = c.post(ctx, store.Messages, protocol.MessageName(protocol.SlowKind, l.Slow+1), found)
	}
	if err == nil && l.Slow > 0 {
		err = c.Store.Delete(ctx, c.table(store.Messages), protocol.MessageName(protocol.SlowKind, l.Slow))
	}
	return err
}

func counterpart(s snapshot.Straggler, among []snapshot.Straggler) *snapshot.Straggler {
	for i := range among {
		if among[i].Process == s.Process && among[i].Rank == s.Rank && among[i].Kind == s.Kind {
			return &among[i]
		}
	}
	return nil
}

// stragglerNews is the latest straggler list, and the last that the host was told of.
type stragglerNews struct {
	latest atomic.Pointer[[]snapshot.Straggler]
	// telling is held while the GPUs are asked about.
	telling sync.Mutex
	told    []snapshot.Straggler
}

// tellOfStragglers catches up with the latest list. Every process tells its host, and the one that is named prints.
func (m *Member) tellOfStragglers() {
	m.news.telling.Lock()
	defer m.news.telling.Unlock()
	before, now := m.news.told, slices.Clone(*m.news.latest.Load())
	tell := func(s snapshot.Straggler, label, message string) {
		if s.Process != m.process.ID {
			label = ""
		}
		if s.Stage == nil || s.Stage.First == s.Rank {
			m.local.Apply(protocol.Slow{Label: label, Message: message})
		}
	}
	for _, s := range before {
		if counterpart(s, now) == nil {
			tell(s, "recovered", report.Recovered(s))
		}
	}
	var own []snapshot.Straggler
	for i := range now {
		s := &now[i]
		if was := counterpart(*s, before); was != nil {
			s.GPU = was.GPU
		} else {
			m.askAboutGPU(s)
			tell(*s, "slow", report.Slow(*s))
		}
		if s.Process == m.process.ID {
			own = append(own, *s)
		}
	}
	m.news.told = now
	m.stragglers.Store(&own)
	m.changed()
}

func (m *Member) askAboutGPU(s *snapshot.Straggler) {
	if s.Process == m.process.ID && s.Kind == snapshot.SlowRank && s.GPU != nil && m.config.Helper != nil {
		for _, gpu := range m.config.Helper.AskAboutGPUs([]int{s.GPU.Device}) {
			s.GPU = &gpu
		}
	}
}
