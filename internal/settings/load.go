package settings

import (
	"cmp"
	"strings"
	"time"

	"github.com/collwatch/collwatch/core"
)

// Settings is what the watchdog runs with. In a caller's config, zero means the default.
type Settings struct {
	core.Policy
	// TimeoutPinned says that the environment set the timeout, so the program cannot.
	TimeoutPinned bool
	// WarnChosen says that the user or the program set the warn threshold.
	WarnChosen bool
	// ProgressTimeout limits the time in which no rank finishes anything. It is off unless above 0.
	ProgressTimeout time.Duration
	Action          core.Action
	AbortGrace      time.Duration
	Exact           bool
	// Untimed says that slow ranks are not looked for.
	Untimed bool
	// ServeAbove is the timeout above which a wait for a request is idleness, or 0 for none.
	ServeAbove time.Duration
	// FaultTolerant says that the job may outlive a failed rank, and has until the timeout to recover.
	FaultTolerant         bool
	GPUDump               Dump
	Store, Job, OnVerdict string
	// Lacks names what the user has set and this process has not got. The action is then Report, unless a variable says otherwise.
	Lacks string
}

// Dump says when the GPU is dumped before the exit.
type Dump int

// The choices.
const (
	// DumpToDecide is where that can tell the ranks apart.
	DumpToDecide Dump = iota
	DumpAlways
	DumpNever
)

// Load lays a caller's config over the defaults, and the environment over that.
func Load(config Settings, getenv func(string) string) (Settings, error) {
	var s Settings
	for _, setting := range All {
		if setting.apply != nil && setting.Default != "" {
			_ = setting.apply(&s, setting.Default)
		}
	}
	s.Warn, s.Timeout, s.Action = cmp.Or(config.Warn, s.Warn), cmp.Or(config.Timeout, s.Timeout), cmp.Or(config.Action, s.Action)
	s.Exact, s.Store, s.Job = config.Exact, config.Store, config.Job

	carried := Carried(getenv)
	s.WarnChosen = config.Warn != 0 || isSet(carried("COLLWATCH_WARN"))
	if s.TimeoutPinned = isSet(carried("COLLWATCH_TIMEOUT")); !s.TimeoutPinned {
		s.ServeAbove = 24 * time.Hour // only a server's author asks for more
	}
	for _, setting := range All {
		if text := carried(setting.Variable()); setting.apply != nil && isSet(text) {
			if err := setting.apply(&s, text); err != nil {
				return s, core.Errorf(core.InvalidSetting, "%s: %w", setting.Variable(), err)
			}
		}
	}
	if s.Lacks = lacks(getenv); s.Lacks != "" && !isSet(getenv("COLLWATCH_ACTION")) {
		s.Action = core.Report
	}
	return s, nil
}

func isSet(text string) bool { return strings.TrimSpace(text) != "" }

// TooLate names the fields of a later config that differ from the settings in force, and that
// no variable overrides anyway.
func TooLate(late, inForce Settings, getenv func(string) string) (names []string) {
	for _, field := range []struct {
		name    string
		differs bool
	}{
		{"warn", late.Warn != 0 && late.Warn != inForce.Warn},
		{"timeout", late.Timeout != 0 && late.Timeout != inForce.Timeout},
		{"action", late.Action != 0 && late.Action != inForce.Action},
		{"exact", late.Exact && !inForce.Exact},
		{"store", late.Store != "" && late.Store != inForce.Store},
		{"job", late.Job != "" && late.Job != inForce.Job},
	} {
		if field.differs && !isSet(Carried(getenv)(prefix+strings.ToUpper(field.name))) {
			names = append(names, field.name)
		}
	}
	return names
}

func parseLimit(text string) (time.Duration, error) {
	limit, err := ParseDuration(text)
	if limit == 0 {
		limit = core.Off
	}
	return limit, err
}

func parseDump(text string) (Dump, error) {
	on, err := ParseSwitch(text)
	if on {
		return DumpAlways, err
	}
	return DumpNever, err
}
