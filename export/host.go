package main

/*
#cgo noescape front_take
#cgo nocallback front_take
#cgo noescape front_recycle
#cgo nocallback front_recycle
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include "front/bridge.h"

static size_t front_take(const cw_front* f, cw_record* buffer, size_t n) { return f->take(buffer, n); }
static void front_note_idle(const cw_front* f) { f->note_idle(); }
static cw_context_info front_context(const cw_front* f, int index) { return f->context(index); }
static void front_recycle(const cw_front* f, int index, const uintptr_t* marks, size_t n) { f->recycle(index, marks, n); }
static void front_refuse(const cw_front* f, collwatchGroup group) { f->refuse(group); }
static void front_turn_off(const cw_front* f) { f->turn_off(); }
static void front_set_error(const cw_front* f, const char* message) { f->set_error(message); }
static void front_print(const cw_front* f, const char* text, size_t n) { f->print(text, n); }
static void front_doze(const cw_front* f, int64_t nanoseconds) { f->doze(nanoseconds); }
static int front_drain(const cw_front* f, collwatchDrainHook hook, uintptr_t user, int64_t ms) {
  return f->run_drain_hook(hook, (void*)user, ms);
}
static collwatchGroup front_group_of_comm(const cw_front* f, const collwatchGroupConfig* config) {
  return f->group_of_comm ? f->group_of_comm((uintptr_t)config->comm) : 0;
}
static void run_release_hook(collwatchReleaseHook hook, uintptr_t user) { hook((void*)user); }
extern char** environ;
static char* variable_at(int i) { return environ ? environ[i] : NULL; }
static uint64_t this_thread(void) { return (uint64_t)pthread_self(); }
*/
import "C"

import (
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/collwatch/collwatch/capture"
	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/watchdog"
)

// frontHost is the C front as a watchdog.Host.
type frontHost struct {
	front *C.cw_front
	// counters holds a *capture.Counters for each context index, across shutdowns.
	counters sync.Map
	starved  atomic.Bool
}

var host frontHost

// Take is called several times a second, so it is also where a lack of threads or memory is noticed.
func (h *frontHost) Take(buffer []watchdog.Record) int {
	if shortage := atomic.LoadPointer((*unsafe.Pointer)(unsafe.Pointer(h.front.shortage))); shortage != nil {
		if e := engine.Load(); e != nil && !h.starved.Swap(true) {
			go e.TurnOff(C.GoString((*C.char)(shortage)))
		}
	}
	return int(C.front_take(h.front, (*C.cw_record)(unsafe.Pointer(&buffer[0])), C.size_t(len(buffer))))
}

func (h *frontHost) Context(index int) (capture.Context, int, *capture.Counters) {
	info := C.front_context(h.front, C.int(index))
	counters, _ := h.counters.LoadOrStore(index, &capture.Counters{})
	return capture.Context{Handle: uintptr(info.handle), ID: uint64(info.id)}, int(info.ordinal), counters.(*capture.Counters)
}

func (h *frontHost) gpuWait(place int) core.GPUWait {
	slot := &unsafe.Slice(h.front.gpu_waits, core.MaxGPUWaits)[place]
	wait := core.GPUWait{Serial: atomic.LoadUint64((*uint64)(&slot.serial))}
	if wait.Serial%2 == 1 {
		wait.Name = C.GoString((*C.char)(atomic.LoadPointer((*unsafe.Pointer)(unsafe.Pointer(&slot.name)))))
		wait.Background = atomic.LoadUint32((*uint32)(&slot.background)) != 0
	}
	return wait
}

// groupOfComm is the preload's group for the communicator in a config, or 0.
func (h *frontHost) groupOfComm(config *C.collwatchGroupConfig) core.GroupID {
	return core.GroupID(C.front_group_of_comm(h.front, config))
}

func (h *frontHost) Recycle(index int, marks []core.Mark) {
	C.front_recycle(h.front, C.int(index), (*C.uintptr_t)(unsafe.Pointer(&marks[0])), C.size_t(len(marks)))
}

func (h *frontHost) Refuse(group core.GroupID) { C.front_refuse(h.front, C.collwatchGroup(group)) }
func (h *frontHost) NoteIdle()                 { C.front_note_idle(h.front) }
func (h *frontHost) TurnOff()                  { C.front_turn_off(h.front) }
func (h *frontHost) Doze(d time.Duration)      { C.front_doze(h.front, C.int64_t(d)) }
func (h *frontHost) Thread() uint64            { return uint64(C.this_thread()) }

// Print goes through C, because a Go write to a closed standard error ends the process.
func (h *frontHost) Print(line string) {
	C.front_print(h.front, (*C.char)(unsafe.Pointer(unsafe.StringData(line))), C.size_t(len(line)))
}

// holdCalls keeps the preload's calls from returning to the program.
func (h *frontHost) holdCalls() { atomic.StoreInt32((*int32)(h.front.ending), 1) }

// Exit skips the exit handlers, which would wait for the stuck GPU.
func (h *frontHost) Exit(code int) { C._exit(C.int(code)) }

// Getenv goes through C, because Go's copy of the environment is the one from before main.
func (h *frontHost) Getenv(name string) string {
	return C.GoString(C.getenv(cString(name)))
}

func (h *frontHost) environ() (entries []string) {
	for i := C.int(0); C.variable_at(i) != nil; i++ {
		entries = append(entries, C.GoString(C.variable_at(i)))
	}
	return entries
}

func (h *frontHost) setError(message string) {
	C.front_set_error(h.front, cString(message))
}

func (h *frontHost) drainHook(hook C.collwatchDrainHook, user uintptr) func(time.Duration) bool {
	if hook == nil {
		return nil
	}
	return func(limit time.Duration) bool {
		ms := C.int64_t(C.COLLWATCH_NO_TIMEOUT)
		if limit >= 0 {
			ms = C.int64_t((limit + time.Millisecond - 1).Milliseconds())
		}
		return C.front_drain(h.front, hook, C.uintptr_t(user), ms) == 0
	}
}

func releaseHook(hook C.collwatchReleaseHook, user uintptr) func() {
	if hook == nil {
		return nil
	}
	return func() { C.run_release_hook(hook, C.uintptr_t(user)) }
}

// cString stays in Go's memory, since C.CString aborts the process if malloc fails.
func cString(text string) *C.char { return (*C.char)(unsafe.Pointer(unsafe.StringData(text + "\x00"))) }
