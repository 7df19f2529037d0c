// collwatch's own share of a launch and of a core, on a driver that costs nothing. It needs no GPU.
#include <array>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "collwatch.hpp"
#include "group.hpp"
#include "measure.hpp"
#include "profiler.h"

extern "C" const profiler_v5 ncclProfiler_v5;

namespace {

using collwatch::detail::require;

char streamObject;
void* const stream = &streamObject;
constexpr size_t count = 1024;

// Stands for NCCL and CUDA: it empties the first-level cache, and its lock waits for earlier stores.
// Every way runs this one copy: inlined ones differ in speed by more than collwatch costs.
[[gnu::noinline]] void launch() {
  static std::mutex lock;
  static volatile char memory[128 << 10];
  const std::lock_guard guard(lock);
  for (size_t i = 0; i < sizeof memory; i += 64) static_cast<void>(memory[i]);
}

void launchThroughApi(const collwatch::Group& group) {
  static const collwatchOp ops[] = {collwatch::op(collwatchOpSend, count), collwatch::op(collwatchOpRecv, count)};
  collwatchWork work = 0;
  require(collwatchWorkBegin(group.handle(), stream, ops, 2, &work));
  launch();
  require(collwatchWorkEnd(work));
}

void* start(void* communicator, profiler_event event) {
  void* handle = nullptr;
  ncclProfiler_v5.start_event(communicator, &handle, &event);
  return handle;
}

// The events that NCCL raises for a send and a receive in one group call.
void launchThroughPlugin(void* communicator) {
  profiler_event event{};
  event.type = PROFILE_GROUP_API;
  event.group_api = {false, 2};
  void* const call = event.parent = start(communicator, event);
  std::array<void*, 2> transfers{};
  event.type = PROFILE_P2P_API;
  for (size_t i = 0; i < transfers.size(); ++i) {
    event.p2p_api = {i == 0 ? "Send" : "Recv", count, "ncclFloat32", stream, false};
    ncclProfiler_v5.stop_event(transfers[i] = start(communicator, event));
  }
  ncclProfiler_v5.record_state(call, STATE_GROUP_END_API_START, nullptr);
  event.type = PROFILE_KERNEL_LAUNCH;
  event.kernel_launch = {stream};
  start(communicator, event);
  launch();
  event.type = PROFILE_P2P;
  event.p2p = {};
  for (void* transfer : transfers) {
    event.parent = transfer;
    start(communicator, event);
  }
  ncclProfiler_v5.stop_event(call);
}

void measureCpu() {
  std::vector<collwatch::Group> groups;
  for (int i = 0; i < 100; ++i) groups.push_back(bench::newGroup("group-" + std::to_string(i)));
  const auto step = [&] {
    static const collwatchOp op = collwatch::op(collwatchOpAllReduce);
    for (const auto& group : groups) {
      collwatchWork work = 0;
      require(collwatchWorkBegin(group.handle(), stream, &op, 1, &work));
      require(collwatchWorkEnd(work));
    }
  };
  for (int round = 0; round < 5; ++round) bench::sample("cpu.busy", bench::backgroundPercent(step));
  for (int round = 0; round < 3; ++round) bench::backgroundPercent([] {});  // the sampling dies down
  for (int round = 0; round < 3; ++round) bench::sample("cpu.idle", bench::backgroundPercent([] {}));
}

void measureLaunches() {
  const collwatch::Group group = bench::newGroup("group-0");
  void* communicator = nullptr;
  int mask = 0;
  ncclProfiler_v5.init(&communicator, 1, &mask, "plugin", 1, 1, 0, nullptr);
  constexpr int burst = 200, rounds = 3000;
  const auto perLaunch = [](const auto& once) {
    const auto launchAll = [&] {
      for (int i = 0; i < burst; ++i) once();
    };
    return bench::timed(launchAll) / burst;
  };
  const uint64_t before = collwatch::detail::statsOf(0).transfers;
  for (int round = 0; round < rounds; ++round) {
    const double bare = perLaunch(launch);
    bench::sample("launch.api", perLaunch([&] { launchThroughApi(group); }) - bare);
    bench::sample("launch.plugin", perLaunch([&] { launchThroughPlugin(communicator); }) - bare);
  }
  require(collwatchWaitForAllPendingWorks(COLLWATCH_NO_TIMEOUT));
  if (collwatch::detail::statsOf(0).transfers - before != 4 * burst * rounds) {
    throw std::runtime_error("not every launch was watched");
  }
  ncclProfiler_v5.finalize(communicator);
}

}  // namespace

int main() {
  const collwatch::Watchdog watchdog;
  measureCpu();
  measureLaunches();
  bench::printSamples();
}
