package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestASparedTeardownHasADeadlineOnlyWhileAGraphHoldsItUp(t *testing.T) {
	for graphs, want := range [][]FindingKind{nil, {Timeout}} {
		r := newRig()
		group := r.group("tp", Inherit)
		for range graphs {
			r.recordLaunches(group, 1, false)
		}
		r.BeginHostCall(99, group, "ncclCommDestroy")
		r.SpareTeardown(99)
		assert.Equal(t, []FindingKind{Warning}, r.pass(warnAfter))
		assert.Equal(t, want, r.pass(time.Hour))
	}
}
