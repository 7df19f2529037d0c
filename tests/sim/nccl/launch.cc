#include "nccl/launch.h"

#include "common/driver_extras.h"
#include "nccl/kernel.h"
#include "nccl/profiler.h"

namespace sim {
namespace {

struct GraphReference {
  CommPtr comm;
  cuuint64_t captureId;
};

void forgetGraph(void* pointer) {
  const std::unique_ptr<GraphReference> reference(static_cast<GraphReference*>(pointer));
  Comm& comm = *reference->comm;
  const std::lock_guard lock(comm.mutex);
  comm.graphs.erase(reference->captureId);
  comm.changed.notify_all();
}

GraphUse& useOfGraph(const Batch& batch) {
  Comm& comm = *batch.comm;
  const std::lock_guard lock(comm.mutex);
  if (comm.graphs.count(batch.captureId) == 0) {
    auto reference = std::make_unique<GraphReference>(GraphReference{batch.comm, batch.captureId});
    CUuserObject object;
    check(cuUserObjectCreate(&object, reference.get(), forgetGraph, 1,
                             CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    reference.release();
    check(cuGraphRetainUserObject(batch.graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
  }
  return comm.graphs[batch.captureId];
}

// In a graph, an order begins with a node that waits for its event...
std::vector<CUgraphNode>& tailOf(GraphOrder& order, CUgraph graph, CUevent event) {
  if (order.tail.empty()) {
    CUgraphNode wait;
    check(cuGraphAddEventWaitNode(&wait, graph, nullptr, 0, event));
    order.tail = {wait};
  }
  return order.tail;
}

// ...and each step adds a node on a side branch that records it.
void advance(GraphOrder& order, CUgraph graph, CUevent event, std::vector<CUgraphNode> nodes) {
  order.tail = nodes;
  if (order.lastRecord != nullptr) nodes.push_back(order.lastRecord);
  check(cuGraphAddEventRecordNode(&order.lastRecord, graph, nodes.data(), nodes.size(), event));
}

void waitInCapture(CUstream stream, std::vector<CUgraphNode>& nodes) {
  check(cuStreamUpdateCaptureDependencies(stream, nodes.data(), nodes.size(),
                                          CU_STREAM_ADD_CAPTURE_DEPENDENCIES));
}

void waitForStream(const Comm& comm, CUstream waiter, CUstream other) {
  check(cuEventRecord(comm.scratchEvent, other));
  check(cuStreamWaitEvent(waiter, comm.scratchEvent, 0));
}

void launchKernel(const PlanPtr& plan, CUstream stream, bool proxyIsDeferred) {
  void* event = profiler::kernelLaunchBegins(*plan, stream);
  const CUresult result = simLaunchNativeKernel(
      stream, [plan](const std::atomic<CUresult>& fault) { runKernel(*plan, fault); });
  profiler::kernelLaunchEnds(event);
  check(result);
  if (!(proxyIsDeferred && plan->needsProxy)) profiler::reportTasks(*plan);
}

void captureProxyCall(const Batch& batch, GraphUse& use, const PlanPtr& plan) {
  const CUevent event = batch.comm->lastHostCall;
  const CUDA_HOST_NODE_PARAMS call{
      [](void* captured) { profiler::reportTasks(*static_cast<Plan*>(captured)); }, plan.get()};
  const auto& tail = tailOf(use.hostCalls, batch.graph, event);
  CUgraphNode node;
  check(cuGraphAddHostNode(&node, batch.graph, tail.data(), tail.size(), &call));
  use.plans.push_back(plan);
  advance(use.hostCalls, batch.graph, event, {node});
  waitInCapture(batch.streams.back(), use.hostCalls.tail);
}

void capturePlans(const Batch& batch, const std::vector<PlanPtr>& plans) {
  const CUstream stream = batch.streams.back();
  const CUevent event = batch.comm->lastKernel;
  GraphUse& use = useOfGraph(batch);
  waitInCapture(stream, tailOf(use.kernels, batch.graph, event));
  for (const PlanPtr& plan : plans) {
    if (plan->needsProxy) captureProxyCall(batch, use, plan);
  }
  for (const PlanPtr& plan : plans) launchKernel(plan, stream, /*proxyIsDeferred=*/true);

  CUstreamCaptureStatus status;
  const CUgraphNode* tail = nullptr;
  size_t count = 0;
  check(cuStreamGetCaptureInfo_v2(stream, &status, nullptr, nullptr, &tail, &count));
  require(status == CU_STREAM_CAPTURE_STATUS_ACTIVE, ncclUnhandledCudaError);
  advance(use.kernels, batch.graph, event, {tail, tail + count});
}

// An eager call must not overtake the proxy calls of a replay that is still queued.
bool replaysAwaitProxy(Comm& comm) {
  const std::lock_guard lock(comm.mutex);
  return !comm.graphs.empty() && cuEventQuery(comm.lastHostCall) == CUDA_ERROR_NOT_READY;
}

void deferProxyCall(const Comm& comm, CUstream stream, const PlanPtr& plan) {
  const auto call = [](void* pointer) {
    const std::unique_ptr<PlanPtr> deferred(static_cast<PlanPtr*>(pointer));
    profiler::reportTasks(**deferred);
  };
  check(cuStreamWaitEvent(comm.hostStream, comm.lastHostCall, 0));
  auto deferred = std::make_unique<PlanPtr>(plan);
  check(cuLaunchHostFunc(comm.hostStream, call, deferred.get()));
  deferred.release();
  check(cuEventRecord(comm.lastHostCall, comm.hostStream));
  check(cuStreamWaitEvent(stream, comm.lastHostCall, 0));
}

void launchPlans(const Batch& batch, const std::vector<PlanPtr>& plans) {
  Comm& comm = *batch.comm;
  const CUstream stream = batch.streams.back();
  check(cuStreamWaitEvent(stream, comm.lastKernel, 0));
  const bool proxyIsDeferred = replaysAwaitProxy(comm);
  for (const PlanPtr& plan : plans) {
    if (proxyIsDeferred && plan->needsProxy) deferProxyCall(comm, stream, plan);
  }
  for (const PlanPtr& plan : plans) launchKernel(plan, stream, proxyIsDeferred);
  check(cuEventRecord(comm.lastKernel, stream));
}

}  // namespace

void launch(const Batch& batch) {
  const Comm& comm = *batch.comm;
  const CUstream launcher = batch.streams.back();
  check(cuCtxSetCurrent(comm.context));
  for (CUstream stream : batch.streams) {
    if (stream != launcher) waitForStream(comm, launcher, stream);
  }
  (batch.graph != nullptr ? capturePlans : launchPlans)(batch, makePlans(batch));
  for (CUstream stream : batch.streams) {
    if (stream != launcher) waitForStream(comm, stream, launcher);
  }
}

}  // namespace sim
