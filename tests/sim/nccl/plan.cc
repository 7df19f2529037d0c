#include "nccl/plan.h"

#include <algorithm>
#include <tuple>

namespace sim {
namespace {

constexpr int kVersionWithSilentBroadcast = 23000;

bool isSilent(const Operation& operation) {
  if (operation.isPointToPoint()) return false;
  return switches().symmetric || (operation.function == Function::broadcast &&
                                  switches().version >= kVersionWithSilentBroadcast);
}

// Operations with the same turn must share a kernel.
struct Scheduled {
  std::tuple<int, size_t, int> turn;
  const Operation* operation;

  bool operator<(const Scheduled& other) const {
    return std::tie(turn, operation->function) < std::tie(other.turn, other.operation->function);
  }
};

// Sends and receives go in sweeps over the peers, by distance, and not in call order.
std::vector<Scheduled> schedule(const Batch& batch) {
  const Comm& comm = *batch.comm;
  std::vector<Scheduled> order;
  std::map<std::pair<Function, int>, size_t> sweeps;
  for (const Operation& operation : batch.operations) {
    if (!operation.isPointToPoint()) {
      order.push_back({{isSilent(operation) ? 0 : 1, order.size(), 0}, &operation});
      continue;
    }
    const int direction = operation.function == Function::send ? 1 : -1;
    const int distance = (direction * (operation.peer - comm.rank) + comm.nRanks) % comm.nRanks;
    order.push_back({{2, sweeps[{operation.function, operation.peer}]++, distance}, &operation});
  }
  std::sort(order.begin(), order.end());
  return order;
}

bool isFull(const Plan& plan) {
  return switches().opsPerKernel != 0 && plan.operations.size() >= switches().opsPerKernel;
}

}  // namespace

std::vector<PlanPtr> makePlans(const Batch& batch) {
  std::vector<PlanPtr> plans;
  const Scheduled* previous = nullptr;
  const std::vector<Scheduled> order = schedule(batch);
  for (const Scheduled& next : order) {
    const Operation& operation = *next.operation;
    const bool silent = isSilent(operation);
    if (previous == nullptr || plans.back()->silent != silent ||
        (isFull(*plans.back()) && previous->turn != next.turn)) {
      plans.push_back(std::make_shared<Plan>(Plan{batch.comm, {}, batch.graph != nullptr, silent}));
    }
    const bool toItself = operation.isPointToPoint() && operation.peer == batch.comm->rank;
    plans.back()->needsProxy |= switches().sockets && !silent && !toItself;
    plans.back()->operations.push_back(operation);
    previous = &next;
  }
  return plans;
}

}  // namespace sim
