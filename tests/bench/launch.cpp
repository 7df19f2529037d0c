// What watching adds to an eager launch.
#include <deque>
#include <thread>

#include "bench.hpp"

namespace bench {

// Short enough for CUDA's launch queue, so that the host never waits for the GPU.
constexpr int burst = 200;

static double perLaunch(const Exchange& exchange, Watch watch) {
  const double time = timed([&] {
    for (int i = 0; i < burst; ++i) exchange.launch(watch);
  });
  exchange.stream.synchronize();
  return time / burst;
}

// The least that two marks can cost: two events, always the same, and no collwatch.
static double perLaunchBetweenEvents(const Exchange& exchange) {
  const support::Event before, after;
  switchPlugin(Watch::bare);
  const double time = timed([&] {
    for (int i = 0; i < burst; ++i) {
      before.record(exchange.stream);
      exchange.launch(Watch::bare);
      after.record(exchange.stream);
    }
  });
  exchange.stream.synchronize();
  return time / burst;
}

static double perLaunchOnThreads(const support::Gpu& gpu, const std::deque<Exchange>& exchanges, Watch watch) {
  constexpr int bursts = 3;
  std::vector<double> times(exchanges.size());
  std::vector<std::thread> threads;
  for (size_t i = 0; i < exchanges.size(); ++i) {
    threads.emplace_back([&, i] {
      gpu.makeCurrent();
      for (int round = 0; round < bursts; ++round) times[i] += perLaunch(exchanges[i], watch) / bursts;
    });
  }
  double total = 0;
  for (size_t i = 0; i < threads.size(); ++i) {
    threads[i].join();
    total += times[i];
  }
  return total / static_cast<double>(times.size());
}

// CUDA queues only about a thousand kernels, so these brackets are empty, behind one slow kernel.
static void depth(const support::Gpu& gpu, const Exchange& exchange, int inFlight, const std::string& name) {
  gpu.sleep(exchange.stream, std::chrono::milliseconds(250));
  constexpr int inFlightSample = 1000;
  const auto submit = [&](int count) {
    for (int i = 0; i < count; ++i) bracketed(exchange.group, exchange.stream, [] {});
  };
  submit(inFlight);
  sample(name + ".pending", static_cast<double>(exchange.group.stats().pendingWork));
  sample(name, timed([&] { submit(inFlightSample); }) / inFlightSample);
  collwatch::detail::require(collwatchWaitForAllPendingWorks(COLLWATCH_NO_TIMEOUT));
}

void launch(const support::Gpu& gpu) {
  collwatch::Watchdog watchdog;
  std::deque<Exchange> exchanges;
  exchanges.emplace_back("launch");
  constexpr int warmUp = 30;
  for (int round = -warmUp; round < 300; ++round) {
    for (const Watch watch : nextOrder()) {
      switchPlugin(watch);
      const double time = perLaunch(exchanges[0], watch);
      if (round >= 0) sample("launch." + watches.at(watch), time);
    }
    sample("launch.floor", perLaunchBetweenEvents(exchanges[0]));
  }

  while (exchanges.size() < 8) exchanges.emplace_back("launch-" + std::to_string(exchanges.size()));
  for (int round = -6; round < 60; ++round) {
    for (const Watch watch : nextOrder()) {
      switchPlugin(watch);
      const double time = perLaunchOnThreads(gpu, exchanges, watch);
      if (round >= 0) sample("threads." + watches.at(watch), time);
    }
  }

  depth(gpu, exchanges[0], 100000, "depth.warm-up");
  for (int round = 0; round < 15; ++round) {
    depth(gpu, exchanges[0], 1000, "depth.shallow");
    depth(gpu, exchanges[0], 100000, "depth.deep");
  }
}

}  // namespace bench
