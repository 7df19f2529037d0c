// The framework's graph class. Only the lines under WITH_COLLWATCH are new.
#pragma once

#include <optional>

#include "support/graph.hpp"
#if WITH_COLLWATCH
#include <collwatch.hpp>
#endif

class CudaGraph {
 public:
  CudaGraph(const char* name, CUstream stream) : name_(name), stream_(stream) {}

  void captureBegin() {
#if WITH_COLLWATCH
    capture_.emplace(name_);  // waits for the pending work of every group
#endif
    support::check(cuStreamBeginCapture_v2(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL));
  }

  // Returns false if the capture was invalidated.
  bool captureEnd() {
    CUgraph graph = nullptr;
    const CUresult result = cuStreamEndCapture(stream_, &graph);
#if WITH_COLLWATCH
    capture_->end(graph);  // from now on, replays are watched
#endif
    if (result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) return false;
    support::check(result);
    exec_.emplace(support::Graph(graph));
    return true;
  }

  void replay() const { exec_->launch(stream_); }

 private:
  const char* name_;
  CUstream stream_;
  std::optional<support::GraphExec> exec_;
#if WITH_COLLWATCH
  std::optional<collwatch::Capture> capture_;
#endif
};
