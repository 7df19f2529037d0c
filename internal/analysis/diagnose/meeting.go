package diagnose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// A meeting is a wait only where it is known whom it lacks. Otherwise it is a host call like any other.

// inferMembers gives a communicator that is being made the whole job for its members, if it is
// as large as that and most are there in the launcher's order. Each process may have several.
func (g *group) inferMembers() {
	if len(g.Members) > 0 || len(g.byRank) == g.Size || 2*len(g.byRank) < g.Size {
		return
	}
	var world int
	creating := false
	for _, s := range g.byRank {
		p := s.worker.process.Process
		if world = p.WorldSize; world == 0 || g.Size%world != 0 || s.Rank/(g.Size/world) != p.Rank {
			return
		}
		creating = creating || s.isCreating()
	}
	if !creating {
		return
	}
	g.Group = new(*g.Group)
	for rank := range world {
		g.Members = append(g.Members, snapshot.Run{First: rank, Count: g.Size / world})
	}
}

func (s *member) isCreating() bool {
	return slices.ContainsFunc(s.Meetings, func(m snapshot.Meeting) bool { return m.Open && m.Seq == 0 })
}

func (j *job) findMeetingWaits(s *member) {
	for _, meeting := range s.Meetings {
		if !meeting.Open {
			continue
		}
		op := snapshot.Op{Kind: snapshot.OpKind(meeting.Name), Seq: meeting.Seq, Peer: snapshot.Unknown}
		work := &snapshot.Work{State: snapshot.Blocked, Ops: []snapshot.Op{op}, AgeMs: meeting.AgeMs}
		if m := s.meetingOperation(meeting, work); m.open() {
			s.addWait(work, m, meeting.AgeMs >= j.patienceMs)
		}
	}
}

func (s *member) meetingOperation(meeting snapshot.Meeting, work *snapshot.Work) *operation {
	g, key := s.group, fmt.Sprint(meeting.Seq, meeting.Members)
	if m := g.meetings[key]; m != nil {
		return m
	}
	m := s.newOperation(work, work.Ops[0])
	m.meeting, g.meetings[key] = true, m
	needed := map[int]bool{}
	for rank := range meeting.Members.All {
		if needed[rank] = true; len(needed) > g.Size {
			break
		}
	}
	isNeeded := func(rank int) bool { return len(needed) == 0 || needed[rank] }
	for _, member := range g.members {
		if isNeeded(g.Members.At(member.Rank)) {
			m.add(member, member.meetingProgress(meeting.Seq))
		}
	}
	for _, rank := range g.unseenRanks {
		if isNeeded(rank) {
			m.unseen, m.unseenRanks = m.unseen+1, append(m.unseenRanks, rank)
		}
	}
	return m
}

func (s *member) meetingProgress(seq uint64) progress {
	at := slices.IndexFunc(s.Meetings, func(m snapshot.Meeting) bool { return m.Seq >= seq })
	switch {
	case at >= 0 && s.Meetings[at].Seq == seq && s.Meetings[at].Open:
		return running
	case at >= 0 || seq == 0 && !s.assumed:
		return finished
	case s.worker.process.State == snapshot.Off:
		return untracked
	}
	return notIssued
}

// disagreement explains a rendezvous that lacks nobody, or is part of a loop: the ranks have
// not made the same groups in the same order. It returns nil if they have.
func (n *worker) disagreement() *cause {
	inRendezvous := slices.ContainsFunc(n.members, func(s *member) bool {
		return s.OnHost && slices.ContainsFunc(s.Meetings, func(m snapshot.Meeting) bool { return m.Open })
	})
	for _, s := range n.members {
		if g := s.group; inRendezvous && n.process.Stall != nil && s.OnHost && !s.Left {
			if !g.compared {
				g.compared, g.disagreement = true, g.compareMeetings()
			}
			if g.disagreement != nil {
				return g.disagreement
			}
		}
	}
	return nil
}

func (g *group) compareMeetings() *cause {
	versions := map[uint64]*mismatch{}
	for _, s := range g.members {
		for _, meeting := range s.Meetings {
			if versions[meeting.Seq] == nil {
				versions[meeting.Seq] = &mismatch{about: "members", undecided: g.Size}
			}
			versions[meeting.Seq].addMeeting(s, meeting)
		}
	}
	for _, seq := range slices.Sorted(maps.Keys(versions)) {
		if found := versions[seq].sortSides(); seq > 0 && len(found.sides) > 1 {
			first := found.sides[0]
			m := first.members[0].newOperation(&snapshot.Work{}, first.op)
			m.meeting = true
			return mismatchCause(m, found)
		}
	}
	return nil
}

func (m *mismatch) addMeeting(s *member, meeting snapshot.Meeting) {
	description := meeting.Name + " of " + describeRuns(meeting.Members)
	at := slices.IndexFunc(m.sides, func(known side) bool { return known.description == description })
	if at < 0 && len(m.sides) < maxSides {
		op := snapshot.Op{Kind: snapshot.OpKind(meeting.Name), Seq: meeting.Seq, Peer: snapshot.Unknown}
		at, m.sides = len(m.sides), append(m.sides, side{op: op, description: description})
	}
	if at >= 0 {
		m.sides[at].members = append(m.sides[at].members, s)
		m.undecided--
	}
}

// waitInCreations reports whether every rank is making a communicator that lacks a member. The
// ranks that are lacked are then making others.
func (j *job) waitInCreations() bool {
	groups := map[*group]bool{}
	for _, n := range j.workers {
		at := slices.IndexFunc(n.members, func(s *member) bool { return s.isCreating() && s.group.unseen > 0 })
		if at < 0 || n.members[at].Size > len(j.workers) {
			return false
		}
		groups[n.members[at].group] = true
	}
	return len(groups) > 1 && j.processes[0].Process.WorldSize > 0 && len(j.processes) >= j.processes[0].Process.WorldSize
}

// addLatecomers stands in for the ranks that their neighbours have seen running with no watchdog.
func (j *job) addLatecomers() {
	known := map[int]bool{}
	for _, n := range j.workers {
		known[n.rank], known[n.process.Process.Rank] = true, true
	}
	added := map[int]*process{}
	for _, witness := range j.processes {
		for _, late := range witness.Latecomers {
			if !known[late.Rank] {
				p := &process{Snapshot: &snapshot.Snapshot{Process: late, State: snapshot.Running, TakenAt: witness.TakenAt}, liveness: Alive, late: true}
				known[late.Rank], added[late.Rank] = true, p
				j.processes = append(j.processes, p)
				j.addProcess(p)
			}
			// Its neighbours read its stack at the same moment, and only one at a time can.
			if p := added[late.Rank]; p != nil && p.Process == late && len(p.inspection().Stack) == 0 {
				p.Inspection = cmp.Or(witness.inspection().Latecomers[late.PID], p.Inspection)
			}
		}
	}
}
