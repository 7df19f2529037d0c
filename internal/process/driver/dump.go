package driver

/*
#include <stdbool.h>
#include <string.h>
#include "calls.h"

enum { NOT_SUPPORTED = 801, MPS_ENABLED = 133, NON_BLOCKING = 1, CTX_COREDUMP_ENABLE = 0x20 };
enum { ON_EXCEPTION = 1, FILE_NAME = 5, GENERATION_FLAGS = 7, SKIP_MEMORY_AND_ABORT = 0x3f };

static cw_value uses_mps(void) {
  int device = 0, enabled = 0;
  int result = cw_table.cuDeviceGetAttribute ? cw_table.cuCtxGetDevice(&device) : NOT_SUPPORTED;
  if (result == 0) result = cw_table.cuDeviceGetAttribute(&enabled, MPS_ENABLED, device);
  return (cw_value){result, (uint64_t)enabled};
}

static int set(int attribute, void* value, size_t size) {
  return cw_table.cuCoredumpSetAttributeGlobal(attribute, value, &size);
}

static int dump_at_fault(char* file) {
  if (!cw_table.cuCoredumpSetAttributeGlobal || !cw_table.cuCtxSetFlags) return NOT_SUPPORTED;
  int result = set(GENERATION_FLAGS, &(unsigned){SKIP_MEMORY_AND_ABORT}, sizeof(unsigned));
  if (result == 0) result = set(FILE_NAME, file, strlen(file) + 1);
  if (result == 0) result = set(ON_EXCEPTION, &(bool){true}, sizeof(bool));
  return result ? result : cw_table.cuCtxSetFlags(CTX_COREDUMP_ENABLE);
}

static cw_value new_stream(void) {
  void* stream = NULL;
  int result = cw_table.cuStreamCreate ? cw_table.cuStreamCreate(&stream, NON_BLOCKING) : NOT_SUPPORTED;
  return (cw_value){result, (uintptr_t)stream};
}
*/
import "C"

import (
	"errors"

	"github.com/collwatch/collwatch/capture"
)

// NewStream implements capture.Driver.
func (CUDA) NewStream() (capture.Stream, error) {
	stream := C.new_stream()
	return capture.Stream(stream.value), check("cuStreamCreate", stream.result)
}

// DumpAtFault implements capture.Driver.
func (CUDA) DumpAtFault(file string) error {
	switch mps := C.uses_mps(); {
	case mps.result != 0:
		return check("cuDeviceGetAttribute", mps.result)
	case mps.value != 0:
		return errors.New("under MPS a dump would end the GPU's other processes")
	}
	return check("asking for a core dump, which needs CUDA 12.5,", C.dump_at_fault(cString(file)))
}
