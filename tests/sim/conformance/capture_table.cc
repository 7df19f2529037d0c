// Which calls from a second thread break a capture, for every pair of capture modes.
#include <functional>
#include <utility>

#include "conformance/gpu.h"
#include "conformance/suites.h"

namespace {

// What exists before the call.
struct Scene {
  CUstream capturing = newStream(), other = newStream();
  CUevent onCapturing = recordedEvent(capturing), onOther = recordedEvent(other);
  CUevent insideCapture = nullptr;
  Floats written{1}, spare{1};
  void* pinned = nullptr;
  unsigned long long id = 0;
  ncclComm_t comm = nullptr;
};

enum class Breaks { never, ifBothGlobal, always };

struct Row {
  const char* name;
  Breaks breaks;
  int codeWhenBreaking;
  std::function<int(Scene&)> call;
  bool needsComm = false;
};

const Row kTable[] = {
    {"query an event of another stream", Breaks::ifBothGlobal, 900,
     [](Scene& scene) { return cuEventQuery(scene.onOther); }},
    {"query an earlier event of the capturing stream", Breaks::ifBothGlobal, 900,
     [](Scene& scene) { return cuEventQuery(scene.onCapturing); }},
    {"query another stream", Breaks::ifBothGlobal, 900,
     [](Scene& scene) { return cuStreamQuery(scene.other); }},
    {"allocate pinned memory", Breaks::ifBothGlobal, 900,
     [](Scene& scene) { return cuMemHostAlloc(&scene.pinned, 64, 0); }},
    {"free pinned memory", Breaks::ifBothGlobal, 900,
     [](Scene& scene) { return cuMemFreeHost(scene.pinned); }},
    {"free device memory", Breaks::ifBothGlobal, 900,
     [](Scene& scene) { return cuMemFree_v2(scene.spare.address); }},
    {"query a captured event", Breaks::always, 907,
     [](Scene& scene) { return cuEventQuery(scene.insideCapture); }},
    {"synchronize the device", Breaks::always, 900, [](Scene&) { return cuCtxSynchronize(); }},
    {"ask for the capturing stream's id", Breaks::always, 900,
     [](Scene& scene) { return cuStreamGetId(scene.capturing, &scene.id); }},
    {"ask for another stream's id", Breaks::never, 0,
     [](Scene& scene) { return cuStreamGetId(scene.other, &scene.id); }},
    {"destroy an event", Breaks::never, 0,
     [](Scene& scene) { return cuEventDestroy_v2(scene.onOther); }},
    {"take the time between finished events", Breaks::never, 0,
     [](Scene& scene) {
       float milliseconds;
       return cuEventElapsedTime(&milliseconds, scene.onCapturing, scene.onOther);
     }},
    {"ask for NCCL's asynchronous error", Breaks::never, 0,
     [](Scene& scene) {
       ncclResult_t error;
       return ncclCommGetAsyncError(scene.comm, &error);
     },
     true},
    {"abort a communicator", Breaks::ifBothGlobal, 0,
     [](Scene& scene) { return ncclCommAbort(std::exchange(scene.comm, nullptr)); }, true},
};

void checkRow(const Row& row, CUstreamCaptureMode captureMode, CUstreamCaptureMode threadMode) {
  Scene scene;
  MUST(cuMemHostAlloc(&scene.pinned, 64, 0));
  if (row.needsComm) scene.comm = oneRankComm();
  MUST(cuCtxSynchronize());

  MUST(cuStreamBeginCapture_v2(scene.capturing, captureMode));
  MUST(cuMemsetD32Async(scene.written.address, 0, 1, scene.capturing));
  scene.insideCapture = recordedEvent(scene.capturing);
  int code = -1;
  std::thread([&, mode = threadMode]() mutable {
    useGpu();
    MUST(cuThreadExchangeStreamCaptureMode(&mode));
    code = row.call(scene);
  }).join();
  CUgraph graph = nullptr;
  const int endCode = cuStreamEndCapture(scene.capturing, &graph);

  const bool bothGlobal = captureMode == CU_STREAM_CAPTURE_MODE_GLOBAL && threadMode == captureMode;
  const bool breaks = row.breaks == Breaks::always || (row.breaks == Breaks::ifBothGlobal && bothGlobal);
  const std::string name = std::string(row.name) + " (capture mode " + std::to_string(captureMode) +
                           ", thread mode " + std::to_string(threadMode) + ")";
  expect(name + ": its code", code, breaks ? row.codeWhenBreaking : 0);
  expect(name + ": the capture's code", endCode, breaks ? 901 : 0);
  if (scene.comm != nullptr) MUST(ncclCommDestroy(scene.comm));
}

}  // namespace

void checkCaptureTable() {
  constexpr CUstreamCaptureMode kModes[] = {CU_STREAM_CAPTURE_MODE_GLOBAL,
                                            CU_STREAM_CAPTURE_MODE_THREAD_LOCAL,
                                            CU_STREAM_CAPTURE_MODE_RELAXED};
  for (const Row& row : kTable) {
    for (const auto captureMode : kModes) {
      for (const auto threadMode : kModes) checkRow(row, captureMode, threadMode);
    }
  }
}
