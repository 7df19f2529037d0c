package core

import (
	"slices"
	"time"
)

// SilentDriverGrace is how long a deadline waits for a look that does not come back.
const SilentDriverGrace = 500 * time.Millisecond

// mostReplaysAhead is more launches than CUDA queues. Replays tell no stream, so those past
// it must be on another than the work that waits, and stop excusing it.
const mostReplaysAhead = 4096

// FindingKind says what Judge found.
type FindingKind int

// The kinds of finding.
const (
	Warning FindingKind = iota + 1
	AllClear
	Timeout
	// Overrun is a phase past its budget. That alone is no stall.
	Overrun
)

// Finding is a change that the user should hear of.
type Finding struct {
	Kind FindingKind
	// Group is nil for a whole graph, or a host call of no group.
	Group *Group
	// OnGPU is false for a host call.
	OnGPU   bool
	Message string
}

type streamKey struct {
	device *Device
	stream uintptr
}

// judgedStall is a stall as Judge saw it. It stays true when the work is gone.
type judgedStall struct {
	level   severity
	group   *Group
	message string
	since   Time
	// restarted says that the next Judge will find it over.
	restarted bool
}

// Judge brings every age up to date and returns what has changed, with one finding at most
// for each threshold. Look at the devices and observe the tracks first.
func (r *Registry) Judge() (findings []Finding) {
	r.excuseWaits()
	var worst stall
	var crossed [timedOut + 1]stall
	held, inPhase := r.Held(), r.InPhase()
	r.eachWait(func(s stall) {
		level := r.levelOf(s, held, inPhase)
		if level > s.level && s.moreTellingThan(crossed[level]) {
			crossed[level] = s
		}
		if s.level = level; level == healthy {
			return
		}
		if worst.wait == nil || level > worst.level || (level == worst.level && s.moreTellingThan(worst)) {
			worst = s
		}
	})

	for level, kind := range [...]FindingKind{warned: Warning, timedOut: Timeout} {
		if s := crossed[level]; s.wait != nil {
			findings = append(findings, Finding{kind, s.group, s.call == nil, r.describeStall(s) + r.describeOthers(s)})
		}
	}
	if last := r.worst; worst.wait == nil && last.level != healthy && r.Failed(nil) == nil && (last.group == nil || !last.group.left) {
		findings = append(findings, Finding{Kind: AllClear, Group: last.group, Message: "the stall is over after " + seconds(r.now-last.since)})
	}
	r.remember(worst)
	return r.appendOverruns(findings)
}

func (r *Registry) remember(worst stall) {
	last := r.worst
	r.worst = judgedStall{}
	if worst.wait != nil {
		r.worst = judgedStall{level: worst.level, group: worst.group, message: r.describeStall(worst), since: worst.since}
	}
	if r.worst.level != last.level || last.restarted {
		r.revision++
	}
}

// excuseWaits restarts the clock of whatever is only waiting its turn.
func (r *Registry) excuseWaits() {
	clear(r.streamHead)
	for _, device := range r.devices {
		device.replaying = false
	}
	serving, waiting := false, false
	r.eachWait(func(s stall) {
		if s.track != nil {
			r.noteReplay(s)
		} else if s.work != nil && !r.onlyWarns(s) {
			s.work.device.progress.inEagerWork = s.work.device.progress.inEagerWork || !s.queued()
			key := streamKey{s.work.device, s.work.stream}
			if head, seen := r.streamHead[key]; !seen || s.ticket < head {
				r.streamHead[key] = s.ticket
			}
		}
		waiting = waiting || !s.is(idleness) && !r.inBackground(s)
		if r.isIdle(s) {
			s.excuseWhatFollows()
			serving = true
		}
	})
	// A watched wait has thresholds of its own, and is no pause.
	if r.InPhase() || len(r.groups) == 0 {
		r.pauses.began = r.now
	} else if waiting {
		r.pauses.end(r.now)
	}
	if serving || r.InPhase() || !r.progressIsDue() {
		r.idle.restart(r.now)
	}
	r.eachWait(func(s stall) {
		if r.waitsItsTurn(s) {
			s.restart(r.now)
		} else if r.inBackground(s) || s.is(step) {
			s.since = max(s.since, r.progressAt) // it is no stall while the process works
		}
	})
	for _, device := range r.devices {
		device.progress = progress{}
	}
	for _, group := range r.groups {
		group.progress = progress{}
	}
}

// noteReplay says what may be queued behind a replay, whose stream is not known. One with no
// deadline could hide a hang for ever, so it is taken to hold only its likely streams.
func (r *Registry) noteReplay(s stall) {
	const defaultStream, legacyStream = 0, 1
	device := s.device()
	device.replaying, device.progress.inTrack = true, true
	if r.limitsOfStall(s).timeout != Off {
		device.progress.replaying = true
		return
	}
	r.streamHead[streamKey{device, defaultStream}], r.streamHead[streamKey{device, legacyStream}] = 0, 0
	for _, stream := range s.track.graph.streams {
		r.streamHead[streamKey{device, stream}] = 0
	}
}

func (r *Registry) waitsItsTurn(s stall) bool {
	device := s.device()
	switch {
	case s.is(gpuWait):
		// It waits for kernels that are not watched only if nothing that is watched could explain it.
		return slices.ContainsFunc(r.devices, func(d *Device) bool { return d.Busy() || d.progress != progress{} })
	case device == nil:
		return false
	case s.isReplay():
		p := device.progress
		behind := p.inEagerWork || p.finishedAhead(s.ticket)
		return p.inTrack || p.replayed || s.queued() && behind
	case s.queued():
		// Whatever is ahead of it has a deadline of its own.
		s.work.replaysAhead += device.progress.replays
		behindReplay := (device.progress.replayed || device.progress.replaying) && s.work.replaysAhead <= mostReplaysAhead
		head, shared := r.streamHead[streamKey{device, s.work.stream}]
		return device.progress.finishedAhead(s.ticket) || behindReplay || (shared && head < s.ticket)
	case s.group == nil:
		return device.progress.finishedAhead(s.ticket)
	default:
		// NCCL runs a communicator's launches in order, whichever streams they are on.
		return s.group.progress.finishedAhead(s.ticket) || (s.work != nil && s.group.progress.replayed)
	}
}

func (r *Registry) levelOf(s stall, held, inPhase bool) severity {
	if device := s.device(); inPhase || (device != nil && !device.Usable()) || s.ofFailedGroup() || r.isIdle(s) {
		return healthy
	}
	limits, age := r.limitsOfStall(s), r.provenAge(s)
	switch {
	case limits.timeout != Off && age >= limits.timeout && !held && !r.onlyWarns(s):
		return timedOut
	case limits.warn != Off && age >= limits.warn, limits.timeout != Off && age >= limits.timeout:
		return warned
	}
	return healthy
}

// provenAge is how long s is known to have been unfinished. Eager work is as old as it was
// at the last look, unless the driver has stopped answering.
func (r *Registry) provenAge(s stall) time.Duration {
	switch {
	case s.work == nil || s.work.lane == nil:
		return r.now - s.since
	case r.isSilent(s.work.device):
		return r.now - SilentDriverGrace - s.since
	}
	return s.work.device.lookedAt - s.since
}

// isSilent is false during a look that is only long: that is collwatch's own lag, and not the job's.
func (r *Registry) isSilent(device *Device) bool { return r.now-device.answeredAt > SilentDriverGrace }

// moreTellingThan prefers what the GPU is at to what stands behind it, either to the step that holds them, and then the older.
func (s stall) moreTellingThan(other stall) bool {
	if other.wait == nil {
		return true
	}
	if s.is(step) != other.is(step) {
		return other.is(step)
	}
	if a, b := s.queued() || s.call != nil, other.queued() || other.call != nil; a != b {
		return b
	}
	return s.ticket < other.ticket
}

func (r *Registry) appendOverruns(findings []Finding) []Finding {
	for _, p := range r.phases {
		if r.now >= p.end() && !p.reported {
			p.reported = true
			r.revision++
			findings = append(findings, Finding{Kind: Overrun, Message: p.describeOverrun()})
		}
	}
	return findings
}

// Stalled reports whether the last Judge found anything past its warn threshold.
func (r *Registry) Stalled() bool { return r.worst.level != healthy }

// Overdue describes a group's timed-out work, or with nil any; it is empty if there is none.
func (r *Registry) Overdue(group *Group) (message string) {
	if r.worst.level != timedOut {
		return ""
	}
	r.eachWait(func(s stall) {
		if message == "" && s.level == timedOut && (group == nil || s.group == group) {
			message = r.describeStall(s)
		}
	})
	return message
}

// Reprieve takes back every timeout, so that a later Judge finds it again.
func (r *Registry) Reprieve() {
	r.eachWait(func(s stall) { s.level = min(s.level, warned) })
	r.worst.level = min(r.worst.level, warned)
}
