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
	"sync/atomic"

	"github.com/collwatch/collwatch/watchdog"
)

// lacksAdapter reports whether the process has PyTorch, whose timeouts only the adapter can read, and no adapter.
func lacksAdapter() bool {
	return atomic.LoadInt32((*int32)(host.front.has_adapter)) == 0 && C.has_torch() != 0
}

//export collwatchGoSuggestTimeout
func collwatchGoSuggestTimeout(ms C.int64_t) C.int {
	return call(func(e *watchdog.Engine) error { return programTimeouts.Load().suggest(e, milliseconds(ms)) })
}
