package watchdog_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/watchdog"
)

// This file imports nothing internal, as a program outside the module cannot.

func TestNewNeedsNothingButItsOptions(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	e, err := watchdog.New(watchdog.Options{Policy: core.Policy{Timeout: 200 * time.Millisecond}, Action: core.Report})
	require.NoError(t, err)
	defer e.Stop(nil)
	e.Register(1, watchdog.GroupConfig{GroupSpec: core.GroupSpec{Key: "world", Name: "world", Size: 1}})
	require.NoError(t, e.BeginHostCall(1, 1, "rendezvous"))

	notice, err := e.WaitForNotice(0, time.Minute)
	require.NoError(t, err)
	assert.Equal(t, watchdog.NoticeWarning, notice.Kind)
	assert.Contains(t, notice.Message, "rendezvous")
}

func TestNewRefusesABadSetting(t *testing.T) {
	t.Setenv("COLLWATCH_WARN", "soon")
	_, err := watchdog.New(watchdog.Options{})
	assert.ErrorContains(t, err, "COLLWATCH_WARN")
}
