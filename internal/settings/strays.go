package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// NotedVariable lists the strays that `collwatch run` has spoken of, so that no rank repeats it.
const NotedVariable = prefix + "RUN_NOTED"

// Strays returns the variables in environ that seem meant for collwatch, and that it does not read.
func Strays(environ []string) (names []string) {
	var noted []string
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		start, _, _ := strings.Cut(strings.ToUpper(name), "_")
		switch {
		case name == NotedVariable:
			noted = strings.Split(value, ",")
		case slices.ContainsFunc(All, func(s Setting) bool { return s.Variable() == name }):
		case start != strings.ToUpper(name) && levenshtein.ComputeDistance(start+"_", prefix) <= 1:
			names = append(names, name)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(noted, name) })
}

// DescribeStray is the note about one. It leaves out the value, which may be a password.
func DescribeStray(name string) string {
	_, rest, _ := strings.Cut(strings.ToUpper(name), "_")
	distance := func(setting string) int { return levenshtein.ComputeDistance(rest, setting) }
	var known []string
	for _, setting := range All {
		if !setting.private {
			known = append(known, setting.Name)
		}
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	note := fmt.Sprintf("%q is no setting, and has no effect", name)
	if distance(nearest) <= 2 || strings.HasPrefix(rest, nearest) {
		note += "; did you mean " + prefix + nearest + "?"
	}
	return note
}
