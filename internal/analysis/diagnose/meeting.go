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
func (g *Group) inferMembers() {
	if len(g.Members) > 0 || len(g.byRank) == g.Size || 2*len(g.byRank) < g.Size {
		return
	}
	var world int
	creating := false
	for _, s := range g.byRank {
		p := s.Owner.Process.Process
		if world = p.WorldSize; world == 0 || g.Size%world != 0 || s.Rank/(g.Size/world) != p.Rank {
			return
		}
		creating = creating || s.IsCreating()
	}
	if !creating {
		return
	}
	g.Group = new(*g.Group)
	for rank := range world {
		g.Members = append(g.Members, snapshot.Run{First: rank, Count: g.Size / world})
	}
}

// IsCreating reports whether the member is in the call that makes its group.
func (s *Member) IsCreating() bool {
	return slices.ContainsFunc(s.Meetings, func(m snapshot.Meeting) bool { return m.Open && m.Seq == 0 })
}

func (j *job) findMeetingWaits(s *Member) {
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

func (s *Member) meetingOperation(meeting snapshot.Meeting, work *snapshot.Work) *Operation {
	g, key := s.In, fmt.Sprint(meeting.Seq, meeting.Members)
	if m := g.meetings[key]; m != nil {
		return m
	}
	m := s.newOperation(work, work.Ops[0])
	m.Meeting, g.meetings[key] = true, m
	needed := map[int]bool{}
	for rank := range meeting.Members.All {
		if needed[rank] = true; len(needed) > g.Size {
			break
		}
	}
	isNeeded := func(rank int) bool { return len(needed) == 0 || needed[rank] }
	for _, member := range g.Present {
		if isNeeded(g.Members.At(member.Rank)) {
			m.add(member, member.meetingProgress(meeting.Seq))
		}
	}
	for _, rank := range g.UnseenRanks {
		if isNeeded(rank) {
			m.Unseen, m.UnseenRanks = m.Unseen+1, append(m.UnseenRanks, rank)
		}
	}
	return m
}

func (s *Member) meetingProgress(seq uint64) progress {
	at := slices.IndexFunc(s.Meetings, func(m snapshot.Meeting) bool { return m.Seq >= seq })
	switch {
	case at >= 0 && s.Meetings[at].Seq == seq && s.Meetings[at].Open:
		return running
	case at >= 0 || seq == 0 && !s.assumed:
		return finished
	case s.Owner.Process.State == snapshot.Off:
		return untracked
	}
	return notIssued
}

// differingSubgroups explains a rendezvous that lacks nobody, or is part of a loop: the ranks have
// not made the same groups in the same order. It returns nil if they have.
func (r *Rank) differingSubgroups() *Finding {
	inRendezvous := r.Process.Stall != nil && slices.ContainsFunc(r.Members, func(s *Member) bool {
		return s.OnHost && slices.ContainsFunc(s.Meetings, func(m snapshot.Meeting) bool { return m.Open })
	})
	for _, s := range r.Members {
		if inRendezvous && s.OnHost && !s.Left && s.In.subgroups() != nil {
			return s.In.subgroups()
		}
	}
	return nil
}

func (g *Group) compareMeetings() *Finding {
	bySeq := map[uint64]*Difference{}
	for _, s := range g.Present {
		for _, meeting := range s.Meetings {
			if bySeq[meeting.Seq] == nil {
				bySeq[meeting.Seq] = &Difference{About: "members", undecided: g.Size}
			}
			bySeq[meeting.Seq].addMeeting(s, meeting)
		}
	}
	for _, seq := range slices.Sorted(maps.Keys(bySeq)) {
		if d := bySeq[seq].sorted(); seq > 0 && len(d.Sides) > 1 {
			m := d.Sides[0].Members[0].newOperation(&snapshot.Work{}, d.Sides[0].Op)
			m.Meeting = true
			return &Finding{Operation: m, Difference: d}
		}
	}
	return nil
}

func (d *Difference) addMeeting(s *Member, meeting snapshot.Meeting) {
	op := snapshot.Op{Kind: snapshot.OpKind(meeting.Name), Seq: meeting.Seq, Peer: snapshot.Unknown}
	at := slices.IndexFunc(d.Sides, func(v Version) bool { return v.Op == op && slices.Equal(v.Subgroup, meeting.Members) })
	if at < 0 && len(d.Sides) < maxSides {
		at, d.Sides = len(d.Sides), append(d.Sides, Version{Op: op, Subgroup: meeting.Members})
	}
	if at >= 0 {
		d.Sides[at].Members = append(d.Sides[at].Members, s)
		d.undecided--
	}
}

// waitInCreations reports whether every rank is making a communicator that lacks a member. The
// ranks that are lacked are then making others.
func (j *job) waitInCreations() bool {
	groups := map[*Group]bool{}
	for _, r := range j.Ranks {
		at := slices.IndexFunc(r.Members, func(s *Member) bool { return s.IsCreating() && s.In.Unseen > 0 })
		if at < 0 || r.Members[at].Size > len(j.Ranks) {
			return false
		}
		groups[r.Members[at].In] = true
	}
	return len(groups) > 1 && j.processes[0].Process.WorldSize > 0 && len(j.processes) >= j.processes[0].Process.WorldSize
}

// addLatecomers stands in for the ranks that their neighbours have seen running with no watchdog.
func (j *job) addLatecomers() {
	known := map[int]bool{}
	for _, r := range j.Ranks {
		known[r.Number], known[r.Process.Process.Rank] = true, true
	}
	added := map[int]*Process{}
	for _, witness := range j.processes {
		for _, late := range witness.Latecomers {
			if !known[late.Rank] {
				p := &Process{Snapshot: &snapshot.Snapshot{Process: late, State: snapshot.Running, TakenAt: witness.TakenAt}, Liveness: Alive, late: true}
				known[late.Rank], added[late.Rank] = true, p
				j.processes = append(j.processes, p)
				j.addProcess(p)
			}
			// Its neighbours read its stack at the same moment, and only one at a time can.
			if p := added[late.Rank]; p != nil && p.Process == late && len(p.Inspected().Stack) == 0 {
				p.Inspection = cmp.Or(witness.Inspected().Latecomers[late.PID], p.Inspection)
			}
		}
	}
}
