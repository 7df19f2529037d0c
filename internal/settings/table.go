package settings

import (
	"strings"
	"time"
)

const prefix = "COLLWATCH_"

// Kind says how a setting is typed on a command line.
type Kind int

// The kinds of setting.
const (
	Text Kind = iota
	Switch
	// Place is a directory, unless it is a URL or "off".
	Place
)

// Setting is one COLLWATCH_ variable.
type Setting struct {
	Name string
	Kind Kind
	// Default is empty where no text would say the same.
	Default string
	// Help makes it a flag of collwatch run.
	Help string
	// local keeps it from other processes: it is a secret, or this process's own.
	local bool
	// private is set by collwatch itself, or read by its build.
	private bool
	// apply is nil for one that another package reads.
	apply func(*Settings, string) error
}

// Variable is the setting's name in the environment.
func (s Setting) Variable() string { return prefix + s.Name }

// Flag is its name on the command line.
func (s Setting) Flag() string { return strings.ToLower(strings.ReplaceAll(s.Name, "_", "-")) }

// All lists every setting, in the order in which they are applied.
var All = []Setting{
	{
		Name: "WARN", Default: "60s", Help: "diagnose and print after this `duration` without progress",
		apply: func(s *Settings, text string) error { return set(&s.Warn, text, parseLimit) },
	}, {
		// The default is ahead of PyTorch's 600.
		Name: "TIMEOUT", Default: "540s", Help: "act after this `duration` without progress, or off",
		apply: func(s *Settings, text string) error { return set(&s.Timeout, text, parseLimit) },
	}, {
		Name: "PROGRESS_TIMEOUT", Default: "off", Help: "also act when no rank has finished watched work for this `duration`",
		apply: func(s *Settings, text string) error { return set(&s.ProgressTimeout, text, ParseDuration) },
	}, {
		Name: "ACTION", Default: "exit", Help: "the `action` at the timeout: exit, abort or report",
		apply: func(s *Settings, text string) error { return set(&s.Action, text, parseAction) },
	}, {
		Name: "ABORT_GRACE", Default: "10s", Help: "exit if abort has not released the program after this `duration`",
		apply: func(s *Settings, text string) error { return set(&s.AbortGrace, text, parseLimit) },
	}, {
		Name: "EXACT", Kind: Switch, Default: "off", Help: "mark every collective in a graph, to tell ranks inside one replay apart",
		apply: func(s *Settings, text string) error { return set(&s.Exact, text, ParseSwitch) },
	}, {
		Name: "SERVING", Kind: Switch, Help: "a wait for an idle root or sender is idleness, as in a server's workers",
		apply: func(s *Settings, text string) error { return set(&s.ServeAbove, text, parseServing) },
	}, {
		Name: "FAULT_TOLERANT", Kind: Switch, Default: "off", Help: "leave a job that has lost a rank until the timeout to recover",
		apply: func(s *Settings, text string) error { return set(&s.FaultTolerant, text, ParseSwitch) },
	}, {
		Name: "STRAGGLERS", Kind: Switch, Default: "on",
		apply: func(s *Settings, text string) error { return set(&s.Untimed, text, parseOpposite) },
	}, {
		Name: "ON_VERDICT", Help: "run this shell `command` once when the action is taken, with the verdict's JSON on its input",
		apply: func(s *Settings, text string) error { s.OnVerdict = text; return nil },
	}, {
		Name: "GPU_DUMP", Kind: Switch, Help: "at every exit, ask the driver which kernels are running (default: where that can name the rank)",
		apply: func(s *Settings, text string) error { return set(&s.GPUDump, text, parseDump) },
	}, {
		Name: "STORE", Kind: Place, Help: "the `place` where ranks meet: a directory, a redis:// URL, or off",
		apply: func(s *Settings, text string) error { s.Store = text; return nil },
	},
	{Name: "STORE_PASSWORD", local: true},
	{Name: "STORE_CA"},
	{Name: "JOB", Help: "the job's `name` in the store (default from the launcher)"},
	{Name: "ATTEMPT"},
	{Name: "RANK", local: true},
	{Name: "WORLD_SIZE"},
	{Name: "RECORD_DIR", Kind: Place, Help: "the `directory` for flight records, or off"},
	{Name: "ATTACH", Default: "auto", Help: "the `way` into the program: auto, preload or plugin"},
	{Name: "LIBRARY"},
	{
		// The C front acts on it, so only a misspelling gets this far.
		Name: "DISABLE", Kind: Switch, Default: "off", Help: "run the command unwatched",
		apply: func(_ *Settings, text string) error { return set(new(bool), text, ParseSwitch) },
	},

	{Name: "RUN_ID", private: true},
	{Name: "RUN_DIR", private: true},
	{Name: "RUN_NOTED", private: true},
	{Name: withheld, private: true},
	{Name: "RUN_PLUGIN", private: true, local: true},
	{Name: "RAY_DRIVER", private: true, local: true},
	{Name: "JAX_COORDINATOR_ADDRESS", private: true, local: true},
	{Name: "JAX_PROCESS_ID", private: true, local: true},
	{Name: "JAX_NUM_PROCESSES", private: true, local: true},
	{Name: "BUILD_DIR", private: true, local: true},
	{Name: "TOOLS_DIR", private: true, local: true},
	{Name: "TEST_PANIC", private: true, local: true},
}

func set[T any](field *T, text string, parse func(string) (T, error)) (err error) {
	*field, err = parse(text)
	return err
}

func parseOpposite(text string) (bool, error) {
	on, err := ParseSwitch(text)
	return !on, err
}

func parseServing(text string) (above time.Duration, err error) {
	on, err := ParseSwitch(text)
	if on {
		above = time.Nanosecond
	}
	return above, err
}
