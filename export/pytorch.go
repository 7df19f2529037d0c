package main

/*
#cgo CFLAGS: -D_GNU_SOURCE
#include <link.h>
#include <string.h>
#include "front/bridge.h"

static int is_torch(struct dl_phdr_info* object, size_t size, void* unused) {
  const char* name = strrchr(object->dlpi_name, '/');
  return name && strncmp(name, "/libtorch", strlen("/libtorch")) == 0;
}
static int has_torch(void) { return dl_iterate_phdr(is_torch, NULL); }
*/
import "C"

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/collwatch/collwatch/watchdog"
)

// errorHandling is what PyTorch's watchdog does at a timeout.
type errorHandling int

const (
	// logs leaves the wait as it is.
	logs errorHandling = iota
	// fails releases it, or raises in the program.
	fails
	endsTheProcess
)

func torchErrorHandling() errorHandling {
	variable := func(name string) string {
		return strings.ToLower(strings.TrimSpace(cmp.Or(host.Getenv("TORCH_NCCL_"+name), host.Getenv("NCCL_"+name))))
	}
	switch mode := variable("ASYNC_ERROR_HANDLING"); {
	case !slices.Contains([]string{"", "0", "n", "no", "f", "false"}, variable("BLOCKING_WAIT")):
		return fails
	case mode == "0":
		return logs
	case mode == "" || mode == "1" || mode == "3":
		return endsTheProcess
	}
	return fails
}

// torchWaitsOn reports whether the process has PyTorch, and has told it to end no wait.
func torchWaitsOn() bool { return torchErrorHandling() == logs && C.has_torch() != 0 }

// lacksAdapter reports whether the process has PyTorch, whose timeouts only the adapter can read, and no adapter.
func lacksAdapter() bool {
	return atomic.LoadInt32((*int32)(host.front.has_adapter)) == 0 && C.has_torch() != 0
}

//export collwatchGoSuggestTimeout
func collwatchGoSuggestTimeout(ms C.int64_t) C.int {
	return call(func(e *watchdog.Engine) error { return programTimeouts.Load().suggest(e, milliseconds(ms)) })
}
