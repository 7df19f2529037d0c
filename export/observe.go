package main

// #include "front/bridge.h"
import "C"

import (
	"strings"
	"unsafe"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/watchdog"
)

//export collwatchGoNoticeWait
func collwatchGoNoticeWait(out *C.collwatchNotice, ms C.int64_t) C.int {
	return call(func(e *watchdog.Engine) error {
		notice, err := e.WaitForNotice(uint64(out.serial), callLimit(ms))
		if err != nil {
			return err
		}
		out.serial, out.group, out.kind = C.uint64_t(notice.Serial), C.collwatchGroup(notice.Group), C.collwatchNoticeKind(notice.Kind)
		message := unsafe.Slice((*byte)(unsafe.Pointer(&out.message)), len(out.message))
		fitted := strings.ToValidUTF8(notice.Message[:min(len(notice.Message), len(message)-1)], "")
		message[copy(message, fitted)] = 0
		return nil
	})
}

//export collwatchGoGetStats
func collwatchGoGetStats(group C.collwatchGroup, out *C.collwatchStats) C.int {
	return call(func(e *watchdog.Engine) error {
		stats, err := e.Stats(core.GroupID(group))
		if err != nil {
			return err
		}
		*out = C.collwatchStats{
			size: out.size, watching: 1, groups: C.uint64_t(stats.Groups), pendingWork: C.uint64_t(stats.PendingWork),
			collectives: C.uint64_t(stats.Collectives), transfers: C.uint64_t(stats.Transfers),
			openCaptures: C.uint64_t(stats.OpenCaptures), graphs: C.uint64_t(stats.Graphs), replays: C.uint64_t(stats.Replays),
			warnings: C.uint64_t(stats.Warnings), failures: C.uint64_t(stats.Failures), action: C.uint64_t(e.Action()),
		}
		return nil
	})
}
