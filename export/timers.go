package main

/*
#cgo noescape front_recycle_timers
#cgo nocallback front_recycle_timers
#include "front/bridge.h"

static void front_recycle_timers(const cw_front* f, int index, const uintptr_t* timers, size_t n) { f->recycle_timers(index, timers, n); }
static void front_set_stride(const cw_front* f, collwatchGroup group, int stride) { f->set_stride(group, stride); }
*/
import "C"

import (
	"unsafe"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/process/driver"
)

// frontTimers is the C front and the driver as watchdog.Timers.
type frontTimers struct{ driver.CUDA }

func (frontTimers) SetStride(group core.GroupID, stride int) {
	C.front_set_stride(host.front, C.collwatchGroup(group), C.int(stride))
}

func (frontTimers) Recycle(index int, timers []core.Mark) {
	C.front_recycle_timers(host.front, C.int(index), (*C.uintptr_t)(unsafe.Pointer(&timers[0])), C.size_t(len(timers)))
}
