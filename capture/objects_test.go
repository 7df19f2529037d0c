package capture_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
)

func TestAHookGivesALoneProcessADeadlineOnlyUnderAChosenTimeout(t *testing.T) {
	const hook, graph, executable = 1, 2, 3
	for chosen, want := range map[bool]core.GraphOrigin{true: core.Hooked, false: core.Captured} {
		r := newRig(t, false)
		r.Open(hook, "solver")
		r.StreamBegan(r.registry, streamA, hook, chosen)
		r.StreamEnded(streamA, graph)
		r.Copied(r.registry, graph, capture.Object{Handle: executable, Executable: true})
		found := r.GraphOf(r.registry, executable)
		assert.Equal(t, want, found.Origin)
		assert.Equal(t, "solver", found.Name)
	}
}
