// Package clustertest has a watchdog that does as a test says.
package clustertest

import (
	"slices"
	"sync"
	"time"

	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// Heard is what the cluster has asked of a Local.
type Heard struct {
	Verdicts, Notes, Failures []string
	// Holds has the latest hold of each source.
	Holds     []protocol.Hold
	Restarts  int
	Snapshots int
}

// Local is a cluster.Local with no deadlines of its own. Its ages grow with the clock.
type Local struct {
	mu       sync.Mutex
	state    snapshot.Snapshot
	changed  time.Time
	revision uint64
	patience time.Duration
	heard    Heard
}

// New returns a Local that has nothing to watch.
func New(patience time.Duration) *Local { return &Local{patience: patience} }

// Change edits the state. Ages count from now.
func (l *Local) Change(edit func(*snapshot.Snapshot)) {
	l.locked(func() {
		edit(&l.state)
		l.changed = time.Now()
		l.revision++
	})
}

// SetPatience changes the warn threshold.
func (l *Local) SetPatience(d time.Duration) { l.locked(func() { l.patience = d }) }

// Register adds a group whose members are ranks 0 to size-1, after three collectives.
func (l *Local) Register(name string, rank, size int) {
	l.Change(func(s *snapshot.Snapshot) {
		s.Groups = append(s.Groups, snapshot.Group{
			ID: name, Name: name, Size: size, Rank: rank, GlobalRank: rank, Device: rank, TimeoutMs: 540_000,
			Members: snapshot.Ranks{{Step: 1, Count: size}}, Finished: 3, Issued: 3,
		})
	})
}

// Issue starts the first group's next collective, age ago.
func (l *Local) Issue(kind snapshot.OpKind, age time.Duration) {
	l.Change(func(s *snapshot.Snapshot) {
		group := &s.Groups[0]
		group.Issued = group.Finished + 1
		op := snapshot.Op{Kind: kind, Seq: group.Issued, Peer: snapshot.Unknown}
		group.Pending = []snapshot.Work{{State: snapshot.Started, Ops: []snapshot.Op{op}, AgeMs: age.Milliseconds()}}
	})
}

// Stall is Issue for a collective that has passed the warn threshold.
func (l *Local) Stall(kind snapshot.OpKind) {
	age, _ := l.Limits()
	l.Issue(kind, age)
	l.Change(func(s *snapshot.Snapshot) {
		s.Stall = &snapshot.Stall{Group: s.Groups[0].ID, Message: string(kind) + " makes no progress", AgeMs: age.Milliseconds()}
	})
}

// Finish completes the first group's next collective.
func (l *Local) Finish() {
	l.Change(func(s *snapshot.Snapshot) {
		group := &s.Groups[0]
		group.Finished++
		group.Issued, group.Pending, s.Stall = group.Finished, nil, nil
	})
}

// Heard returns a copy of what has been asked so far.
func (l *Local) Heard() (heard Heard) {
	l.locked(func() {
		heard = l.heard
		heard.Holds = slices.Clone(heard.Holds)
	})
	return heard
}

func (l *Local) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

// Snapshot implements cluster.Local.
func (l *Local) Snapshot() *snapshot.Snapshot {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.heard.Snapshots++
	snap, aged := l.state, time.Since(l.changed).Milliseconds()
	snap.Groups, snap.SinceProgressMs = slices.Clone(snap.Groups), aged
	for i := range snap.Groups {
		if group := &snap.Groups[i]; len(group.Pending) > 0 {
			group.Pending = slices.Clone(group.Pending)
			group.Pending[0].AgeMs += aged
		}
	}
	if snap.Stall != nil {
		snap.Stall = new(*snap.Stall)
		snap.Stall.AgeMs += aged
	}
	if snap.Phase != nil {
		snap.Phase = new(*snap.Phase)
		snap.Phase.ElapsedMs += aged
	}
	return &snap
}

// Revision implements cluster.Local.
func (l *Local) Revision() (revision uint64) {
	l.locked(func() { revision = l.revision })
	return revision
}

// Limits implements cluster.Local.
func (l *Local) Limits() (patience, timeout time.Duration) {
	l.locked(func() { patience = l.patience })
	return patience, 0
}

// Apply implements cluster.Local.
func (l *Local) Apply(directive protocol.Directive) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch d := directive.(type) {
	case protocol.Hold:
		l.heard.Holds = append(slices.DeleteFunc(l.heard.Holds, func(h protocol.Hold) bool { return h.Source == d.Source }), d)
	case protocol.Restart:
		l.heard.Restarts++
		l.state.Stall, l.changed = nil, time.Now()
		l.revision++
	case protocol.Announce:
		l.heard.Verdicts = append(l.heard.Verdicts, d.Verdict)
	case protocol.Note:
		l.heard.Notes = append(l.heard.Notes, d.Message)
	case protocol.Fail:
		l.heard.Failures = append(l.heard.Failures, d.Reason)
	}
}

// Go implements cluster.Local.
func (l *Local) Go(task func()) { go task() }
