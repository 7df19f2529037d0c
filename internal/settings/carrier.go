package settings

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

// Carrier holds a run's settings, secrets aside, for launchers that pass on only the variables that start with NCCL.
//
// It lists every setting that travels, as NAME=value with commas between. Launchers put it in shell commands, so
// unusual bytes are written +XX. The preload refreshes it (export/preload/environment.c), and the Python package reads it.
const Carrier = "NCCL_COLLWATCH"

// RunMark is in the paths by which `collwatch run` loads the libraries, and tells them from those set by hand.
const RunMark = "/./"

// withheld is 1 if the store has a password, which is not carried.
const withheld = "RUN_WITHHELD"

var (
	unusual  = regexp.MustCompile(`[^A-Za-z0-9._/:-]+`)
	password = regexp.MustCompile(`(://[^:/@\s]*):\S*@`)
)

// WithoutPasswords drops those of the URLs in text.
func WithoutPasswords(text string) string { return password.ReplaceAllString(text, "$1@") }

// Pack gives the value of Carrier.
func Pack(getenv func(string) string) string {
	carried := Carried(getenv)
	var entries []string
	for _, setting := range All {
		value := carried(setting.Variable())
		switch store := getenv("COLLWATCH_STORE"); {
		case setting.local:
			continue
		case setting.Kind == Switch:
			if on, err := ParseSwitch(value); err == nil {
				value = digit(on)
			}
		case setting.Name == "STORE" && !strings.Contains(value, "://") && LooksLikeServer(value):
			value = ""
		case setting.Name == "STORE":
			value = WithoutPasswords(value)
		case setting.Name == withheld && isSet(store):
			value = digit(store != WithoutPasswords(store) || strings.Contains(store, "://") && isSet(getenv("COLLWATCH_STORE_PASSWORD")))
		}
		entries = append(entries, setting.Name+"="+unusual.ReplaceAllStringFunc(value, escape))
	}
	return strings.Join(entries, ",")
}

func digit(on bool) string {
	if on {
		return "1"
	}
	return "0"
}

func escape(text string) (escaped string) {
	for _, b := range []byte(text) {
		escaped += fmt.Sprintf("+%02X", b)
	}
	return escaped
}

// Carried is getenv, with what Carrier holds for a setting whose own variable is not set.
func Carried(getenv func(string) string) func(string) string {
	return func(variable string) string {
		value := getenv(variable)
		name, ours := strings.CutPrefix(variable, prefix)
		if !ours || isSet(value) {
			return value
		}
		for entry := range strings.SplitSeq(getenv(Carrier), ",") {
			if escaped, found := strings.CutPrefix(entry, name+"="); found {
				value, _ = url.PathUnescape(strings.ReplaceAll(escaped, "+", "%"))
			}
		}
		return value
	}
}

// lacks says what has been lost on the way from `collwatch run`, or nothing.
func lacks(getenv func(string) string) string {
	carried := Carried(getenv)
	reached := strings.Contains(getenv("LD_PRELOAD")+":"+getenv("NCCL_PROFILER_PLUGIN"), RunMark+"libcollwatch") ||
		strings.Contains(getenv("PYTHONPATH"), "collwatch/python/bootstrap")
	switch {
	case reached && !isSet(carried("COLLWATCH_RUN_ID")):
		return "the settings of collwatch run; have the launcher pass " + Carrier
	case carried(prefix+withheld) == "1" && !isSet(getenv("COLLWATCH_STORE")+getenv("COLLWATCH_STORE_PASSWORD")):
		return "the store's password; set COLLWATCH_STORE_PASSWORD on this host"
	}
	return ""
}
