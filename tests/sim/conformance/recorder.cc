// A profiler plugin that writes down what NCCL tells it, one word an event:
// "Name<Parent" starts one, "/Name" stops it, and "~" marks any thread but the main one.
#include <unistd.h>

#include <deque>
#include <mutex>
#include <string>
#include <utility>

#include "nccl_profiler_api.h"

namespace {

std::mutex mutex;
std::deque<std::string> names;  // an event's handle points to its name
std::string words;

const std::string& nameOf(void* event) { return *static_cast<std::string*>(event); }

ncclResult_t note(const std::string& word) {
  const std::lock_guard lock(mutex);
  words += words.empty() ? "" : " ";
  words += (gettid() == getpid() ? "" : "~") + word;
  return ncclSuccess;
}

std::string describe(const ncclProfilerEventDescr& event) {
  switch (event.type) {
    case ncclProfileGroupApi: return event.groupApi.graphCaptured ? "CapturedGroup" : "Group";
    case ncclProfileCollApi: return event.collApi.func;
    case ncclProfileP2pApi: return event.p2pApi.func;
    case ncclProfileKernelLaunch: return "Launch";
    case ncclProfileP2p: return event.p2p.func + std::to_string(event.p2p.peer);
    case ncclProfileGroup: return "Plan";
    default: return "Event" + std::to_string(event.type);
  }
}

ncclResult_t init(void** context, uint64_t, int* eventMask, const char*, int, int, int,
                  ncclDebugLogger) {
  *context = &names;
  *eventMask = ncclProfileGroupApi | ncclProfileCollApi | ncclProfileP2pApi |
               ncclProfileKernelLaunch | ncclProfileP2p;
  return ncclSuccess;
}

ncclResult_t start(void*, void** event, ncclProfilerEventDescr* description) {
  {
    const std::lock_guard lock(mutex);
    *event = &names.emplace_back(describe(*description));
  }
  void* parent = description->parentObj;
  return note(nameOf(*event) + (parent == nullptr ? "" : "<" + nameOf(parent)));
}

ncclResult_t stop(void* event) { return note("/" + nameOf(event)); }

ncclResult_t recordState(void*, int state, void*) {
  return note(state == ncclProfilerGroupEndApiStart ? "ending" : "started");
}

ncclResult_t finalize(void*) { return note("finalize"); }

}  // namespace

extern "C" {
#pragma GCC visibility push(default)

ncclProfiler ncclProfiler_v5 = {"recorder", {init}, start, stop, recordState, finalize};

// The words since the last call. They last until the next.
const char* recorderTake() {
  static std::string taken;
  const std::lock_guard lock(mutex);
  taken = std::exchange(words, {});
  return taken.c_str();
}

#pragma GCC visibility pop
}
