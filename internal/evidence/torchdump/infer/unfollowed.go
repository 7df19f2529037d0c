package infer

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// halves counts each member's unfinished sends and receives.
type halves map[*member]map[direction]uint64

func (h halves) add(m *member, op snapshot.Op) uint64 {
	if h[m] == nil {
		h[m] = map[direction]uint64{}
	}
	h[m][direction{op.Kind, op.Peer}]++
	return h[m][direction{op.Kind, op.Peer}]
}

// settleUnfollowed decides the transfers whose end is not recorded. One is unfinished if the
// counts show that its partner was never issued, and is otherwise taken to have finished. It
// reports whether counts that cannot be compared leave some without a partner.
func (g *group) settleUnfollowed() (unbalanced bool) {
	pending, passed := halves{}, halves{}
	for _, m := range g.members {
		for _, l := range m.unfinished {
			for _, op := range l.ops {
				pending.add(m, op)
			}
		}
	}
	for _, m := range g.members {
		for _, l := range m.unfinished {
			l.finished = l.unfollowed
			for _, op := range l.ops {
				mine, theirs, peer := direction{op.Kind, op.Peer}, direction{op.Kind.Opposite(), m.rank}, g.byRank[op.Peer]
				switch nth := passed.add(m, op); {
				case !l.unfollowed:
				case peer != nil && m.dump.fromStart && peer.dump.fromStart:
					l.finished = l.finished && m.transfersDone[mine]+nth <= peer.transfersDone[theirs]+pending[peer][theirs]
				case peer != nil && g.isPair() && peer.listed:
					l.finished = l.finished && l.seq <= peer.issuedTransfers
				case !l.overtaken:
					unbalanced = unbalanced || pending[m][mine] != pending[peer][theirs]
				}
			}
		}
	}
	return unbalanced
}

// fileUnfollowed moves what settleUnfollowed has finished, and reports whether the rank may still
// be waiting in any of it.
func (d *Digest) fileUnfollowed() (unsure bool) {
	isFinished := func(l *launch) bool { return l.finished }
	for _, l := range d.unfinished {
		if l.finished {
			l.member.finish(l)
			unsure = unsure || !l.overtaken
		}
	}
	d.unfinished = slices.DeleteFunc(d.unfinished, isFinished)
	for _, m := range d.members {
		m.unfinished = slices.DeleteFunc(m.unfinished, isFinished)
	}
	return unsure
}
