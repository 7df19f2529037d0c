package driver

/*
#include <stdlib.h>
#include "calls.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"strings"

	"github.com/collwatch/collwatch/core"
)

const ncclInProgress = 7

// Comm is an ncclComm_t that its owner has handed over.
type Comm struct {
	handle                                 C.uintptr_t
	asyncError, errorString, abort, revoke C.uintptr_t
}

func ncclSymbol(name string) C.uintptr_t {
	return C.cw_nccl_symbol(cString(name))
}

// OpenComm finds the functions of the NCCL that the host has loaded.
func OpenComm(handle uintptr) (*Comm, error) {
	var err error
	need := func(name string) C.uintptr_t {
		symbol := ncclSymbol(name)
		if symbol == 0 && err == nil {
			err = core.Errorf(core.Unavailable, "%s was not found: libnccl.so.2 is not loaded, or lacks it; "+
				"with NCCL linked statically, pass a releaseHook instead of comm", name)
		}
		return symbol
	}
	comm := &Comm{
		handle: C.uintptr_t(handle), asyncError: need("ncclCommGetAsyncError"),
		errorString: need("ncclGetErrorString"), abort: need("ncclCommAbort"), revoke: ncclSymbol("ncclCommRevoke"),
	}
	return comm, err
}

// AsyncError returns the communicator's asynchronous error, if it has one.
func (c *Comm) AsyncError() error {
	state := C.cw_nccl_async_error(c.asyncError, c.handle)
	if state.result != 0 || state.value == 0 || state.value == ncclInProgress {
		return nil
	}
	return NCCLError(fmt.Sprintf("%s (%d)", C.GoString(C.cw_nccl_error_string(c.errorString, C.int(state.value))), state.value))
}

// NCCLError adds NCCL's last warning to the name of an error. Only that says which peer and adapter it is about.
func NCCLError(name string) error {
	if lastError := ncclSymbol("ncclGetLastError"); lastError != 0 {
		if warning := strings.TrimSpace(C.GoString(C.cw_nccl_last_error(lastError))); warning != "" {
			return fmt.Errorf("%s; NCCL's last warning: %s", name, strings.ToValidUTF8(warning, "?"))
		}
	}
	return errors.New(name)
}

// Revoke releases stuck kernels and leaves the communicator to its owner. It reports false
// where NCCL is too old for that, or refuses.
func (c *Comm) Revoke() bool {
	if c.revoke == 0 {
		return false
	}
	result := C.cw_nccl_revoke(c.revoke, c.handle)
	return result == 0 || result == ncclInProgress
}

// Abort releases stuck kernels and frees the communicator. It blocks while graphs hold it.
func (c *Comm) Abort() { C.cw_nccl_abort(c.abort, c.handle) }
