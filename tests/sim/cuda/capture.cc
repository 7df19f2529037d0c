#include "cuda/capture.h"

#include <algorithm>
#include <unordered_set>

#include "cuda/graph.h"

namespace sim {
namespace {

using CapturePtr = std::shared_ptr<Capture>;

thread_local CUstreamCaptureMode threadMode = CU_STREAM_CAPTURE_MODE_GLOBAL;

std::vector<CapturePtr>& openCaptures() { return immortal<std::vector<CapturePtr>>(); }

template <class Predicate>
void refuseIf(Predicate forbids, CUresult error) {
  bool refused = false;
  for (const CapturePtr& capture : openCaptures()) {
    if (forbids(*capture)) refused = capture->broken = true;
  }
  require(!refused, error);
}

bool hasBlockingStream(const Capture& capture, const Context& context) {
  return std::any_of(capture.streams.begin(), capture.streams.end(), [&](const StreamPtr& stream) {
    return stream->blocking && stream->context == &context;
  });
}

Capture& intact(Capture& capture) {
  require(!capture.broken, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  return capture;
}

void checkMode(CUstreamCaptureMode mode) {
  require(static_cast<unsigned>(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED);
}

void extendTail(Stream& stream, const std::vector<CUgraphNode>& nodes) {
  auto& tail = stream.captureTail;
  for (CUgraphNode node : nodes) {
    if (std::find(tail.begin(), tail.end(), node) == tail.end()) tail.push_back(node);
  }
}

// Only streams must join: a node added to the graph by hand may stay a leaf.
bool allStreamsJoined(const Capture& capture) {
  if (capture.streams.size() == 1) return true;
  std::unordered_set<CUgraphNode> joined;
  std::vector<CUgraphNode> pending = capture.streams.front()->captureTail;
  while (!pending.empty()) {
    const CUgraphNode node = pending.back();
    pending.pop_back();
    if (!joined.insert(node).second) continue;
    const auto& dependencies = nodeOf(node).dependencies;
    pending.insert(pending.end(), dependencies.begin(), dependencies.end());
  }
  for (const StreamPtr& stream : capture.streams) {
    for (CUgraphNode node : stream->captureTail) {
      if (joined.count(node) == 0) return false;
    }
  }
  return true;
}

void endCapture(CapturePtr capture, bool keepGraph) {
  for (const StreamPtr& stream : std::exchange(capture->streams, {})) {
    stream->capture.reset();
    stream->captureTail.clear();
  }
  auto& open = openCaptures();
  open.erase(std::find(open.begin(), open.end(), capture));
  graphOf(capture->graph).beingCaptured = false;
  if (!keepGraph) destroyGraph(capture->graph);
}

CUresult outcome(const Capture& capture) {
  const bool sameThread = capture.thread == std::this_thread::get_id();
  if (capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED && !sameThread) {
    return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  }
  if (capture.broken) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  return allStreamsJoined(capture) ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
}

CUstreamCaptureStatus statusOf(const Stream& stream) {
  if (stream.isLegacy()) {
    for (const CapturePtr& capture : openCaptures()) {
      require(!hasBlockingStream(*capture, *stream.context), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    }
  }
  if (stream.capture == nullptr) return CU_STREAM_CAPTURE_STATUS_NONE;
  return stream.capture->broken ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

// Every edge is an ordinary one, whose data is all zero.
const CUgraphEdgeData* ordinaryEdges(size_t count) {
  auto& blocks = immortal<std::deque<std::vector<CUgraphEdgeData>>>();
  if (blocks.empty() || blocks.back().size() < count) blocks.emplace_back(2 * count + 1);
  return blocks.back().data();
}

void describeCapture(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                     const CUgraphNode** dependencies, const CUgraphEdgeData** edgeData,
                     size_t* count) {
  const StreamPtr stream = streamOf(handle);
  deref(status) = statusOf(*stream);
  if (*status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
  if (id != nullptr) *id = stream->capture->id;
  if (graph != nullptr) *graph = stream->capture->graph;
  if (dependencies != nullptr) *dependencies = stream->captureTail.data();
  if (edgeData != nullptr) *edgeData = ordinaryEdges(stream->captureTail.size());
  if (count != nullptr) *count = stream->captureTail.size();
}

}  // namespace

void breakCapture(Capture& capture, CUresult error) {
  capture.broken = true;
  throw error;
}

void refuseUnsafeCall() {
  if (threadMode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  const auto forbids = [](const Capture& capture) {
    if (capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
    if (capture.thread == std::this_thread::get_id()) return true;
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && threadMode == capture.mode;
  };
  refuseIf(forbids, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void refuseDuringAnyCapture(const Context& context) {
  refuseIf([&](const Capture& capture) { return capture.streams.front()->context == &context; },
           CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  refuseUnsafeCall();
}

void refuseDuringBlockingCapture(const Context& context) {
  refuseIf([&](const Capture& capture) { return hasBlockingStream(capture, context); },
           CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
}

void captureAction(Stream& stream, ActionPtr action) {
  Graph& graph = graphOf(intact(*stream.capture).graph);
  const Step step{action->type, stream.context, std::move(action), nullptr};
  stream.captureTail = {addNode(graph, step, stream.captureTail)};
}

void captureRecord(const Stream& stream, Event& event) {
  intact(*stream.capture);
  event.task.reset();
  event.capture = stream.capture;
  event.captureTail = stream.captureTail;
}

void captureWait(const StreamPtr& stream, const Event& event) {
  if (event.capture == nullptr) {
    intact(*stream->capture);
    if (event.task == nullptr) return;
    breakCapture(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
  }
  require(!event.capture->streams.empty());
  intact(*event.capture);
  if (stream->isLegacy()) breakCapture(*event.capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (stream->capture == nullptr) {
    stream->capture = event.capture;
    event.capture->streams.push_back(stream);
  } else if (stream->capture != event.capture) {
    event.capture->broken = true;
    breakCapture(*stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  }
  extendTail(*stream, event.captureTail);
}

void abandonCapture(Stream& stream) {
  if (stream.capture == nullptr || stream.capture->streams.front().get() != &stream) return;
  endCapture(stream.capture, /*keepGraph=*/false);
}

}  // namespace sim

using namespace sim;

CUresult cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode) {
  return call(__func__, [&] {
    static cuuint64_t lastId = 0;
    const StreamPtr stream = streamOf(handle);
    checkMode(mode);
    require(!stream->isLegacy(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    require(stream->capture == nullptr, CUDA_ERROR_ILLEGAL_STATE);
    stream->capture = std::make_shared<Capture>(
        Capture{++lastId, mode, std::this_thread::get_id(), makeGraph(), {stream}});
    graphOf(stream->capture->graph).beingCaptured = true;
    openCaptures().push_back(stream->capture);
  });
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  return call(__func__, [&] {
    if (graph != nullptr) *graph = nullptr;
    const StreamPtr stream = streamOf(handle);
    const CapturePtr capture = stream->capture;
    require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    if (capture->streams.front() != stream) breakCapture(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    const CUresult result = outcome(*capture);
    const bool keepGraph = result == CUDA_SUCCESS && graph != nullptr;
    endCapture(capture, keepGraph);
    if (keepGraph) *graph = capture->graph;
    return result;
  });
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return call(__func__, [&] { deref(status) = statusOf(*streamOf(stream)); });
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** dependencies, size_t* count) {
  return call(__func__,
              [&] { describeCapture(stream, status, id, graph, dependencies, nullptr, count); });
}

CUresult cuStreamGetCaptureInfo_v3(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                                   CUgraph* graph, const CUgraphNode** dependencies,
                                   const CUgraphEdgeData** edgeData, size_t* count) {
  return call(__func__,
              [&] { describeCapture(stream, status, id, graph, dependencies, edgeData, count); });
}

CUresult cuStreamUpdateCaptureDependencies(CUstream handle, CUgraphNode* dependencies, size_t count,
                                           unsigned int flags) {
  return call(__func__, [&] {
    const StreamPtr stream = streamOf(handle);
    require(stream->capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    const auto nodes = nodesIn(graphOf(intact(*stream->capture).graph), dependencies, count);
    if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) stream->captureTail.clear();
    extendTail(*stream, nodes);
  });
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  return call(__func__, [&] {
    checkMode(deref(mode));
    std::swap(*mode, threadMode);
  });
}
