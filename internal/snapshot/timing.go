package snapshot

import "time"

// The shape of a Timeline.
const (
	Scales      = 4
	PeriodsKept = 24
	// WholePeriod is the byte for all of a period. An estimate from samples may be higher.
	WholePeriod = 200
)

// Period is the length of one at a scale: 2, 8, 32 or 128 seconds. Periods begin at its multiples on Timing's clock.
func Period(scale int) time.Duration { return 2 * time.Second << (2 * scale) }

// Timeline says how much of each period went into something. It has the last periods to have
// ended, oldest first, at each scale. Those that it leaves out are zero.
type Timeline [][]byte

// Timing is how a process has spent its time.
type Timing struct {
	// ClockMs is its running time. Work that is in flight may yet add to the timelines after SettledMs.
	ClockMs   int64 `json:"clock_ms"`
	SettledMs int64 `json:"settled_ms"`
	// Pace is the collectives and transfers that it has lately finished in a second.
	Pace float64 `json:"pace"`
	// OnHost is the time in which it had no watched work in flight, and did not wait for the GPU.
	OnHost Timeline `json:"on_host,omitempty"`
	// Excused is that in phases, and in waits for peers on the host.
	Excused Timeline `json:"excused,omitempty"`
}

// Waits is the time that a member's GPU has spent inside a group's operations. A group that is out of use has none.
type Waits struct {
	Timeline Timeline `json:"timeline"`
	// GapUs is the usual length of a step's longest gap between two launches, and Gaps how many there are in a second.
	GapUs int64   `json:"gap_us,omitempty"`
	Gaps  float64 `json:"gaps,omitempty"`
	// GapErrorUs is the most that the sampling should add to a difference between two members' GapUs.
	GapErrorUs int64 `json:"gap_error_us,omitempty"`
	// Slack is the share of time by which its launches have lately outlasted the quickest of the same call.
	Slack float64 `json:"slack,omitempty"`
	// Blocking says that most of it was in replays or on a default stream, where computation waits too.
	Blocking bool `json:"blocking,omitempty"`
	// Blurred says that it includes the kernels between a replay's launches.
	Blurred bool `json:"blurred,omitempty"`
}

// Share is the part of the time from one reading of the clock to another that line accounts for.
func (t *Timing) Share(line Timeline, scale int, from, to time.Duration) float64 {
	if scale >= len(line) {
		return 0
	}
	period, periods, sum := Period(scale), line[scale], 0.0
	end := (time.Duration(t.ClockMs) * time.Millisecond).Truncate(period)
	first := end - time.Duration(len(periods))*period
	for begin := max(from.Truncate(period), first); begin < min(to, end); begin += period {
		sum += float64(periods[(begin-first)/period]) * float64(min(to, begin+period)-max(from, begin))
	}
	return sum / WholePeriod / float64(to-from)
}

// SlowKind says why others wait for a rank.
type SlowKind string

// The kinds.
const (
	// SlowRank is slower than the ranks that do the same work.
	SlowRank SlowKind = "slow_rank"
	// UnevenSplit is in a pipeline stage that is busier than the others.
	UnevenSplit SlowKind = "uneven_split"
)

// Side is the part of a rank that is late.
type Side string

// The sides.
const (
	HostSide    Side = "host"
	GPUSide     Side = "gpu"
	UnknownSide Side = "unknown"
)

// Straggler is a rank that steadily holds up its job.
type Straggler struct {
	Rank    int      `json:"rank"`
	Process string   `json:"process"`
	Host    string   `json:"host"`
	Kind    SlowKind `json:"kind"`
	// Cost is the least share of the job's time that is lost, over the last WindowMs.
	Cost     float64 `json:"cost"`
	WindowMs int64   `json:"window_ms"`
	Side     Side    `json:"side"`
	// Group is the name of the one in which a slow rank is most late.
	Group string `json:"group,omitempty"`
	// Stage is set for an uneven split.
	Stage *Stage `json:"stage,omitempty"`
	GPU   *GPU   `json:"gpu,omitempty"`
}

// Stage is a pipeline's, counted from 0 in the order of global ranks.
type Stage struct {
	Index int `json:"index"`
	// First is the lowest of its Size ranks.
	First int `json:"first"`
	Size  int `json:"size"`
	// Busy is its share of time outside communication, and OthersBusy that of the other stages.
	Busy       float64 `json:"busy"`
	OthersBusy float64 `json:"others_busy"`
}
