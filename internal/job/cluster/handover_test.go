package cluster

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/atomic"

	"github.com/collwatch/collwatch/internal/job/protocol"
	"github.com/collwatch/collwatch/internal/job/store"
	"github.com/collwatch/collwatch/internal/process/handoff"
	"github.com/collwatch/collwatch/internal/snapshot"
)

// hookHelper keeps the verdicts that the user's command is started with.
type hookHelper struct {
	Helper
	verdicts chan string
}

func (hookHelper) Inspect(_, _ []int, _ bool) *snapshot.Inspection { return &snapshot.Inspection{} }

func (hookHelper) Activity() *snapshot.Activity { return &snapshot.Activity{} }

func (hookHelper) KillChildren() {}

func (h hookHelper) StartHook(_ string, verdict []byte, _ *os.File) error {
	h.verdicts <- string(verdict)
	return nil
}

// stallWithHook leaves rank 1 absent. onWrite runs whenever a rank writes a verdict's files.
func (j *testJob) stallWithHook(onWrite func()) (ranks []*rank, verdicts chan string) {
	verdicts = make(chan string, 8)
	j.configure = func(c *Config) {
		getenv := c.Getenv
		c.Helper, c.OnVerdict = hookHelper{verdicts: verdicts}, "page"
		c.Getenv = func(name string) string {
			if name == handoff.RunDirVariable {
				onWrite()
			}
			return getenv(name)
		}
	}
	ranks = j.launch("tp", here, elsewhere)
	stall(ranks[0])
	requireVerdict(j.t, "absent: rank 1", ranks...)
	return ranks, verdicts
}

// findNothingStalled is how a round ends that comes after the waiting ranks have ended.
func (r *rank) findNothingStalled() { r.takeFinding(protocol.Judged{}, store.Place{}) }

func TestARoundThatEndsDuringTheHandoverLeavesTheVerdict(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		var ending atomic.Pointer[rank]
		ranks, verdicts := job.stallWithHook(func() {
			if r := ending.Load(); r != nil && r.current().Snapshot.State == snapshot.Ended {
				r.findNothingStalled()
			}
		})
		ending.Store(ranks[0])
		ranks[0].End(timeout, ample)
		require.Len(t, verdicts, 1)
		assert.Contains(t, <-verdicts, `{"kind":"absent"`)
	})
}

func TestARankThatFollowsWithoutAVerdictDoesNotRunTheHookAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, job *testJob) {
		ranks, verdicts := job.stallWithHook(func() {})
		ranks[0].End(timeout, ample)
		requireFailure(t, "has failed", ranks[1])
		ranks[1].findNothingStalled()
		ranks[1].End(protocol.Fail{Reason: "ordered"}, ample)
		assert.Len(t, verdicts, 1)
	})
}
