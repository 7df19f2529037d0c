package inspect

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// program does what its argument says, three calls deep, and prints "cut" if a system call fails or is short.
const program = `
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>
#define KEEP __attribute__((noinline, noclone))
static volatile int forever = 1;
static void* drain(void* end) { static char b[1 << 16]; while (read(*(int*)end, b, sizeof b) > 0) {} return 0; }
KEEP void inner(const char* what) {
  static char big[8 << 20];
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  struct epoll_event event;
  int ends[2], poller = epoll_create1(0);
  pthread_t reader;
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  pthread_create(&reader, 0, drain, ends);
  puts("ready"), fflush(stdout);
  while (forever) {
    if (!strcmp(what, "sleep")) sleep(100);
    if (!strcmp(what, "lock")) pthread_mutex_lock(&lock);
    if (!strcmp(what, "write") && write(ends[1], big, sizeof big) != sizeof big) break;
    if (!strcmp(what, "poll") && epoll_wait(poller, &event, 1, 1) < 0) break;
    for (volatile int i = 0; i < 100000; i++) {}
  }
  puts("cut"), fflush(stdout);
}
KEEP void middle(const char* what) { char copy[300]; inner(strcpy(copy, what)); forever++; }
int main(int count, char** words) { middle(words[1]); return forever; }
`

func compile(t *testing.T, optimisation string) string {
	source := filepath.Join(t.TempDir(), "program.c")
	require.NoError(t, os.WriteFile(source, []byte(program), 0o600))
	output, err := exec.Command("cc", optimisation, "-g", "-pthread", source, "-o", source+".out").CombinedOutput()
	require.NoError(t, err, string(output))
	return source + ".out"
}

// start returns once the command has printed a line.
func start(t *testing.T, words ...string) (*exec.Cmd, *bufio.Scanner) {
	cmd := exec.Command(words[0], words[1:]...)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	lines := bufio.NewScanner(output)
	require.True(t, lines.Scan())
	return cmd, lines
}

func TestANativeStackIsWholeWithOrWithoutFramePointers(t *testing.T) {
	for _, optimisation := range []string{"-O0", "-O2"} {
		path := compile(t, optimisation)
		for _, what := range []string{"sleep", "lock", "spin"} {
			t.Run(optimisation+"/"+what, func(t *testing.T) {
				cmd, _ := start(t, path, what)
				ctx := t.Context()
				require.EventuallyWithT(t, func(t *assert.CollectT) {
					var functions []string
					for _, f := range slices.DeleteFunc(Stacks(ctx, cmd.Process.Pid).Stack, func(f snapshot.Frame) bool { return filepath.Base(f.File) != "program.c" }) {
						functions = append(functions, f.Function)
					}
					assert.Equal(t, []string{"inner", "middle", "main"}, functions)
				}, 10*time.Second, 10*time.Millisecond)
			})
		}
	}
}

func TestReadingAStackChangesNoCallsResult(t *testing.T) {
	path := compile(t, "-O0")
	for _, what := range []string{"write", "poll"} {
		cmd, lines := start(t, path, what)
		for range 10 {
			Stacks(t.Context(), cmd.Process.Pid)
		}
		require.NoError(t, cmd.Process.Kill())
		assert.False(t, lines.Scan(), "%s: %s", what, lines.Text())
	}
}
