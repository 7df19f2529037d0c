package settings

import (
	"strings"
	"time"

	"github.com/collwatch/collwatch/core"
)

// Settings is what the watchdog runs with. In a caller's config, zero means the default.
type Settings struct {
	core.Policy
	// TimeoutPinned says that the environment set the timeout, so the program cannot.
	TimeoutPinned bool
	Action        core.Action
	AbortGrace    time.Duration
	Exact         bool
	Store, Job    string
}

// Load lays the environment over a caller's config, and fills in the defaults.
func Load(config Settings, getenv func(string) string) (Settings, error) {
	s := config
	if s.Warn == 0 {
		s.Warn = time.Minute
	}
	if s.Timeout == 0 {
		s.Timeout = 9 * time.Minute // ahead of PyTorch's 10
	}
	if s.Action == 0 {
		s.Action = core.Exit
	}
	s.AbortGrace = 10 * time.Second

	env := environment{getenv: getenv}
	var disable bool // the C front acts on it; only a misspelling gets this far
	read(&env, "COLLWATCH_DISABLE", &disable, ParseSwitch)
	read(&env, "COLLWATCH_WARN", &s.Warn, parseLimit)
	s.TimeoutPinned = read(&env, "COLLWATCH_TIMEOUT", &s.Timeout, parseLimit)
	read(&env, "COLLWATCH_ACTION", &s.Action, ParseAction)
	read(&env, "COLLWATCH_ABORT_GRACE", &s.AbortGrace, parseLimit)
	read(&env, "COLLWATCH_EXACT", &s.Exact, ParseSwitch)
	read(&env, "COLLWATCH_STORE", &s.Store, func(text string) (string, error) { return text, nil })
	return s, env.err
}

type environment struct {
	getenv func(string) string
	err    error
}

// read sets *value from a variable, and reports whether there is one.
func read[T any](env *environment, name string, value *T, parse func(string) (T, error)) bool {
	text := env.getenv(name)
	if strings.TrimSpace(text) == "" {
		return false
	}
	parsed, err := parse(text)
	if err != nil && env.err == nil {
		env.err = core.Errorf(core.InvalidSetting, "%s: %w", name, err)
	}
	*value = parsed
	return true
}

func parseLimit(text string) (time.Duration, error) {
	limit, err := ParseDuration(text)
	if limit == 0 {
		limit = core.Off
	}
	return limit, err
}
