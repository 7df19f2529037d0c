package inspect

import (
	"encoding/binary"

	"golang.org/x/arch/x86/x86asm"
)

// Registers by their DWARF numbers.
const (
	framePointer   = 6
	stackPointer   = 7
	programCounter = 16

	addressBits = 1<<64 - 1
)

// sampledRegisters are those that survive a call, by the kernel's numbers.
var sampledRegisters = map[uint64]uint64{1: 3, 6: framePointer, 7: stackPointer, 8: programCounter, 20: 12, 21: 13, 22: 14, 23: 15}

// findFramePointer is for a blocked thread, of which the kernel shows only sp and pc. The frame
// pointer lies above what the function's prologue has reserved, just below a return address.
func (t *target) findFramePointer(m *moment, function uint64) {
	const prologueBytes, mostPushedLater = 128, 256
	code := make([]byte, prologueBytes)
	n, _ := t.memory.ReadAt(code, int64(function))
	least := m.registers[stackPointer] + reservedBy(code[:n])
	for at := least - m.sp; at <= least-m.sp+mostPushedLater && at+16 <= uint64(len(m.stack)); at += 8 {
		if mapping := t.mappingAt(binary.LittleEndian.Uint64(m.stack[at+8:])); mapping != nil && mapping.Perms.Execute {
			m.registers[framePointer] = m.sp + at
			return
		}
	}
}

// reservedBy is how far below the frame pointer a prologue leaves the stack pointer.
func reservedBy(code []byte) (bytes uint64) {
	const endbr64 = "\xf3\x0f\x1e\xfa"
	if len(code) >= len(endbr64) && string(code[:len(endbr64)]) == endbr64 {
		code = code[len(endbr64):]
	}
	for {
		instruction, err := x86asm.Decode(code, 64)
		if err != nil || instruction.Op == x86asm.CALL || instruction.Op == x86asm.RET || instruction.Op == x86asm.SYSCALL {
			return bytes
		}
		code = code[instruction.Len:]
		amount, _ := instruction.Args[1].(x86asm.Imm)
		switch {
		case instruction.Op == x86asm.MOV && instruction.Args[0] == x86asm.RBP && instruction.Args[1] == x86asm.RSP:
			bytes = 0
		case instruction.Op == x86asm.PUSH:
			bytes += 8
		case instruction.Op == x86asm.SUB && instruction.Args[0] == x86asm.RSP:
			return bytes + uint64(amount)
		case instruction.Op == x86asm.ADD && instruction.Args[0] == x86asm.RSP:
			return bytes + uint64(max(0, -amount))
		}
	}
}
