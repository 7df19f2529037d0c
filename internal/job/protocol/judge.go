package protocol

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/job/membership"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// maxShard is the most processes that a shard is about, on average.
const maxShard = 64

// conclude diagnoses every run among the entries. excuse is for those that have not answered.
func (n *Node) conclude(r *round, excuse string) Conclude {
	members := make([]*membership.Member, 0, len(r.entries))
	own := r.entries[n.own.Snapshot.Process.ID]
	for _, e := range r.entries {
		// An answer is from this round, even if the store's clock has been set meanwhile.
		if own.Heard && e.Heard && millis(e.TakenAt-own.TakenAt).Abs() > n.now-n.leaseSeen+time.Second {
			e.MoveTo(own.TakenAt)
		}
		e.Excuse = excuse
		members = append(members, &e.Member)
	}
	c := Conclude{Round: r.number, Result: Result{Token: r.token}, Shards: map[string]*Shard{}}
	for n := len(members); n > maxShard; n /= 16 {
		c.Result.Digits++
	}
	// Another round follows soon after anything new, and ever more rarely while nothing changes.
	rest := max(n.pace.alertPoll(), 100*time.Millisecond, time.Duration(len(members))*100*time.Microsecond)
	again := max(rest, min(2*millis(n.result.AgainMs), n.pace.longestRest()))
	for _, run := range membership.Running(members) {
		c.Result.Departed = c.Result.Departed || slices.ContainsFunc(run.Members, (*membership.Member).HasDeparted)
		j := judgement{round: r, run: run, tolerant: n.config.Tolerant, consulted: n.consult != nil, afterthought: excuse != "" && len(n.announced) > 0}
		if j.judge() {
			c.assign(j)
			r.urgent = r.urgent || excuse != "" || j.isNew
		}
	}
	if r.urgent {
		again = rest
	}
	c.Result.RestMs, c.Result.AgainMs = rest.Milliseconds(), again.Milliseconds()
	return c
}

func (c *Conclude) assign(j judgement) {
	for _, m := range j.run.Members {
		shard := &c.Result.Shard
		if name := c.Result.ShardName(c.Round, m.Process.ID); c.Result.Digits > 0 {
			if shard = c.Shards[name]; shard == nil {
				shard = &Shard{}
				c.Shards[name] = shard
			}
		}
		if shard.Roles == nil {
			shard.Roles = map[string]Assignment{}
		}
		if n := len(shard.Findings); n == 0 || shard.Findings[n-1].Run != j.Run {
			shard.Findings = append(shard.Findings, j.Finding)
		}
		shard.Roles[m.Process.ID] = Assignment{len(shard.Findings) - 1, int(j.roles[m.Process.ID]), j.header(m).Recoveries}
	}
}

// judgement is the making of one run's finding.
type judgement struct {
	round *round
	run   membership.Run
	// consulted says that the leader is about to take its action.
	tolerant, consulted bool
	// afterthought says that a verdict stands, and that this round could not wait for every answer.
	afterthought bool

	Finding
	roles map[string]Role
	// isNew says that the last round found something else.
	isNew bool
}

func (j *judgement) header(m *membership.Member) *Header { return j.round.entries[m.Process.ID].Header }

func (j *judgement) anyReports(that func(*membership.Member, *Header) bool) bool {
	return slices.ContainsFunc(j.run.Members, func(m *membership.Member) bool { return m.Reports() && that(m, j.header(m)) })
}

func (j *judgement) give(role Role, ids ...string) {
	for _, id := range ids {
		j.roles[id] |= role
	}
}

// judge reports whether the run's processes have anything to learn.
func (j *judgement) judge() bool {
	troubled := j.anyReports(func(m *membership.Member, _ *Header) bool { return m.IsTroubled() })
	waiting := j.anyReports(func(m *membership.Member, h *Header) bool { return h.Held || m.AwaitedRequest() != nil })
	idle := j.anyReports(func(m *membership.Member, _ *Header) bool { return isHalfIdle(m.Snapshot, 0) })
	asked := troubled || waiting || idle || slices.ContainsFunc(j.run.Members, (*membership.Member).HasDeparted)
	v, found := j.diagnose(asked)
	if !found {
		return false
	}
	j.roles = map[string]Role{}
	j.Finding = Finding{Run: slices.MinFunc(j.run.Members, byID).Process.ID, Key: keyOf(v), Proof: j.proof(v)}
	j.Complete = j.run.Missing() == 0 && !slices.ContainsFunc(j.run.Members, func(m *membership.Member) bool { return !m.Reports() && !m.HasDeparted() })
	repeated := j.anyReports(func(_ *membership.Member, h *Header) bool { return h.Key == j.Key })
	j.isNew = !j.anyReports(func(_ *membership.Member, h *Header) bool { return h.Key == j.Key && h.Proof == j.Proof })

	// A job that ends before anyone has passed warn would otherwise have no stacks in its verdict.
	uninspected := j.anyReports(func(m *membership.Member, h *Header) bool { return h.Inspects && m.Inspection == nil })
	doomed := j.Proof != "" && !j.isNew && (asked || !uninspected) && j.doom(v)
	if idle {
		j.SinceProgressMs = new(j.sinceProgressMs())
	}
	j.give(Expecting, v.Expecting...)
	j.passOnEnding()
	released := j.settleHolds(v)

	// Just after a phase, the rank that was in it still looks absent.
	excused := len(v.Held) == len(v.Stalled) && len(v.Held) > 0 || released && len(v.Held) == 0 && v.Kind != diagnose.DeviceFault
	alarming := v.Kind != diagnose.Healthy && v.Kind != diagnose.InPhase && len(v.Culprits)+len(v.Stalled) > 0
	j.Dumped = j.everyoneHasDumped()
	if alarming && (doomed || overruns(v) || troubled && !excused || j.Dumped) {
		j.Level = Alarming
	} else if !asked || idle && j.anyReports(func(m *membership.Member, _ *Header) bool {
		return m.Idleness != nil && *j.SinceProgressMs >= m.Idleness.TimeoutMs/2
	}) {
		j.Level = Uneasy
	}
	urgent := j.consulted || j.Dumped || j.anyReports(isFailing)
	// Ranks pass warn one by one, and answer one by one while a stall clears. So a first look that names nobody may be just that.
	settled := v.Kind != diagnose.Unknown && v.Kind != diagnose.Transport || repeated
	knowsLess := j.afterthought && v.Kind == diagnose.Unknown && !j.Complete && !j.Dumped
	if j.Level == Alarming && (urgent || settled) && !knowsLess {
		j.Early = !urgent && !doomed && uninspected
		j.publish(v)
	}
	return j.Level == Alarming || idle || j.Proof != "" || len(j.roles) > 0 || j.anyReports(func(_ *membership.Member, h *Header) bool { return h.Held })
}

// diagnose looks at a run that has not asked for it only if a wait has lasted, and then finds nothing short of a proof.
func (j *judgement) diagnose(asked bool) (v diagnose.Verdict, found bool) {
	if asked {
		return j.run.Diagnose(), true
	}
	if j.anyReports(func(m *membership.Member, _ *Header) bool {
		_, waited := m.LongestNCCLWait()
		return waited >= diagnose.QuietLookAfter
	}) {
		v = j.run.LookAhead()
	}
	return v, j.proof(v) != ""
}

// doom ends the wait early only if no process has work in hand, since a launcher kills the rest
// once one has ended. It reports whether the wait holds anyone up.
func (j *judgement) doom(v diagnose.Verdict) bool {
	if !slices.ContainsFunc(v.Doomed, func(id string) bool { return !j.round.entries[id].IsInPhase() }) {
		return false
	}
	// A receive from a peer that has finished may be a spare one, and nothing shows whether a wait for the GPU is for that.
	finishing, spared := j.isFinishing(), false
	for _, m := range j.run.Members {
		if m.Reports() && (m.WorkInHand() != "" || finishing && m.OnlyReceives()) {
			j.give(Spared, m.Process.ID)
			spared = true
		}
	}
	if !spared {
		j.Reason = "the wait cannot end: " + v.Summary
		j.give(Doomed, v.Doomed...)
	}
	return true
}

// isFinishing reports whether some processes have departed, and none of them with an error.
func (j *judgement) isFinishing() bool {
	failed := func(m *membership.Member) bool {
		return m.HasDeparted() && (m.State != snapshot.Exited || m.ExitCode != nil && *m.ExitCode != 0)
	}
	return slices.ContainsFunc(j.run.Members, (*membership.Member).HasDeparted) && !slices.ContainsFunc(j.run.Members, failed)
}

// sinceProgressMs takes a phase within its budget, and a wait for a request, for progress.
func (j *judgement) sinceProgressMs() int64 {
	var now int64
	for _, m := range j.run.Members {
		now = max(now, m.TakenAt)
	}
	least := int64(math.MaxInt64)
	for _, m := range j.run.Members {
		since := m.SinceProgressMs
		if m.IsInPhase() || m.AwaitedRequest() != nil {
			since = 0
		}
		least = min(least, since+now-m.TakenAt)
	}
	return least
}

func byID(a, b *membership.Member) int { return strings.Compare(a.Process.ID, b.Process.ID) }

func isFailing(m *membership.Member, _ *Header) bool {
	return len(m.Faults) > 0 || m.Stall != nil && m.Stall.TimedOut
}

// passOnEnding orders those that have not recovered since collwatch ended a peer.
func (j *judgement) passOnEnding() {
	var failed *membership.Member
	for _, m := range j.run.Members {
		if m.State == snapshot.Ended && endsTheJob(m.Snapshot, j.tolerant) && (failed == nil || j.header(m).Recoveries > j.header(failed).Recoveries) {
			failed = m
		}
	}
	for _, m := range j.run.Members {
		if failed != nil && m.State == snapshot.Running && len(m.Groups) > 0 && j.header(m).Recoveries <= j.header(failed).Recoveries {
			// Its last snapshot can be in the store before its header tells of the failure.
			j.Fail = Fail{whoFailed(failed.Snapshot), j.header(failed).TimedOut || failed.Stall != nil && failed.Stall.TimedOut}
			j.give(Ordered, m.Process.ID)
		}
	}
}

// settleHolds reports whether it has released anyone.
func (j *judgement) settleHolds(v diagnose.Verdict) (released bool) {
	j.give(Held, v.Held...)
	for _, budget := range v.Budgets {
		p := cmp.Or(j.Phases, &Phases{})
		if j.Phases, p.MostMs, p.LeastMs = p, max(p.MostMs, budget.LeftMs), budget.LeftMs; len(p.Processes) < maxHeldFor {
			p.Processes = append(p.Processes, budget.Process)
		}
	}
	role := Released
	if overruns(v) {
		role |= Overrun
	}
	blamed := slices.ContainsFunc(v.Culprits, func(c diagnose.Culprit) bool { return c.Kind != diagnose.SilentRank })
	unheard := func(id string) bool { return !j.round.settled[id] }
	for _, m := range j.run.Members {
		h := j.header(m)
		if h.Held && h.Token == j.round.token && (!slices.ContainsFunc(h.HeldFor, unheard) || blamed && j.roles[m.Process.ID]&Held == 0) {
			j.give(role, m.Process.ID)
			released = true
		}
	}
	return released
}

func overruns(v diagnose.Verdict) bool {
	return slices.ContainsFunc(v.Culprits, func(c diagnose.Culprit) bool { return c.Kind == diagnose.PhaseOverrun })
}

func digest(parts []string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(sum[:8])
}

// keyOf leaves out what changes as more ranks pass their warn threshold.
func keyOf(v diagnose.Verdict) string {
	parts := []string{string(v.Kind)}
	for _, culprit := range slices.Concat(v.Culprits, v.Suspects) {
		parts = append(parts, culprit.Process+" "+string(culprit.Kind))
	}
	if len(v.Culprits) == 0 {
		parts = append(parts, v.Graph)
	}
	if v.Kind == diagnose.Transport {
		parts = append(parts, fmt.Sprint(len(v.Links) > 0, v.Remedy.Hosts))
	}
	return digest(parts)
}

// proof stands for where the processes that a proven verdict rests on are. Snapshots are
// not taken at one instant, so only two equal proofs in a row show that they stand still.
func (j *judgement) proof(v diagnose.Verdict) string {
	if !v.Proven || len(v.Doomed) == 0 {
		return ""
	}
	ids := slices.Clone(v.Doomed)
	for _, culprit := range v.Culprits {
		ids = append(ids, culprit.Process)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	for i, id := range ids {
		if !j.round.settled[id] {
			return ""
		}
		if group, _ := j.round.entries[id].LongestWait(); group != nil {
			ids[i] = fmt.Sprint(id, " ", group.ID, " ", group.Finished+group.FinishedTransfers())
		}
	}
	return digest(ids)
}
