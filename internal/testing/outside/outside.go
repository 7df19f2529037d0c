// Package outside has the two reasons for which a test may be skipped. The linter refuses any other.
package outside

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// NeedsData skips a test of real traces or recordings, which lie in a folder beside the checkout, where
// there is no such folder. Where there is one, they must be in it. path is relative to the test.
func NeedsData(t *testing.T, path string) {
	t.Helper()
	folder := path
	for filepath.Base(folder) != "shared" && folder != filepath.Dir(folder) {
		folder = filepath.Dir(folder)
	}
	if _, err := os.Stat(folder); err != nil {
		t.Skip("there is no ../shared, which holds the real data")
	}
	require.DirExists(t, path)
}

// NeedsRoot skips a test for any other user.
func NeedsRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("it needs root")
	}
}
