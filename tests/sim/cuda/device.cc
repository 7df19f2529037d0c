#include "cuda/context.h"

namespace sim {
namespace {

constexpr int kDriverVersion = 13000;

struct ErrorText {
  CUresult code;
  const char* name;
  const char* text;
};

#define ERROR_TEXT(code, text) {code, #code, text}
constexpr ErrorText kErrors[] = {
    ERROR_TEXT(CUDA_SUCCESS, "no error"),
    ERROR_TEXT(CUDA_ERROR_INVALID_VALUE, "an argument is invalid"),
    ERROR_TEXT(CUDA_ERROR_OUT_OF_MEMORY, "memory has run out"),
    ERROR_TEXT(CUDA_ERROR_NOT_INITIALIZED, "the driver is not initialized"),
    ERROR_TEXT(CUDA_ERROR_DEINITIALIZED, "the driver has shut down"),
    ERROR_TEXT(CUDA_ERROR_NO_DEVICE, "there is no device"),
    ERROR_TEXT(CUDA_ERROR_INVALID_DEVICE, "there is no such device"),
    ERROR_TEXT(CUDA_ERROR_INVALID_IMAGE, "the module is not PTX"),
    ERROR_TEXT(CUDA_ERROR_INVALID_CONTEXT, "there is no such context"),
    ERROR_TEXT(CUDA_ERROR_INVALID_PTX, "the PTX is invalid"),
    ERROR_TEXT(CUDA_ERROR_INVALID_HANDLE, "a handle is invalid"),
    ERROR_TEXT(CUDA_ERROR_ILLEGAL_STATE, "the call does not fit the present state"),
    ERROR_TEXT(CUDA_ERROR_LOSSY_QUERY, "the answer would lose information"),
    ERROR_TEXT(CUDA_ERROR_NOT_FOUND, "the symbol was not found"),
    ERROR_TEXT(CUDA_ERROR_NOT_READY, "the work has not finished"),
    ERROR_TEXT(CUDA_ERROR_ILLEGAL_ADDRESS, "a kernel used an illegal address"),
    ERROR_TEXT(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the context has been destroyed"),
    ERROR_TEXT(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, "the memory is already registered"),
    ERROR_TEXT(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "the memory is not registered"),
    ERROR_TEXT(CUDA_ERROR_LAUNCH_FAILED, "a kernel failed"),
    ERROR_TEXT(CUDA_ERROR_NOT_PERMITTED, "the call is not permitted here"),
    ERROR_TEXT(CUDA_ERROR_NOT_SUPPORTED, "the simulator does not support this"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the call is not allowed during a capture"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "an earlier error broke the capture"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_MERGE, "two captures would merge"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, "the capture began on another stream"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, "a forked stream has not joined"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, "a capture would depend on outside work"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "the legacy stream would depend on a capture"),
    ERROR_TEXT(CUDA_ERROR_CAPTURED_EVENT, "the event was last recorded in a capture"),
    ERROR_TEXT(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread"),
    ERROR_TEXT(CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE, "the graphs differ too much for an update"),
    ERROR_TEXT(CUDA_ERROR_UNKNOWN, "unknown error"),
};

CUresult describe(CUresult code, const char* ErrorText::*field, const char** result) {
  if (result == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *result = nullptr;
  for (const ErrorText& error : kErrors) {
    if (error.code == code) *result = error.*field;
  }
  return *result == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

void printDevice(char* buffer, int length, const char* format, CUdevice device) {
  checkDevice(device);
  require(buffer != nullptr && length > 0);
  std::snprintf(buffer, length, format, device);
}

}  // namespace

int deviceCount() {
  static const int count = numberSetting("SIM_DEVICES", 4);
  return count;
}

void checkDevice(CUdevice device) {
  require(device >= 0 && device < deviceCount(), CUDA_ERROR_INVALID_DEVICE);
}

}  // namespace sim

using namespace sim;

CUresult cuInit(unsigned int flags) {
  return call(__func__, [&] {
    require(flags == 0);
    require(deviceCount() > 0, CUDA_ERROR_NO_DEVICE);
    markInitialized();
  });
}

CUresult cuDriverGetVersion(int* version) {
  if (version == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *version = kDriverVersion;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  return describe(error, &ErrorText::name, name);
}

CUresult cuGetErrorString(CUresult error, const char** text) {
  return describe(error, &ErrorText::text, text);
}

CUresult cuDeviceGetCount(int* count) {
  return call(__func__, [&] { deref(count) = deviceCount(); });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call(__func__, [&] {
    checkDevice(ordinal);
    deref(device) = ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return call(__func__, [&] { printDevice(name, length, "collwatch simulated GPU %d", device); });
}

CUresult cuDeviceGetPCIBusId(char* busId, int length, CUdevice device) {
  return call(__func__, [&] { printDevice(busId, length, "0000:%02X:00.0", device); });
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  return call(__func__, [&] {
    printDevice(deref(uuid).bytes, sizeof uuid->bytes, "simulated-%05d", device & 0xffff);
  });
}
