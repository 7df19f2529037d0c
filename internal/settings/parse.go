// Package settings reads collwatch's settings as people type them.
package settings

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/collwatch/collwatch/core"
)

// MaxDuration keeps sums of durations far from overflow.
const MaxDuration = 10 * 365 * 24 * time.Hour

var (
	durationTerm = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*`)
	// clockDuration is a time limit as Slurm writes it: [DAYS-]HOURS:MINUTES:SECONDS.
	clockDuration = regexp.MustCompile(`^(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)$`)
	durationUnit  = map[string]time.Duration{
		"ms": time.Millisecond, "msec": time.Millisecond, "millisecond": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute,
		"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
		"d": 24 * time.Hour, "day": 24 * time.Hour,
	}
)

// Unquote drops the spaces and quotes around a name, a path or a URL.
func Unquote(text string) string { return strings.Trim(text, " \t\r\n\u00a0\"'") }

// word drops what env files and YAML leave around a value: spaces, quotes and case.
func word(text string) string { return strings.ToLower(Unquote(text)) }

// IsOff reports whether a setting that names a place says instead that there is none.
func IsOff(text string) bool {
	return slices.Contains([]string{"off", "none", "null", "no", "false", "0", "disable", "disabled"}, word(text))
}

// ParseDuration reads "90" (seconds), "90s", "1.5 min", "1h30m" or "01:30:00". "off" and "0" give 0.
func ParseDuration(text string) (time.Duration, error) {
	rest := word(text)
	switch rest {
	case "off", "none", "never":
		return 0, nil
	}
	if strings.Count(rest, ":") == 1 {
		return 0, fmt.Errorf("%q could be minutes and seconds, or hours and minutes; write HH:MM:SS, or a number with a unit (10m)", text)
	}
	rest = clockDuration.ReplaceAllString(rest, "0${1}d${2}h${3}m${4}s")
	var total float64
	for first := true; first || rest != ""; first = false {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil {
			return 0, notADuration(text)
		}
		rest = rest[len(term[0]):]
		unit, known := unitNamed(term[2])
		if first && rest == "" && term[2] == "" {
			unit, known = time.Second, true
		}
		amount, err := strconv.ParseFloat(term[1], 64)
		if !known || err != nil {
			return 0, notADuration(text)
		}
		total += amount * float64(unit)
	}
	if total > float64(MaxDuration) {
		return 0, fmt.Errorf("%q is longer than 10 years; write off for no limit", text)
	}
	if total > 0 && total < float64(time.Millisecond) {
		return 0, fmt.Errorf("%q is shorter than 1ms", text)
	}
	return time.Duration(total).Round(time.Microsecond), nil
}

func unitNamed(name string) (time.Duration, bool) {
	unit, known := durationUnit[name]
	if !known && len(name) > 2 {
		unit, known = durationUnit[strings.TrimSuffix(name, "s")]
	}
	return unit, known
}

func notADuration(text string) error {
	return fmt.Errorf("%q is not a duration; write seconds (90), a number with a unit (500ms, 90s, 1.5m, 2h), HH:MM:SS, or off", text)
}

// parseAction reads exit, abort or report.
func parseAction(text string) (core.Action, error) {
	for _, action := range []core.Action{core.Exit, core.Abort, core.Report} {
		if word(text) == action.String() {
			return action, nil
		}
	}
	return 0, fmt.Errorf("%q is not an action; write exit, abort or report", text)
}

// ParseSwitch reads 1, true, yes or on, and their opposites.
func ParseSwitch(text string) (bool, error) {
	switch word(text) {
	case "1", "true", "yes", "on":
		return true, nil
	case "0", "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither on (1, true, yes, on) nor off (0, false, no, off)", text)
}

var (
	// A directory can always be written so that it starts with one of these.
	plainlyAPath = regexp.MustCompile(`^\.\.?/`)
	// A colon in the first element, a scheme that has lost its colon, or a password.
	serverLike = regexp.MustCompile(`(?i)^[^/]*:|^\w+//|^[^/].*@|:[^/]*@|://|pass(word)?=`)
)

// LooksLikeServer reports whether text is more likely a mistyped URL, perhaps with a password, than a directory.
func LooksLikeServer(text string) bool {
	text = Unquote(text)
	return serverLike.MatchString(text) && !plainlyAPath.MatchString(text)
}
