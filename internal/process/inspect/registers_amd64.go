package inspect

import "golang.org/x/sys/unix"

const (
	stackPointer = 7
	addressBits  = 1<<64 - 1
)

// byNumber has the registers that survive a call.
func byNumber(r *unix.PtraceRegs) map[uint64]uint64 {
	return map[uint64]uint64{3: r.Rbx, 6: r.Rbp, stackPointer: r.Rsp, 12: r.R12, 13: r.R13, 14: r.R14, 15: r.R15}
}
