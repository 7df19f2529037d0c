#include "nccl/support.h"

#include <string_view>

namespace sim {
namespace {

bool usesSockets() {
  const char* setting = std::getenv("SIM_TRANSPORT");
  const std::string_view transport = setting == nullptr || *setting == '\0' ? "sockets" : setting;
  if (transport != "sockets" && transport != "nvlink") fatal("SIM_TRANSPORT must be sockets or nvlink");
  return transport == "sockets";
}

}  // namespace

Switches::Switches()
    : version(numberSetting("SIM_NCCL_VERSION", 22809)),
      sockets(usesSockets()),
      symmetric(numberSetting("SIM_SYMMETRIC", 0) != 0),
      opsPerKernel(numberSetting("SIM_OPS_PER_KERNEL", 0)),
      stallAfter(numberSetting("SIM_STALL_AFTER", -1)) {}

void setDevice(CUdevice device) {
  CUcontext context = nullptr;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, device));  // the runtime never lets go of it
  check(cuCtxSetCurrent(context));
}

CUdevice currentDevice() {
  CUdevice device = 0;
  if (cuCtxGetDevice(&device) != CUDA_SUCCESS) setDevice(device);
  return device;
}

}  // namespace sim

ncclResult_t ncclGetVersion(int* version) {
  if (version == nullptr) return ncclInvalidArgument;
  *version = sim::switches().version;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "unhandled cuda error";
    case ncclSystemError: return "unhandled system error";
    case ncclInternalError: return "internal error";
    case ncclInvalidArgument: return "invalid argument";
    case ncclInvalidUsage: return "invalid usage";
    case ncclRemoteError: return "a remote process has gone, or the network failed";
    case ncclInProgress: return "in progress";
  }
  return "unknown result";
}

const char* ncclGetLastError(ncclComm_t) {
  const char* warning = std::getenv("SIM_NCCL_WARNING");
  return warning != nullptr ? warning : "";
}
