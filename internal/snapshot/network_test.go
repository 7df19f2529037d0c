package snapshot

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyExceededRetriesNameAPeer(t *testing.T) {
	for warning, want := range map[string][2]string{
		"NET/IB : Got completion from peer 10.0.0.2<41873> with error 12, opcode 0, len 0, vendor err 129 (Recv)":                             {"10.0.0.2", ""},
		"NET/IB: Got completion from peer 10.0.0.2<41873> with status=12 opcode=0 len=0 vendor err 129 (Send) localGid ::1 hca mlx5_3":        {"10.0.0.2", "mlx5_3"},
		"NET/IB: Got completion from peer fd00::2%eth0<7> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) vendor_err=129 hca ib_0": {"fd00::2", "ib_0"},
		// A receiver that is not ready, and work that was flushed after an error of the sender's own.
		"NET/IB: Got completion from peer 10.0.0.2<41873> with status=13 opcode=0 len=12 vendor err 135 (Send) hca mlx5_3": {},
		"NET/IB: Got completion from peer 10.0.0.2<41873> with status=5 opcode=12 len=0 vendor err 249 (Recv) hca mlx5_3":  {},
		"socketProgress: Connection closed by remote peer 10.0.0.2<41873>":                                                 {},
	} {
		address, adapter := Fault{Kind: NCCLError, Message: "a network error: " + warning}.UnansweredPeer()
		assert.Equal(t, want, [2]string{address, adapter}, warning)
	}
}
