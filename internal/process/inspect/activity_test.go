package inspect

import (
	"context"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/snapshot"
)

func TestActivityTellsWorkFromWaiting(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	for script, want := range map[string]snapshot.Activity{
		"echo; exec sleep 100":                            {},
		"sleep 100 & echo; wait":                          {},
		"echo; exec sleep 100 >$0.log":                    {},
		"echo >$0.in; exec 3<$0.in; echo; exec sleep 100": {},
		"echo; while :; do :; done":                       {Own: snapshot.Computing},
		"echo; exec cat /dev/zero >/dev/null":             {Own: snapshot.Writing},
		"(while :; do :; done) & echo; wait":              {ChildDoes: snapshot.Computing},
		"exec 3>$0; echo; exec sleep 100":                 {File: file},
		"sleep 100 3>$0 & echo; wait":                     {File: file},
	} {
		t.Run(script, func(t *testing.T) {
			cmd, _ := start(t, "sh", "-c", script, file)
			require.EventuallyWithT(t, func(t *assert.CollectT) {
				found := Activity(context.Background(), cmd.Process.Pid)
				found.Child, found.Children = 0, 0
				assert.Equal(t, want, *found)
			}, 5*time.Second, time.Millisecond)
			for _, child := range descendants(cmd.Process.Pid) {
				require.NoError(t, syscall.Kill(child, syscall.SIGKILL))
			}
		})
	}
}
