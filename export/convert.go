package main

/*
#include <string.h>
#include "front/bridge.h"
*/
import "C"

import (
	"strings"
	"time"
	"unsafe"

	"github.com/collwatch/collwatch/core"
	"github.com/collwatch/collwatch/internal/settings"
	"github.com/collwatch/collwatch/watchdog"
)

// maxName is the longest name, in bytes, that messages and records carry.
const maxName = 256

// The structs that Go reads in place must have the front's sizes, and its constants the header's values.
var (
	_ [C.COLLWATCH_EXIT_CODE]byte = [core.ExitCode]byte{}
	_ [C.sizeof_cw_record]byte    = [unsafe.Sizeof(watchdog.Record{})]byte{}
	_ [C.sizeof_cw_op]byte        = [unsafe.Sizeof(core.Op{})]byte{}
	_ [C.CW_GPU_WAITS]byte        = [core.MaxGPUWaits]byte{}
)

func milliseconds(ms C.int64_t) time.Duration {
	return time.Duration(min(int64(ms), settings.MaxDuration.Milliseconds())) * time.Millisecond
}

// callLimit reads a call's timeoutMs, where every negative value means none.
func callLimit(ms C.int64_t) time.Duration { return milliseconds(max(ms, -1)) }

// threshold reads a timeout setting.
func threshold(field string, ms C.int64_t) (time.Duration, error) {
	switch {
	case ms == C.COLLWATCH_NO_TIMEOUT:
		return core.Off, nil
	case ms < 0:
		return 0, core.Errorf(core.InvalidArgument, "%s is %d; give milliseconds, 0 for the default, or COLLWATCH_NO_TIMEOUT", field, ms)
	}
	return milliseconds(ms), nil
}

// label reads a name that is only shown, and cuts a long one short.
func label(text *C.char) string {
	if text == nil {
		return ""
	}
	return strings.ToValidUTF8(C.GoStringN(text, C.int(C.strnlen(text, maxName))), "\uFFFD")
}

func readConfig(config *C.collwatchConfig) (given settings.Settings, err error) {
	if config == nil {
		return given, nil
	}
	given = settings.Settings{
		Action: core.Action(config.action), Exact: config.exact != 0,
		Store: C.GoString(config.store), Job: C.GoString(config.job),
	}
	if given.Action > core.Report {
		return given, core.Errorf(core.InvalidArgument, "collwatchConfig.action is %d, which is no collwatchAction", int32(config.action))
	}
	if given.Warn, err = threshold("collwatchConfig.warnMs", config.warnMs); err != nil {
		return given, err
	}
	given.Timeout, err = threshold("collwatchConfig.timeoutMs", config.timeoutMs)
	return given, err
}
