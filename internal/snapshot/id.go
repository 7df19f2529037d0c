package snapshot

import (
	"strconv"
	"strings"
)

// GroupID is the ID of a generation of the group called name. They count from 1.
func GroupID(name string, generation int) string {
	if generation == 1 {
		return name
	}
	return name + "#" + strconv.Itoa(generation)
}

// SplitGroupID undoes GroupID.
func SplitGroupID(id string) (name string, generation int) {
	if at := strings.LastIndexByte(id, '#'); at >= 0 {
		if n, err := strconv.ParseUint(id[at+1:], 10, 31); err == nil && n > 1 {
			return id[:at], int(n)
		}
	}
	return id, 1
}

// RenameGroups changes the groups' IDs wherever they stand.
func (s *Snapshot) RenameGroups(rename func(id string) string) {
	for i := range s.Groups {
		s.Groups[i].ID = rename(s.Groups[i].ID)
	}
	for i := range s.Recent {
		s.Recent[i].Group = rename(s.Recent[i].Group)
	}
	for i := range s.Faults {
		s.Faults[i].Group = rename(s.Faults[i].Group)
	}
	for i := range s.HostCalls {
		s.HostCalls[i].Group = rename(s.HostCalls[i].Group)
	}
	if s.Stall != nil {
		s.Stall.Group = rename(s.Stall.Group)
	}
}
