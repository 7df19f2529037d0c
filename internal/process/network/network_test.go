package network

import (
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/collwatch/collwatch/internal/snapshot"
)

// table is that of 10.77.0.2.
const table = `  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 02004D0A:9C40 03004D0A:1F90 01 00001000:00000000 01:0000013F 00000005     0        0 11 2 0000000000000000 640 4 30 1 7
   1: 02004D0A:9C41 03004D0A:1F91 01 00000010:00000000 01:0000013F 00000004     0        0 12 2 0000000000000000 640 4 30 1 7
   2: 02004D0A:9C42 04004D0A:1F90 01 00001000:00000000 01:00000010 00000001     0        0 13 2 0000000000000000 40 4 30 1 7
   3: 02004D0A:9C43 05004D0A:1F90 01 00200000:00000000 04:00000A00 00000000     0        1 14 2 0000000000000000 20 4 30 10 7
   4: 02004D0A:9C44 06004D0A:1F90 01 00200000:00000000 04:00000A00 00000000     0        6 15 2 0000000000000000 20 4 30 10 7
   5: 02004D0A:9C45 07004D0A:1F90 02 00000001:00000000 01:0000013F 00000005     0        0 16 2 0000000000000000 640 4 30 1 7
   6: 02004D0A:9C46 02004D0A:1F90 01 00001000:00000000 01:0000013F 00000005     0        0 17 2 0000000000000000 640 4 30 1 7
   7: 0000000000000000FFFF000002004D0A:9C47 0000000000000000FFFF000008004D0A:1F90 01 00000020:00000000 01:0000013F 00000003     0        0 18
   8: 000000FD000000000000000002000000:9C48 000000FD000000000000000009000000:1F90 01 00000040:00000000 01:0000013F 0000000A     0        0 19
   9: 02004D0A:9C
`

func TestOnlyDataThatAnotherHostKeepsIgnoringIsStuck(t *testing.T) {
	interfaces := map[netip.Addr]string{netip.MustParseAddr("10.77.0.2"): "eth0", netip.MustParseAddr("fd00::2"): "eth1", netip.MustParseAddr("172.17.0.1"): "docker0"}
	assert.Equal(t, &snapshot.Network{
		Stuck: []snapshot.StuckData{
			{Peer: "10.77.0.3", Port: "eth0", Bytes: 4112, Retries: 5},
			{Peer: "10.77.0.6", Port: "eth0", Bytes: 2 << 20, Retries: 6},
			{Peer: "10.77.0.8", Port: "eth0", Bytes: 32, Retries: 3},
			{Peer: "fd00::9", Port: "eth1", Bytes: 64, Retries: 10},
		},
		Ports: []snapshot.Port{{Name: "eth1", Down: true}},
	}, troubleIn(parseTable(table), interfaces, map[string]bool{"eth1": true, "docker0": true}))
}

func TestAReaderThatHasStoppedIsNoDeadLink(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	sender, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	defer sender.Close()
	go func() { _, _ = sender.Write(make([]byte, 64<<20)) }()

	// Unanswered, the kernel would have tried four times by then.
	var c Connection
	for began := time.Now(); time.Since(began) < 4*time.Second || c.queued == 0; time.Sleep(100 * time.Millisecond) {
		own := Connections(os.Getpid())
		if at := slices.IndexFunc(own, func(c Connection) bool { return c.Local.String() == sender.LocalAddr().String() }); at >= 0 {
			c = own[at]
		}
		require.False(t, c.isStuck(), "%+v", c)
		require.Less(t, time.Since(began), time.Minute, "the data was never seen")
	}
}

func TestAnRDMAPortIsDownOnlyIfItWasUp(t *testing.T) {
	class := t.TempDir()
	set := func(adapter, file, text string) {
		path := filepath.Join(class, adapter, "ports/1", file)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(text+"\n"), 0o600))
	}
	for _, adapter := range []string{"fails", "noisy", "cleared", "leaves", "sound"} {
		set(adapter, "state", "4: ACTIVE")
		set(adapter, "counters/link_downed", "2")
		set(adapter, "counters/symbol_error", "N/A (no PMA)")
		set(adapter, "hw_counters/local_ack_timeout_err", "100")
	}
	set("uncabled", "state", "1: DOWN")
	start := activePorts(class)
	assert.Empty(t, portsChangedSince(class, start))

	set("fails", "state", "1: DOWN")
	set("fails", "counters/link_downed", "3")
	set("noisy", "hw_counters/local_ack_timeout_err", "107")
	set("cleared", "counters/link_downed", "0")
	set("sound", "counters/symbol_error", "9")
	require.NoError(t, os.RemoveAll(filepath.Join(class, "leaves")))
	assert.Equal(t, []snapshot.Port{
		{Name: "fails:1", Down: true, Errors: Counters{"link_downed": 1}},
		{Name: "noisy:1", Errors: Counters{"local_ack_timeout_err": 7}},
	}, portsChangedSince(class, start))
}
