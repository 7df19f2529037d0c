package run

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAnEndingThatAHangCanCauseIsReplaced(t *testing.T) {
	exit := func(code int) Ending { return Ending{syscall.WaitStatus(code << 8)} }
	for _, ending := range []Ending{exit(1), exit(75), exit(137), exit(143), {syscall.WaitStatus(syscall.SIGKILL)}} {
		assert.True(t, ending.followsARanks([]string{"bash"}), ending)
	}
	for _, code := range []int{0, 2, 3, 9, 255} {
		assert.False(t, exit(code).followsARanks([]string{"bash"}), code)
		assert.Equal(t, code != 0, exit(code).followsARanks([]string{"/usr/bin/mpiexec.hydra"}), code)
	}
}
