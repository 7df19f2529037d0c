package diagnose

import (
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// describeHealth is for a job in which no stall is seen. That makes it healthy only if every
// rank can be vouched for.
func (j *job) describeHealth(v *Verdict) {
	if len(j.nodes) == 0 {
		v.Kind, v.Summary = Unknown, "no rank has reported"
		return
	}
	var reasons []string
	ranks := map[string][]*node{}
	for _, n := range j.nodes {
		if why := n.whyNotVouchedFor(); why != "" {
			if ranks[why] = append(ranks[why], n); len(ranks[why]) == 1 {
				reasons = append(reasons, why)
			}
		}
	}
	for i, why := range reasons {
		reasons[i] = strings.Replace(why, subject, nameAll(ranks[why]), 1)
	}
	if v.Unseen = j.missingRanks(); v.Unseen.Count > 0 {
		reasons = append(reasons, "nothing is known of "+v.Unseen.String())
	}
	if len(reasons) == 0 {
		v.Summary = "no stall among " + plural(len(j.nodes), "rank")
		return
	}
	v.Kind, v.Summary = Unknown, "no stall is seen, but "+strings.Join(reasons[:min(len(reasons), maxCauses)], "; ")
	v.Evidence = reasons[min(len(reasons), maxCauses):min(len(reasons), maxCauses+maxEvidence)]
	j.suspectFailures(v)
}

// subject stands for the ranks in a reason that several may share.
const subject = "\x00"

func (n *node) whyNotVouchedFor() string {
	p := n.process
	switch {
	case p.State == snapshot.Off:
		return "nothing recent is known of " + subject + " (" + p.OffReason + ")"
	case p.State == snapshot.Ended:
		return "collwatch ended " + subject
	case n.finishedCleanly():
		return ""
	case p.hiddenWaits:
		return subject + " " + mayWaitUnseen
	case p.liveness == Unobserved && p.Phase != nil:
		return subject + " stopped reporting in a phase"
	case p.fate() != "":
		return subject + " " + n.describeFailure(p.fate())
	}
	for _, s := range n.seats {
		switch {
		case s.Left:
		case s.Unwatched != "":
			return s.group.title() + " is not fully watched on " + subject + " (" + s.Unwatched + ")"
		case len(s.Pending) > 0 && p.liveness == Unobserved:
			return subject + " may never finish " + s.position() + " in " + s.group.title()
		}
	}
	return ""
}

// missingRanks are those that the launcher or some group counts, and that have not reported.
func (j *job) missingRanks() RankSet {
	size, count := 0, 0
	for _, p := range j.processes {
		size = min(max(size, p.Process.WorldSize), maxGroupSize)
	}
	for _, g := range j.groups {
		if slices.ContainsFunc(g.seats, func(s *seat) bool { return !s.Left }) {
			count = max(count, g.unseen)
		}
	}
	var ranks []int
	for rank := 0; rank < size && len(j.nodes) < size; rank++ {
		if _, reported := j.byRank[rank]; !reported {
			ranks = append(ranks, rank)
		}
	}
	if len(ranks) != size-len(j.nodes) {
		ranks = nil // some that have reported have no number
	}
	missing := NewRankSet(ranks)
	missing.Count = max(missing.Count, count, size-len(j.nodes))
	return missing
}

// suspectFailures points to the ranks that exited with an error, or else are gone without having
// issued what others have. Nobody waited long, and the others may have been ended because of them.
func (j *job) suspectFailures(v *Verdict) {
	f := &finding{}
	for _, n := range j.nodes {
		if n.failure != "" && n.process.crashed() {
			f.suspects = append(f.suspects, blame{node: n, why: n.describeFailure(n.failure)})
		}
	}
	if len(f.suspects) == 0 {
		for m := range j.meetings {
			for _, a := range m.absences {
				if n := a.seat.node; n.failure != "" && a.standing == notIssued {
					f.suspects = append(f.suspects, blame{n, a.seat, m, n.describeFailure(n.failure) + ", and is not known to have issued " + a.place()})
				}
			}
		}
	}
	j.listSuspects(v, []*finding{f})
}
