package diagnose_test

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/analysis/diagnose"
	"github.com/collwatch/collwatch/internal/analysis/report"
)

var update = flag.Bool("update", false, "rewrite the golden verdicts in testdata")

var notInAFileName = regexp.MustCompile(`\W+`)

func assertGolden(t *testing.T, name string, v diagnose.Verdict) {
	t.Helper()
	path, text := filepath.Join("testdata", notInAFileName.ReplaceAllString(name, "_")+".txt"), report.Text(v)+"\n"
	if v.Remedy != nil {
		text += "remedy: " + v.Remedy.Action + "\n"
	}
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	}
	golden, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, string(golden), text, "if the new words are right, run the test with -update")
}
