#include <string_view>

#include "cuda/graph.h"
#include "cuda/kernel.h"
#include "cuda/memory.h"
#include "sim_control.h"

using namespace sim;

long long simLiveCount(const char* what) {
  const std::lock_guard lock(driverMutex());
  const std::string_view name = what;
  if (name == "events") return liveEvents();
  if (name == "streams") return liveStreams();
  if (name == "graphs") return liveGraphs();
  if (name == "execs") return liveExecs();
  if (name == "user_objects") return liveUserObjects();
  if (name == "modules") return liveModules();
  if (name == "device_allocations") return memoryUse(MemoryKind::device).ranges;
  if (name == "host_allocations") return memoryUse(MemoryKind::pinned).ranges;
  if (name == "registered_ranges") return memoryUse(MemoryKind::registered).ranges;
  if (name == "registered_bytes") return memoryUse(MemoryKind::registered).bytes;
  if (name == "blocked_calls") return blockedCalls();
  return -1;
}
