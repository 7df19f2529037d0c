package inspect

import "golang.org/x/sys/unix"

const (
	stackPointer = 31
	// addressBits leaves out a return address's signature.
	addressBits = 1<<48 - 1
)

func byNumber(r *unix.PtraceRegs) map[uint64]uint64 {
	registers := map[uint64]uint64{stackPointer: r.Sp}
	for number, value := range r.Regs {
		registers[uint64(number)] = value
	}
	return registers
}
