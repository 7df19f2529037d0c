package inspect

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/go-delve/delve/pkg/dwarf/frame"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/collwatch/collwatch/internal/process/helper"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	maxDepth   = 256
	maxThreads = 256
	stackBytes = 1 << 20
	turnLimit  = 250 * time.Millisecond
)

var errNotAllowed = errors.New(helper.NotAllowed)

// target is a process whose stacks are unwound by the tables that C++ exceptions use.
type target struct {
	pid      int
	memory   *os.File
	mappings []*procfs.ProcMap
	objects  map[string]*object
}

// moment is a thread's registers, by their DWARF numbers, and its stack from sp on.
type moment struct {
	pc, sp    uint64
	registers map[uint64]uint64
	stack     []byte
}

func nativeThreads(ctx context.Context, pid int) (threads []snapshot.Thread, err error) {
	t := &target{pid: pid, objects: map[string]*object{}}
	if t.memory, err = os.Open(fmt.Sprintf("/proc/%d/mem", pid)); errors.Is(err, os.ErrPermission) {
		return nil, errNotAllowed
	} else if err != nil {
		return nil, err
	}
	defer t.memory.Close()
	if process, err := procfs.NewProc(pid); err == nil {
		t.mappings, _ = process.ProcMaps()
	}
	stack := t.stackOf(pid)
	if len(stack) == 0 {
		return nil, errors.New("the main thread's registers cannot be read")
	}
	threads = []snapshot.Thread{{Stack: stack}}
	names := threadNames(pid)
	for _, tid := range slices.Sorted(maps.Keys(names)) {
		if tid != pid && names[tid] != ownThreads && len(threads) < maxThreads && ctx.Err() == nil && waitsForOthers(pid) {
			threads = append(threads, snapshot.Thread{Name: fmt.Sprintf("thread %d", tid), Stack: t.stackOf(tid)})
		}
	}
	return threads, nil
}

// resumesUnharmed are system calls that go on after a stop. Others would fail with EINTR.
var resumesUnharmed = []uint64{unix.SYS_FUTEX, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_NANOSLEEP, unix.SYS_WAIT4, unix.SYS_RESTART_SYSCALL}

// stackOf stops the thread for an instant, but only if what the kernel shows of it is not enough.
func (t *target) stackOf(tid int) (stack snapshot.Stack) {
	whole, call := false, blockedIn(t.pid, tid)
	if n := len(call); n >= 3 {
		stack, whole = t.unwind(t.at(call[n-1], map[uint64]uint64{stackPointer: call[n-2]}))
	}
	if !whole && (len(call) == 0 || slices.Contains(resumesUnharmed, call[0])) {
		if m, err := t.interrupt(tid); err == nil {
			stack, _ = t.unwind(m)
		}
	}
	return stack
}

func (t *target) at(pc uint64, registers map[uint64]uint64) moment {
	m := moment{pc: pc, sp: registers[stackPointer], registers: registers}
	if mapping := t.mappingAt(m.sp); mapping != nil {
		m.stack = make([]byte, min(stackBytes, uint64(mapping.EndAddr)-m.sp))
		n, _ := t.memory.ReadAt(m.stack, int64(m.sp))
		m.stack = m.stack[:n]
	}
	return m
}

func (t *target) interrupt(tid int) (m moment, err error) {
	runtime.LockOSThread() // a tracer is a thread
	defer runtime.UnlockOSThread()
	if err := t.seize(tid); err != nil {
		return m, err
	}
	var status unix.WaitStatus
	defer func() {
		var intercepted unix.Signal
		if status.Stopped() && status>>16 == 0 {
			intercepted = status.StopSignal()
		}
		_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_DETACH, uintptr(tid), 0, uintptr(intercepted), 0, 0)
	}()
	if err := unix.PtraceInterrupt(tid); err != nil {
		return m, err
	}
	if _, err := unix.Wait4(tid, &status, unix.WALL, nil); err != nil {
		return m, err
	}
	var all unix.PtraceRegs
	if err := unix.PtraceGetRegs(tid, &all); err != nil {
		return m, err
	}
	return t.at(all.PC(), byNumber(&all)), nil
}

// seize waits its turn for the main thread, which other ranks may be reading too. A debugger never lets go.
func (t *target) seize(tid int) error {
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		if err := unix.PtraceSeize(tid); !errors.Is(err, unix.EPERM) || tid != t.pid || time.Since(began) > turnLimit {
			return err
		}
	}
}

func (t *target) mappingAt(address uint64) *procfs.ProcMap {
	for _, mapping := range t.mappings {
		if uint64(mapping.StartAddr) <= address && address < uint64(mapping.EndAddr) {
			return mapping
		}
	}
	return nil
}

// unwind reports whether it got to the thread's first frame.
func (t *target) unwind(m moment) (stack snapshot.Stack, whole bool) {
	for depth, pc := 0, m.pc; depth < maxDepth; depth++ {
		object, address := t.objectAt(pc)
		if object == nil {
			break
		}
		stack = append(stack, object.framesAt(address)...)
		rules := object.rulesAt(address)
		if rules == nil {
			break
		}
		if rule, listed := rules.Regs[rules.RetAddrReg]; listed && rule.Rule == frame.RuleUndefined {
			return stack, true
		}
		if !m.leaveFrame(rules) {
			break
		}
		pc = m.registers[rules.RetAddrReg]&addressBits - 1 // inside the call
	}
	return stack, false
}

// leaveFrame gives the registers the values that they had in the caller.
func (m *moment) leaveFrame(rules *frame.FrameContext) bool {
	base, known := m.registers[rules.CFA.Reg]
	if !known || rules.CFA.Rule != frame.RuleCFA {
		return false
	}
	top, before := base+uint64(rules.CFA.Offset), maps.Clone(m.registers)
	for number, rule := range rules.Regs {
		at := top + uint64(rule.Offset) - m.sp
		value, copied := before[rule.Reg]
		switch {
		case rule.Rule == frame.RuleSameVal:
		case rule.Rule == frame.RuleOffset && at < stackBytes && at+8 <= uint64(len(m.stack)):
			m.registers[number] = binary.LittleEndian.Uint64(m.stack[at:])
		case rule.Rule == frame.RuleRegister && copied:
			m.registers[number] = value
		default:
			delete(m.registers, number)
		}
	}
	m.registers[stackPointer] = top
	return m.registers[rules.RetAddrReg] != 0
}
