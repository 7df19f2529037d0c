// What the marks add to replays and to capturing.
#include "bench.hpp"

namespace bench {

static support::Graph captureLayers(const support::Gpu& gpu, const Exchange& exchange, Watch watch, int layers) {
  switchPlugin(watch);
  return capture(watch, exchange.stream, [&] {
    for (int layer = 0; layer < layers; ++layer) {
      for (int kernel = 0; kernel < 5; ++kernel) gpu.sleep(exchange.stream, std::chrono::microseconds(10));
      exchange.launch(watch);
    }
  });
}

void replay(const support::Gpu& gpu) {
  collwatch::Watchdog watchdog;
  const Exchange exchange("replay");
  exchange.launch(Watch::bare);
  // Two instances of one graph differ a little in speed, so there are several of each.
  std::vector<std::pair<std::string, support::GraphExec>> graphs;
  for (int copy = 0; copy < 4; ++copy) {
    for (const auto& [watch, name] : watches) graphs.emplace_back(name, captureLayers(gpu, exchange, watch, 100));
  }
  constexpr int replays = 4;
  for (int round = -1; round < 10; ++round) {
    for (const auto& entry : graphs) {
      const double time = timed([&] {
        entry.second.launch(exchange.stream, replays);
        exchange.stream.synchronize();
      });
      if (round >= 0) sample("replay." + entry.first, time / replays);
    }
  }
  sample("replay.seen", static_cast<double>(collwatch::detail::statsOf(0).replays));
}

void captures(const support::Gpu& gpu) {
  collwatch::Watchdog watchdog;
  // NCCL captures more slowly with every live graph of a communicator, so each way has its own.
  std::map<Watch, Exchange> exchanges;
  for (const auto& [watch, name] : watches) exchanges.emplace(watch, name).first->second.launch(Watch::bare);
  std::vector<support::GraphExec> graphs;
  // Instantiating slows down with every live graph of the process, so the ways share the 500.
  constexpr int warmUp = 2, total = 500;
  for (int round = -warmUp; graphs.size() < total; ++round) {
    for (const Watch watch : nextOrder()) {
      const double time = timed([&] {
        graphs.emplace_back(captureLayers(gpu, exchanges.at(watch), watch, 32));
        // Or the next way would pay for taking in this one's records.
        collwatch::detail::require(collwatchWaitForAllPendingWorks(0));
      });
      if (round >= 0) sample("captures." + watches.at(watch), time / 1000);
    }
  }
}

}  // namespace bench
