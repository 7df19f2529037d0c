// CUDA graphs, with no hook.
#pragma once

#include <functional>

#include "support/gpu.hpp"

namespace support {

struct CaptureLost : Error {
  CaptureLost() : Error("the capture was invalidated") {}
};

class Graph : public Owned<CUgraph, cuGraphDestroy> {
 public:
  explicit Graph(CUgraph graph) { adopt(graph); }
  Graph clone() const;
};

// Captures what `body` launches. The capture is ended even if `body` throws.
Graph capture(CUstream stream, const std::function<void()>& body,
              CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL);

class GraphExec : public Owned<CUgraphExec, cuGraphExecDestroy> {
 public:
  explicit GraphExec(CUgraph graph);
  void launch(CUstream stream, int times = 1) const;
  void update(CUgraph graph) const;
};

// Takes this thread out of global capture mode for good.
void leaveGlobalCaptureMode();

}  // namespace support
