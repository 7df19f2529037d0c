// The few calls of NVML that collwatch makes. SIM_GPU_TROUBLE is "ecc", "hot", "lost", "nvlink" or "hangs".
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

constexpr int kSuccess = 0, kInvalidArgument = 2, kGpuIsLost = 15;
constexpr unsigned kNvLinks = 4;
constexpr uintptr_t kFirstSound = 0x1000;
constexpr unsigned long long kThermalSlowdown = 0x40;

bool troubleIs(std::string_view name) {
  const char* trouble = std::getenv("SIM_GPU_TROUBLE");
  return trouble != nullptr && name == trouble;
}

}  // namespace

extern "C" {
#pragma GCC visibility push(default)

int nvmlInit_v2() {
  while (troubleIs("hangs")) pause();
  return kSuccess;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* id, uintptr_t* device) {
  *device = std::strtoul(id + 5, nullptr, 16);
  return troubleIs("lost") ? kGpuIsLost : kSuccess;
}

int nvmlDeviceGetUUID(uintptr_t device, char* uuid, unsigned length) {
  std::snprintf(uuid, length, "GPU-simulated-%lx", static_cast<unsigned long>(device));
  return kSuccess;
}

int nvmlDeviceGetTotalEccErrors(uintptr_t, int, int, unsigned long long* count) {
  *count = troubleIs("ecc") ? 2 : 0;
  return kSuccess;
}

int nvmlDeviceGetRemappedRows(uintptr_t, unsigned* corrected, unsigned* uncorrected, unsigned* pending,
                              unsigned* failed) {
  *corrected = *uncorrected = *pending = *failed = 0;
  return kSuccess;
}

// NVML's own numbering shows three sound GPUs, whose handles no bus id has.
int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 3;
  return kSuccess;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, uintptr_t* device) {
  *device = kFirstSound + index;
  return kSuccess;
}

int nvmlDeviceGetName(uintptr_t, char* name, unsigned length) {
  std::snprintf(name, length, "Simulated");
  return kSuccess;
}

int nvmlDeviceGetNvLinkState(uintptr_t device, unsigned link, int* active) {
  *active = link > 0 || device >= kFirstSound || !troubleIs("nvlink");
  return link < kNvLinks ? kSuccess : kInvalidArgument;
}

int nvmlDeviceGetClockInfo(uintptr_t, int, unsigned* megahertz) {
  *megahertz = troubleIs("hot") ? 1000 : 2000;
  return kSuccess;
}

int nvmlDeviceGetMaxClockInfo(uintptr_t, int, unsigned* megahertz) {
  *megahertz = 2000;
  return kSuccess;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(uintptr_t, unsigned long long* reasons) {
  *reasons = troubleIs("hot") ? kThermalSlowdown : 0;
  return kSuccess;
}

#pragma GCC visibility pop
}
