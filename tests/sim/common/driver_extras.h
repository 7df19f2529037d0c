// What the simulated driver exports for the simulated NCCL alone.
#pragma once

#include <atomic>
#include <functional>

#include "cuda_api.h"

namespace sim {

// Runs as a kernel and may block. It must return soon after `fault` is set.
using NativeKernel = std::function<void(const std::atomic<CUresult>& fault)>;

}  // namespace sim

extern "C" {
#pragma GCC visibility push(default)

CUresult simLaunchNativeKernel(CUstream stream, const sim::NativeKernel& kernel);

// Blocks while simBlockCall holds `name`.
void simCheckpoint(const char* name);

#pragma GCC visibility pop
}
