#include "support/check.hpp"

#include <string>

namespace support {

[[noreturn]] static void fail(const char* file, int line, const std::string& message) {
  throw Error(std::string(file) + ":" + std::to_string(line) + ": " + message);
}

void check(CUresult result, const char* file, int line) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  cuGetErrorName(result, &name);
  fail(file, line, name != nullptr ? name : "CUDA error " + std::to_string(result));
}

void check(ncclResult_t result, const char* file, int line) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  fail(file, line, std::string(ncclGetErrorString(result)) + ": " + ncclGetLastError(nullptr));
}

}  // namespace support
