// Package storetest starts real stores for tests.
package storetest

import (
	"bytes"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Redis is a redis-server on loopback that lasts as long as its test.
type Redis struct {
	Address string

	tb      testing.TB
	args    []string
	process *exec.Cmd
}

// StartRedis starts a server with the given extra arguments.
func StartRedis(tb testing.TB, args ...string) *Redis {
	return startRedis(tb, func(port string) []string { return append([]string{"--port", port}, args...) })
}

func startRedis(tb testing.TB, argsFor func(port string) []string) *Redis {
	if testing.Short() {
		tb.Skip("-short needs no redis-server")
	}
	r := &Redis{tb: tb}
	tb.Cleanup(r.Stop)
	// Another test may take the port between its choice and its use.
	for range 5 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(tb, err)
		r.Address, r.args = listener.Addr().String(), argsFor(strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
		require.NoError(tb, listener.Close())
		if r.start() {
			return r
		}
	}
	tb.Fatal("redis-server does not start")
	return nil
}

func (r *Redis) start() bool {
	dir := r.tb.TempDir()
	log := filepath.Join(dir, "log")
	r.process = exec.Command("redis-server", append([]string{"--bind", "127.0.0.1", "--save", "", "--dir", dir, "--logfile", log}, r.args...)...)
	require.NoError(r.tb, r.process.Start(), "these tests need redis-server")
	for deadline := time.Now().Add(30 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		text, _ := os.ReadFile(log)
		if bytes.Contains(text, []byte("Ready to accept connections")) {
			return true
		}
		if bytes.Contains(text, []byte("aborting")) {
			break
		}
	}
	r.Stop()
	return false
}

// URL is the value of COLLWATCH_STORE for a server without password or TLS.
func (r *Redis) URL() string { return "redis://" + r.Address }

// Stop kills the server, which loses its data.
func (r *Redis) Stop() {
	if r.process != nil && r.process.Process != nil {
		_ = r.process.Process.Kill()
		_ = r.process.Wait()
	}
	r.process = nil
}

// Restart brings up an empty server at the same address.
func (r *Redis) Restart() {
	r.Stop()
	require.True(r.tb, r.start())
}

// Freeze makes the server take connections and never answer.
func (r *Redis) Freeze() { require.NoError(r.tb, r.process.Process.Signal(syscall.SIGSTOP)) }

// Thaw undoes Freeze.
func (r *Redis) Thaw() { require.NoError(r.tb, r.process.Process.Signal(syscall.SIGCONT)) }

// OnBoth runs test with COLLWATCH_STORE's value for a fresh directory, and for a fresh server.
// That is Redis, or a TCPStore with TEST_SERVER=tcpstore.
func OnBoth(t *testing.T, test func(t *testing.T, setting string)) {
	t.Run("directory", func(t *testing.T) {
		t.Parallel()
		test(t, t.TempDir())
	})
	t.Run("server", func(t *testing.T) {
		if t.Parallel(); os.Getenv("TEST_SERVER") == "tcpstore" {
			test(t, StartTCPStore(t).URL())
		} else {
			test(t, StartRedis(t).URL())
		}
	})
}

// Env is an environment of just these names and values.
func Env(pairs ...string) func(string) string {
	return func(name string) (value string) {
		for i := 0; i < len(pairs); i += 2 {
			if pairs[i] == name {
				value = pairs[i+1]
			}
		}
		return value
	}
}
