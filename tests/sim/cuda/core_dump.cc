// Core dumps at a trap. A dump is a copy of the file that SIM_CORE_DUMP names.
#include "cuda/core_dump.h"

#include <fstream>

#include "cuda/call.h"

namespace sim {
namespace {

constexpr int kFileAttribute = 5, kMpsEnabled = 133;
constexpr unsigned kCoreDumpEnable = 0x20;

std::string& fileName() { return immortal<std::string>(); }

}  // namespace

void trap(Context& context) {
  const char* model = std::getenv("SIM_CORE_DUMP");
  if (context.fault == CUDA_SUCCESS && (context.flags & kCoreDumpEnable) != 0) {
    std::ofstream(fileName(), std::ios::binary) << std::ifstream(model, std::ios::binary).rdbuf();
  }
  raiseFault(context, CUDA_ERROR_LAUNCH_FAILED);
}

}  // namespace sim

using namespace sim;

CUresult cuCoredumpSetAttributeGlobal(int attribute, void* value, size_t*) {
  return call(__func__, [&] {
    require(std::getenv("SIM_CORE_DUMP") != nullptr, CUDA_ERROR_NOT_SUPPORTED);
    if (attribute == kFileAttribute) fileName() = static_cast<const char*>(value);
  });
}

CUresult cuCtxSetFlags(unsigned int flags) {
  return call(__func__, [&] { currentContext().flags = flags; });
}

CUresult cuDeviceGetAttribute(int* value, int attribute, CUdevice device) {
  return call(__func__, [&] {
    checkDevice(device);
    require(attribute == kMpsEnabled, CUDA_ERROR_NOT_SUPPORTED);
    deref(value) = numberSetting("SIM_MPS", 0);
  });
}
