package inspect

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fakePySpy gives the answers in turn, and fails at a nil one or past the last. An answer has a line
// for each thread, the main one first, with its functions from the innermost.
func fakePySpy(t *testing.T, answers [][]string) (calls func() int) {
	folder := t.TempDir()
	for i, answer := range answers {
		var threads []any
		for _, line := range answer {
			var frames []any
			for name := range strings.FieldsSeq(line) {
				frames = append(frames, map[string]string{"name": name})
			}
			threads = append([]any{map[string]any{"frames": frames}}, threads...)
		}
		if text, _ := json.Marshal(threads); answer != nil {
			require.NoError(t, os.WriteFile(filepath.Join(folder, fmt.Sprint(i+1)), text, 0o600))
		}
	}
	script := "#!/bin/sh\ncd \"${0%/*}\"\necho >>calls\ncat $(wc -l <calls)\n"
	require.NoError(t, os.WriteFile(filepath.Join(folder, "py-spy"), []byte(script), 0o700))
	t.Setenv("PATH", folder+":"+os.Getenv("PATH"))
	return func() int {
		lines, _ := os.ReadFile(filepath.Join(folder, "calls"))
		return len(lines)
	}
}

func TestATornPythonStackIsReadAgain(t *testing.T) {
	const whole, saver, callback = "poll main <module>", "save run _bootstrap", "hook backward"
	for name, c := range map[string]struct {
		answers [][]string
		want    []string
		givesUp bool
	}{
		"whole at once":      {answers: [][]string{{whole, saver, ""}}, want: []string{whole, saver, ""}},
		"run as a module":    {answers: [][]string{{"f _run_module_as_main"}}, want: []string{"f _run_module_as_main"}},
		"cut short":          {answers: [][]string{{"a b c d"}, {"a b c d"}, {whole}}, want: []string{whole}},
		"empty":              {answers: [][]string{{"", saver}, nil, {"", saver}, {whole, saver}}, want: []string{whole, saver}},
		"another thread cut": {answers: [][]string{{whole, "write"}, {whole, saver}}, want: []string{whole, saver}},
		"a thread of C's":    {answers: [][]string{{"a b c d", callback}, {whole, callback}, {whole, callback}}, want: []string{whole, callback}},
		"called from C":      {answers: [][]string{{"hook"}, {callback}, {""}, {"hook"}}, want: []string{callback}, givesUp: true},
		"outside Python":     {answers: [][]string{{""}, nil, {""}}, givesUp: true},
	} {
		t.Run(name, func(t *testing.T) {
			calls := fakePySpy(t, c.answers)
			threads, err := pythonThreads(t.Context(), os.Getpid())
			require.NoError(t, err)
			var got []string
			for _, thread := range threads {
				var functions []string
				for _, frame := range thread.Stack {
					functions = append(functions, frame.Function)
				}
				got = append(got, strings.Join(functions, " "))
			}
			assert.Equal(t, c.want, got)
			assert.Equal(t, c.givesUp, calls() > len(c.answers))
			assert.LessOrEqual(t, calls(), maxDumps)
		})
	}
}
