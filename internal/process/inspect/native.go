package inspect

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"maps"
	"os"
	"slices"

	"github.com/go-delve/delve/pkg/dwarf/frame"
	"github.com/prometheus/procfs"

	"github.com/collwatch/collwatch/internal/process/helper"
	"github.com/collwatch/collwatch/internal/snapshot"
)

const (
	maxDepth   = 256
	maxThreads = 256
	stackBytes = 1 << 20
	// A thread that runs and blocks by turns may be missed by both ways of reading it.
	tries = 3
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

// openTarget leaves its memory for the caller to close.
func openTarget(pid int) (t *target, err error) {
	t = &target{pid: pid, objects: map[string]*object{}}
	if t.memory, err = os.Open(fmt.Sprintf("/proc/%d/mem", pid)); errors.Is(err, os.ErrPermission) {
		return nil, errNotAllowed
	} else if err != nil {
		return nil, err
	}
	if process, err := procfs.NewProc(pid); err == nil {
		t.mappings, _ = process.ProcMaps()
	}
	return t, nil
}

func nativeThreads(ctx context.Context, pid int) (threads []snapshot.Thread, err error) {
	t, err := openTarget(pid)
	if err != nil {
		return nil, err
	}
	defer t.memory.Close()
	stack := t.stackOf(pid)
	if len(stack) == 0 {
		return nil, errors.New("its main thread is running, and the system does not let it be sampled (see kernel.perf_event_paranoid, and the container's seccomp profile)")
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

func (t *target) stackOf(tid int) (stack snapshot.Stack) {
	m, found := t.momentOf(tid)
	if !found {
		return nil
	}
	for pc := range t.calls(m) {
		if object, address := t.objectAt(pc); object != nil {
			stack = append(stack, object.framesAt(address)...)
		}
	}
	return stack
}

// momentOf never stops the thread: a stop cuts a write short, and fails some other calls.
func (t *target) momentOf(tid int) (m moment, found bool) {
	for range tries {
		if call := blockedIn(t.pid, tid); len(call) >= 3 {
			m := t.at(call[len(call)-1], map[uint64]uint64{stackPointer: call[len(call)-2]})
			if slices.Equal(call, blockedIn(t.pid, tid)) {
				return m, true
			}
		} else if m, err := t.sample(tid); err == nil {
			return m, true
		}
	}
	return moment{}, false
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

func (t *target) mappingAt(address uint64) *procfs.ProcMap {
	for _, mapping := range t.mappings {
		if uint64(mapping.StartAddr) <= address && address < uint64(mapping.EndAddr) {
			return mapping
		}
	}
	return nil
}

// calls yields an address in each frame, from the innermost, before it reads that frame's library.
func (t *target) calls(m moment) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for depth, pc := 0, m.pc; depth < maxDepth && yield(pc); depth++ {
			object, address := t.objectAt(pc)
			if object == nil {
				return
			}
			rules, start := object.rulesAt(address)
			if rules == nil {
				return
			}
			if rule, listed := rules.Regs[rules.RetAddrReg]; listed && rule.Rule == frame.RuleUndefined {
				return // the thread's first frame
			}
			if _, known := m.registers[rules.CFA.Reg]; !known {
				t.findFramePointer(&m, pc-address+start)
			}
			if !m.leaveFrame(rules) {
				return
			}
			pc = m.registers[rules.RetAddrReg]&addressBits - 1 // inside the call
		}
	}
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
