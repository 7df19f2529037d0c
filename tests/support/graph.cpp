#include "support/graph.hpp"

#include <exception>

namespace support {

Graph Graph::clone() const {
  CUgraph copy = nullptr;
  check(cuGraphClone(&copy, *this));
  return Graph(copy);
}

Graph capture(CUstream stream, const std::function<void()>& body, CUstreamCaptureMode mode) {
  check(cuStreamBeginCapture_v2(stream, mode));
  std::exception_ptr thrown;
  try {
    body();
  } catch (...) {
    thrown = std::current_exception();
  }
  CUgraph handle = nullptr;
  const CUresult ended = cuStreamEndCapture(stream, &handle);
  if (ended == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) throw CaptureLost();
  check(ended);
  Graph graph(handle);
  if (thrown) std::rethrow_exception(thrown);
  return graph;
}

GraphExec::GraphExec(CUgraph graph) {
  CUgraphExec exec = nullptr;
  check(cuGraphInstantiateWithFlags(&exec, graph, 0));
  adopt(exec);
}

void GraphExec::launch(CUstream stream, int times) const {
  for (int i = 0; i < times; ++i) check(cuGraphLaunch(*this, stream));
}

void GraphExec::update(CUgraph graph) const {
  CUgraphExecUpdateResultInfo info{};
  check(cuGraphExecUpdate_v2(*this, graph, &info));
}

void leaveGlobalCaptureMode() {
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  check(cuThreadExchangeStreamCaptureMode(&mode));
}

}  // namespace support
