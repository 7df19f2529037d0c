package inspect

// Registers by their DWARF numbers, which are the kernel's too.
const (
	stackPointer   = 31
	programCounter = 32

	// addressBits leaves out a return address's signature.
	addressBits = 1<<48 - 1
)

// sampledRegisters are those that survive a call.
var sampledRegisters = func() map[uint64]uint64 {
	registers := map[uint64]uint64{}
	for number := uint64(19); number <= programCounter; number++ {
		registers[number] = number
	}
	return registers
}()

// findFramePointer finds none: here a frame of fixed size is unwound from the stack pointer.
func (*target) findFramePointer(*moment, uint64) {}
