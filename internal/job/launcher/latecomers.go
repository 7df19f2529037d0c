package launcher

import (
	"slices"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// Latecomers finds the ranks on this host that a process waits for in a meeting, and that have not
// loaded the watchdog. A name or a variable proves nothing, since other jobs have the same. So the
// group must be the launcher's world, and they must be children of the launcher that started
// this process. records returns those on this host.
func Latecomers(own *snapshot.Snapshot, records func() []*snapshot.Snapshot) (late []snapshot.Process) {
	self := own.Process
	place := placeOf(self.PID)
	isAwaited := func(g snapshot.Group) bool {
		if !slices.ContainsFunc(g.Meetings, func(m snapshot.Meeting) bool { return m.Open }) {
			return false
		}
		if !place.RankIsTask {
			return true
		}
		tasks, agree := tasksIn(g, records())
		return agree && tasks > 1
	}
	if place.Rank != self.Rank || place.WorldSize != self.WorldSize || !slices.ContainsFunc(worldGroups(own), isAwaited) {
		return nil
	}
	for rank, pids := range fellowRanks(self.PID, place) {
		if !slices.ContainsFunc(pids, isWatched) {
			// Of a rank's processes, the largest is the program, and the rest are shells and wrappers.
			pid := slices.MaxFunc(pids, func(a, b int) int { return residentPages(a) - residentPages(b) })
			late = append(late, snapshot.Process{Host: self.Host, PID: pid, Rank: rank, WorldSize: self.WorldSize})
		}
	}
	slices.SortFunc(late, func(a, b snapshot.Process) int { return a.Rank - b.Rank })
	return late
}

// fellowRanks returns, by rank, the processes that pid's launcher has started under `collwatch run`. The launcher
// is the nearest ancestor with other ranks below it, and no further up than the one that gave pid its rank.
// One that has started some rank twice runs several jobs, which cannot be told apart.
func fellowRanks(pid int, own Place) map[int][]int {
	children := readFamily()
	for launcher := parentOf(pid); launcher > 1; pid, launcher = launcher, parentOf(launcher) {
		ranks, branchOf := map[int][]int{}, map[int]int{}
		for _, branch := range children[launcher] {
			for _, process := range children.from(branch) {
				place := placeOf(process)
				if branch == pid || GetenvOf(process)("COLLWATCH_RUN_ID") == "" || place.Rank == snapshot.Unknown ||
					place.Job != own.Job || place.Attempt != own.Attempt || place.WorldSize != own.WorldSize {
					continue
				}
				if first, seen := branchOf[place.Rank]; seen && first != branch || place.Rank == own.Rank && isWatched(process) {
					return nil
				}
				ranks[place.Rank], branchOf[place.Rank] = append(ranks[place.Rank], process), branch
			}
		}
		delete(ranks, own.Rank) // a helper of this rank's, such as a logger
		if len(ranks) > 0 || placeOf(launcher).Rank != own.Rank {
			return ranks
		}
	}
	return nil
}
