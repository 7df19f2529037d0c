#pragma once

#include "nccl/plan.h"

namespace sim {

// What a plan does on the GPU. Blocks until its peers have done their part, the
// communicator is aborted, or `fault` is set.
void runKernel(const Plan& plan, const std::atomic<CUresult>& fault);

}  // namespace sim
