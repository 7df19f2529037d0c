package run

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAnEndingThatAHangCanCauseIsReplaced(t *testing.T) {
	exit := func(code int) Ending { return Ending{status: syscall.WaitStatus(code << 8)} }
	for _, code := range []int{1, 75, 134, 137, 143, 250} {
		assert.True(t, exit(code).followsAHang([]string{"bash"}, false), code)
	}
	assert.True(t, Ending{status: syscall.WaitStatus(syscall.SIGKILL)}.followsAHang([]string{"bash"}, false))
	for _, code := range []int{0, 2, 3, 9, 255} {
		assert.False(t, exit(code).followsAHang([]string{"bash"}, false), code)
		assert.Equal(t, code == 0, exit(code).followsAHang([]string{"vllm"}, true), code)
		assert.Equal(t, code != 0, exit(code).followsAHang([]string{"/usr/bin/mpiexec.hydra"}, false), code)
	}
}
