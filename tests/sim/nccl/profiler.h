// Calls into the profiler plugin, in the order that NCCL 2.28 makes them.
#pragma once

#include "nccl/plan.h"

namespace sim::profiler {

// The first communicator loads the plugin, and the last one unloads it.
void attach(Comm& comm);
void detach(Comm& comm);

// On the calling thread. announce() stores the plugin's handles in the operation.
void callBegins();
void announce(const Comm& comm, Operation& operation, CUstream stream, bool captured, int groupDepth);
void groupEndBegins();
void groupEndReturns();

// On the launching thread.
void* kernelLaunchBegins(const Plan& plan, CUstream stream);
void kernelLaunchEnds(void* event);

// Where the proxy gets its work: after the launch, or in a host function.
void reportTasks(const Plan& plan);

}  // namespace sim::profiler
