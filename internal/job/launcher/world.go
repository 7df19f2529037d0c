package launcher

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// worldGroups are those that may be made of the launcher's processes: they have its size, and the process has its number.
func worldGroups(snap *snapshot.Snapshot) []snapshot.Group {
	return slices.DeleteFunc(slices.Clone(snap.Groups), func(g snapshot.Group) bool {
		return g.Left || g.Size != snap.Process.WorldSize ||
			slices.ContainsFunc(snap.Groups, func(held snapshot.Group) bool { return held.ID == g.ID && held.Rank != snap.Process.Rank })
	})
}

func isBeingMade(g snapshot.Group) bool {
	return slices.ContainsFunc(g.Meetings, func(m snapshot.Meeting) bool { return m.Open && m.Seq == 0 })
}

// tasksIn counts the members of a group that have a record. They agree if there are any, and each
// was started with its rank in the group, as the workers of a single task are not.
func tasksIn(g snapshot.Group, records []*snapshot.Snapshot) (tasks int, agree bool) {
	ranks := map[int]bool{}
	for _, record := range records {
		for _, held := range record.Groups {
			if held.ID != g.ID {
				continue
			}
			started := placeOf(record.Process.PID).Rank
			if held.Rank != record.Process.Rank || started != snapshot.Unknown && started != held.Rank {
				return 0, false
			}
			ranks[held.Rank] = true
		}
	}
	return len(ranks), len(ranks) > 0
}
