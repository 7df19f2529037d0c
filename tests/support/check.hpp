// Turns the errors of CUDA and NCCL into exceptions that name the calling line.
#pragma once

#include <stdexcept>

#include "nccl_api.h"

namespace support {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void check(CUresult result, const char* file = __builtin_FILE(), int line = __builtin_LINE());

// ncclInProgress is no error.
void check(ncclResult_t result, const char* file = __builtin_FILE(), int line = __builtin_LINE());

}  // namespace support
