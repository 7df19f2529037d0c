#pragma once

#include "nccl/group.h"

namespace sim {

// The operations of one kernel: collectives first, then sends and receives.
struct Plan {
  CommPtr comm;
  std::vector<Operation> operations;
  bool captured = false;
  bool silent = false;  // raises no kernel-launch or task event
  bool needsProxy = false;
};
using PlanPtr = std::shared_ptr<Plan>;

std::vector<PlanPtr> makePlans(const Batch& batch);

}  // namespace sim
