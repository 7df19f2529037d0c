// Group calls. Every call is part of one, and the outermost end does the work.
#pragma once

#include <functional>

#include "nccl/comm.h"

namespace sim {

// One communicator's operations in a group call.
struct Batch {
  CommPtr comm;
  std::vector<Operation> operations;
  std::vector<CUstream> streams;  // the last one launches
  CUgraph graph = nullptr;        // if they are capturing
  cuuint64_t captureId = 0;
};

void startGroup();
ncclResult_t endGroup(ncclResult_t resultOfCall);

template <class Body>
ncclResult_t inGroup(Body body) {
  startGroup();
  return endGroup(attempt(body));
}

// Work on the host, such as a bootstrap. A group's jobs run side by side.
void addJob(const CommPtr& comm, bool blocking, std::function<void()> job);

void addOperation(const CommPtr& comm, CUstream stream, Operation operation);

}  // namespace sim
