package storetest

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// serveStores takes seconds to import PyTorch, so one process serves a whole test binary. It ends with its input.
const serveStores = `
import resource, socket, sys
from torch.distributed import TCPStore

resource.setrlimit(resource.RLIMIT_NOFILE, 2 * [resource.getrlimit(resource.RLIMIT_NOFILE)[1]])
stores = {}
for line in sys.stdin:
    word = line.strip()
    if word.isdigit():
        del stores[int(word)]
        print(word, flush=True)
    else:
        unfit = {"tls_psk": 32 * "k"} if "tls_psk" in TCPStore.__doc__ else {"use_libuv": False}
        # By itself it would listen on every address, and ask DNS for the name of each client.
        listener = socket.create_server(("127.0.0.1", 0))
        options = {"is_master": True, "wait_for_workers": False, **(unfit if word == "unfit" else {})}
        try:
            store = TCPStore(*listener.getsockname(), master_listen_fd=listener.detach(), **options)
        except NotImplementedError:  # PyTorch 2.4
            store = TCPStore("127.0.0.1", 0, **options)
        stores[store.port] = store
        print(store.port, flush=True)
        del store
`

var python struct {
	sync.Mutex
	pid     int
	orders  io.Writer
	answers *bufio.Scanner
}

func askPython(tb testing.TB, word string) (port string) {
	python.Lock()
	defer python.Unlock()
	if python.orders == nil {
		process := exec.Command("python3", "-W", "ignore", "-c", serveStores)
		orders, err := process.StdinPipe()
		require.NoError(tb, err)
		answers, err := process.StdoutPipe()
		require.NoError(tb, err)
		if testing.Verbose() {
			process.Stderr = os.Stdout
		}
		require.NoError(tb, process.Start())
		python.pid, python.orders, python.answers = process.Process.Pid, orders, bufio.NewScanner(answers)
	}
	_, _ = io.WriteString(python.orders, word+"\n")
	require.True(tb, python.answers.Scan(), "these tests need a python3 that has PyTorch")
	port = strings.TrimSpace(python.answers.Text())
	_, err := strconv.Atoi(port)
	require.NoError(tb, err)
	return port
}

// TCPStore is PyTorch's real server, on the PyTorch that python3 has. It lasts as long as its test.
type TCPStore struct {
	Address string
	PID     int
	// Stop ends it early.
	Stop func()
}

// StartTCPStore starts the server that is PyTorch's default.
func StartTCPStore(tb testing.TB) TCPStore { return startTCPStore(tb, "plain") }

// StartUnfitTCPStore starts one with TLS; or, in a release from before that, the one that USE_LIBUV=0 chooses.
func StartUnfitTCPStore(tb testing.TB) TCPStore { return startTCPStore(tb, "unfit") }

func startTCPStore(tb testing.TB, kind string) TCPStore {
	if testing.Short() {
		tb.Skip("-short needs no PyTorch")
	}
	port := askPython(tb, kind)
	s := TCPStore{"127.0.0.1:" + port, python.pid, sync.OnceFunc(func() { askPython(tb, port) })}
	tb.Cleanup(s.Stop)
	return s
}

// URL is the value of COLLWATCH_STORE.
func (s TCPStore) URL() string { return "tcpstore://" + s.Address }
