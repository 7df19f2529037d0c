package snapshot

import (
	"slices"
	"time"
)

// IsTroubled reports whether the process has a stall or a fault.
func (s *Snapshot) IsTroubled() bool { return s.Stall != nil || len(s.Faults) > 0 }

// JobSize is the number of ranks, as far as one snapshot shows it.
func (s *Snapshot) JobSize() int {
	size := s.Process.WorldSize
	for i := range s.Groups {
		size = max(size, s.Groups[i].Size)
	}
	return size
}

// LongestWait is the group whose work has gone longest without progress, or nil.
// Waiting in a group whose timeout is off is no stall, and does not count.
func (s *Snapshot) LongestWait() (group *Group, age time.Duration) {
	return s.longestWait(func(*Group, *Work) bool { return true })
}

// LongestNCCLWait leaves out waits on the host and waits for a request, which a healthy job may have for good.
func (s *Snapshot) LongestNCCLWait() (group *Group, age time.Duration) {
	return s.longestWait(func(g *Group, w *Work) bool { return !g.OnHost && !w.Request })
}

func (s *Snapshot) longestWait(counts func(*Group, *Work) bool) (group *Group, age time.Duration) {
	for i := range s.Groups {
		candidate := &s.Groups[i]
		if candidate.TimeoutMs == 0 || candidate.Left {
			continue
		}
		for j := range candidate.Pending {
			work := &candidate.Pending[j]
			if waited := time.Duration(work.AgeMs) * time.Millisecond; counts(candidate, work) && (group == nil || waited > age) {
				group, age = candidate, waited
			}
		}
	}
	return group, age
}

// AwaitedRequest is a server's oldest wait for a request, or nil.
func (s *Snapshot) AwaitedRequest() (oldest *Work) {
	for i := range s.Groups {
		if pending := s.Groups[i].Pending; len(pending) > 0 && pending[0].Request && (oldest == nil || pending[0].AgeMs > oldest.AgeMs) {
			oldest = &pending[0]
		}
	}
	return oldest
}

// LongestMeeting is how long the process has been waiting in a Meeting.
func (s *Snapshot) LongestMeeting() time.Duration {
	var ms int64
	for i := range s.Groups {
		for _, meeting := range s.Groups[i].Meetings {
			ms = max(ms, meeting.AgeMs)
		}
	}
	return time.Duration(ms) * time.Millisecond
}

// MoveTo puts all of the snapshot's times on another clock, which read takenAt when it was taken.
func (s *Snapshot) MoveTo(takenAt int64) {
	offset := takenAt - s.TakenAt
	s.TakenAt += offset
	s.Process.StartedAt += offset
	for i := range s.Groups {
		if s.Groups[i].JoinedAt != 0 {
			s.Groups[i].JoinedAt += offset
		}
	}
	for i := range s.Recent {
		s.Recent[i].FinishedAt += offset
	}
}

// ExitedCleanly reports whether a process left with nothing to look into.
// One that failed in the middle of a wait may have been the victim of a peer.
func (s *Snapshot) ExitedCleanly() bool {
	waiting, _ := s.LongestWait()
	return s.State == Exited && !s.IsTroubled() && (waiting == nil || s.ExitCode == nil || *s.ExitCode == 0)
}

// AssumeGlobalRank gives the launcher's rank to the groups that have none, unless the process holds several ranks.
func (s *Snapshot) AssumeGlobalRank(rank int) {
	device, seen := Unknown, make(map[string]bool, len(s.Groups))
	for i := range s.Groups {
		group := &s.Groups[i]
		if seen[group.ID] || (group.Device != Unknown && device != Unknown && group.Device != device) {
			return
		}
		seen[group.ID], device = true, max(device, group.Device)
	}
	for i := range s.Groups {
		if s.Groups[i].GlobalRank == Unknown {
			s.Groups[i].GlobalRank = rank
		}
	}
}

// HasNewGroup reports whether the process has joined a group since an earlier snapshot.
func (s *Snapshot) HasNewGroup(before *Snapshot) bool {
	inUse := make(map[string]bool, len(before.Groups))
	for i := range before.Groups {
		inUse[before.Groups[i].ID] = inUse[before.Groups[i].ID] || !before.Groups[i].Left
	}
	return slices.ContainsFunc(s.Groups, func(group Group) bool { return !group.Left && !inUse[group.ID] })
}
