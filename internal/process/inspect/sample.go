package inspect

import (
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	sampleEvery = time.Millisecond
	sampleLimit = 300 * time.Millisecond
	// sampledStack is the part that a running thread may be changing. The rest is read afterwards.
	sampledStack = 32 << 10
	ringBytes    = 64 << 10
)

// sample has the kernel's profiler copy a running thread's registers and stack, which the thread does not notice.
func (t *target) sample(tid int) (m moment, err error) {
	attributes := unix.PerfEventAttr{
		Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_TASK_CLOCK, Sample: uint64(sampleEvery), Wakeup: 1,
		Sample_type: unix.PERF_SAMPLE_REGS_USER | unix.PERF_SAMPLE_STACK_USER, Sample_stack_user: sampledStack,
		Bits: unix.PerfBitDisabled | unix.PerfBitExcludeKernel | unix.PerfBitExcludeHv,
	}
	attributes.Size = uint32(unsafe.Sizeof(attributes))
	for number := range sampledRegisters {
		attributes.Sample_regs_user |= 1 << number
	}
	event, err := unix.PerfEventOpen(&attributes, tid, -1, -1, unix.PERF_FLAG_FD_CLOEXEC)
	if err != nil {
		return m, err
	}
	defer unix.Close(event)
	// A ring that is mapped for writing is never overwritten, so the first sample stays.
	ring, err := unix.Mmap(event, 0, os.Getpagesize()+ringBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return m, err
	}
	defer func() { _ = unix.Munmap(ring) }()
	if err := unix.IoctlSetInt(event, unix.PERF_EVENT_IOC_ENABLE, 0); err != nil {
		return m, err
	}
	_, _ = unix.Poll([]unix.PollFd{{Fd: int32(event), Events: unix.POLLIN}}, int(sampleLimit.Milliseconds()))
	_ = unix.IoctlSetInt(event, unix.PERF_EVENT_IOC_DISABLE, 0)
	return t.readSample(ring[os.Getpagesize():])
}

// readSample takes a header, the ABI, the registers in the order of their numbers, and the stack between its two sizes.
func (t *target) readSample(record []byte) (moment, error) {
	next := func() (word uint64) {
		word, record = binary.NativeEndian.Uint64(record), record[8:]
		return word
	}
	if uint32(next()) != unix.PERF_RECORD_SAMPLE || next() != unix.PERF_SAMPLE_REGS_ABI_64 {
		return moment{}, errors.New("the thread has not run")
	}
	registers := map[uint64]uint64{}
	for _, number := range slices.Sorted(maps.Keys(sampledRegisters)) {
		registers[sampledRegisters[number]] = next()
	}
	size := next()
	stack := record[:size]
	record = record[size:]
	m := t.at(registers[programCounter], registers)
	copy(m.stack, stack[:min(size, next())])
	return m, nil
}
