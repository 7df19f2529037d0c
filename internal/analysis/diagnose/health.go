package diagnose

import (
	"slices"
	"strings"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// describeHealth is for a job in which no stall is seen. That makes it healthy only if every
// rank can be vouched for.
func (j *job) describeHealth(v *Verdict) {
	if len(j.workers) == 0 {
		v.Kind, v.Summary = Unknown, "no rank has reported"
		return
	}
	var reasons []string
	ranks := map[string][]*worker{}
	for _, n := range j.workers {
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
		v.Summary = "no stall among " + plural(len(j.workers), "rank")
		return
	}
	v.Kind, v.Summary = Unknown, "no stall is seen, but "+strings.Join(reasons[:min(len(reasons), maxCauses)], "; ")
	v.Evidence = reasons[min(len(reasons), maxCauses):min(len(reasons), maxCauses+maxEvidence)]
	j.suspectFailures(v)
}

// subject stands for the ranks in a reason that several may share.
const subject = "\x00"

func (n *worker) whyNotVouchedFor() string {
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
	for _, s := range n.members {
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
		if slices.ContainsFunc(g.members, func(s *member) bool { return !s.Left }) {
			count = max(count, g.unseen)
		}
	}
	var ranks []int
	for rank := 0; rank < size && len(j.workers) < size; rank++ {
		if _, reported := j.byRank[rank]; !reported {
			ranks = append(ranks, rank)
		}
	}
	if len(ranks) != size-len(j.workers) {
		ranks = nil // some that have reported have no number
	}
	missing := NewRankSet(ranks)
	missing.Count = max(missing.Count, count, size-len(j.workers))
	return missing
}

// suspectFailures points to the ranks that exited with an error, or else are gone without having
// issued what others have. Nobody waited long, and the others may have been ended because of them.
func (j *job) suspectFailures(v *Verdict) {
	f := &cause{}
	for _, n := range j.workers {
		if n.failure != "" && n.process.crashed() {
			f.suspects = append(f.suspects, blame{worker: n, why: n.describeFailure(n.failure)})
		}
	}
	if len(f.suspects) == 0 {
		for m := range j.operations {
			for _, a := range m.absences {
				if n := a.member.worker; n.failure != "" && a.progress == notIssued {
					f.suspects = append(f.suspects, blame{n, a.member, m, n.describeFailure(n.failure) + ", and is not known to have issued " + a.place()})
				}
			}
		}
	}
	j.listSuspects(v, []*cause{f})
}
