// Sixteen threads submit, drain, capture and unregister at once, for a sanitizer to watch.
#include <atomic>
#include <collwatch.hpp>
#include <iostream>
#include <random>
#include <thread>

#include "support/graph.hpp"

using namespace std::chrono_literals;
using namespace support;

namespace {

constexpr int threadCount = 16, stepsEach = 400;

// Any thread may use or replace any of these, so handles go stale under their users.
std::atomic<collwatchGroup> sharedGroups[4];
std::atomic<int> nextName{0};

void require(bool holds, const char* what) {
  if (!holds) throw Error(std::string(what) + ": " + collwatchGetLastError());
}

collwatchGroup registerGroup() {
  const std::string name = "shared " + std::to_string(nextName++);
  collwatchGroupConfig config{};
  config.size = sizeof config;
  config.name = name.c_str();
  config.nRanks = 1;
  config.drainHook = [](void*, int64_t) { return 0; };
  collwatchGroup group = 0;
  require(collwatchGroupRegister(&config, &group) == collwatchSuccess, "register");
  return group;
}

class Worker {
 public:
  Worker(const Gpu& gpu, const collwatch::Group& steady, int seed) : gpu_(gpu), steady_(steady), random_(seed) {}

  // Returns the collectives that it ran in the steady group.
  uint64_t run() {
    void (Worker::* const steps[])() = {&Worker::submit, &Worker::submit, &Worker::submitToShared,
                                        &Worker::drain,  &Worker::replay, &Worker::replaceShared};
    for (int i = 0; i < stepsEach; ++i) (this->*steps[random_() % std::size(steps)])();
    stream_.synchronize();
    return collectives_;
  }

 private:
  std::atomic<collwatchGroup>& anyShared() { return sharedGroups[random_() % std::size(sharedGroups)]; }

  void submit() {
    const std::vector<collwatchOp> batch(1 + random_() % 20, collwatch::op(collwatchOpAllReduce));
    const collwatch::Work work(steady_, stream_, batch);
    gpu_.sleep(stream_, 1us);
    collectives_ += batch.size();
  }

  void submitToShared() {
    const collwatchOp op = collwatch::op(collwatchOpBarrier);
    collwatchWork work = 0;
    collwatchStatus status = collwatchWorkBegin(anyShared(), stream_, &op, 1, &work);
    std::this_thread::yield();
    if (work != 0) status = random_() % 4 == 0 ? collwatchWorkCancel(work) : collwatchWorkEnd(work);
    require(status == collwatchSuccess || status == collwatchInvalidHandle, "submit");
  }

  void drain() {
    const collwatch::HostCall call("draining");
    require(collwatch::waitForAllPendingWorks().ok(), "drain");
  }

  void replay() {
    collwatch::Capture hook("stress");
    const auto body = [&] {
      submit();
      submitToShared();
    };
    const Graph graph = capture(stream_, body, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    hook.end(graph);
    GraphExec(graph).launch(stream_);
  }

  void replaceShared() {
    require(collwatchGroupUnregister(anyShared().exchange(registerGroup())) == collwatchSuccess, "unregister");
  }

  const Gpu& gpu_;
  const collwatch::Group& steady_;
  const Stream stream_;
  std::mt19937 random_;
  uint64_t collectives_ = 0;
};

}  // namespace

int main() {
  const Gpu gpu;
  const collwatch::Watchdog watchdog;
  collwatch::GroupConfig config;
  config.name = "steady";
  const collwatch::Group steady(config);
  for (auto& group : sharedGroups) group = registerGroup();

  std::atomic<uint64_t> ran{0};
  std::vector<std::thread> threads;
  for (int seed = 0; seed < threadCount; ++seed) {
    threads.emplace_back([&, seed] {
      gpu.makeCurrent();
      ran += Worker(gpu, steady, seed).run();
    });
  }
  for (auto& thread : threads) thread.join();
  require(collwatch::waitForAllPendingWorks().ok(), "last drain");
  std::cout << "ran=" << ran << "\ncounted=" << steady.stats().collectives << '\n';
}
