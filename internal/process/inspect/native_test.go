package inspect

import (
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Each rank that waits for a latecomer reads its stack, and a thread has one tracer at a time.
func TestAStackIsReadAfterAnotherReadersTurn(t *testing.T) {
	busy := exec.Command("sh", "-c", "echo; while :; do :; done")
	started, err := busy.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, busy.Start())
	t.Cleanup(func() { _, _ = busy.Process.Kill(), busy.Wait() })
	_, err = started.Read(make([]byte, 1))
	require.NoError(t, err)

	pid, seized := busy.Process.Pid, make(chan error)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		seized <- unix.PtraceSeize(pid)
		time.Sleep(20 * time.Millisecond)
		_ = unix.PtraceInterrupt(pid)
		_, _ = unix.Wait4(pid, nil, unix.WALL, nil)
		_ = unix.PtraceDetach(pid)
	}()
	require.NoError(t, <-seized)

	found := Stacks(t.Context(), pid)
	assert.Empty(t, found.NoStack)
	assert.NotEmpty(t, found.Stack)
}
